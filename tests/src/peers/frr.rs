//! FRR's zebra and bgpd.

use std::fs;
use std::process::Command;

use crate::{Node, Process, Run, eventually, paths};

/// FRR's own default for sockets and pid files. Each node has its own `/run`.
const FOLDER: &str = "/run/frr";

/// A script that does what installing FRR's package would. The daemons refuse a user who is not in
/// `frrvty`.
const INSTALL: &str = "
sed -i '/^frr/d' /etc/passwd /etc/group
echo 'frr:x:60179:60179::/nonexistent:/bin/false' >> /etc/passwd
printf 'frr:x:60179:\\nfrrvty:x:60180:frr\\n' >> /etc/group
install -d -o 60179 -g 60179 /run/frr
chmod 1777 /var/tmp
";

pub struct Frr {
    node: Node,
    _daemons: [Process; 2],
}

impl Frr {
    /// Starts zebra, and bgpd with `config`. This gives the node an `/etc` of its own.
    pub fn start(node: &Node, config: &str) -> Self {
        // The daemons keep crash logs under /var/tmp.
        node.hide("/var/tmp");
        node.overlay("/etc");
        node.hide("/etc/frr");
        node.sh(INSTALL);
        fs::write(node.inside("/etc/frr/vtysh.conf"), "").expect("a writable folder");
        // The buffer size is Debian's. With less, zebra loses routes that come in a burst.
        let zebra = daemon(node, "zebra", "", &["--nl-bufsize=90000000"]);
        let bgpd = daemon(node, "bgpd", config, &[]);
        Self { node: node.clone(), _daemons: [zebra, bgpd] }
    }

    /// Gives these lines to bgpd in configuration mode.
    #[track_caller]
    pub fn configure(&self, lines: &str) {
        let mut vtysh = command(&self.node, "usr/bin/vtysh");
        vtysh.args(["--daemon=bgpd", "--histfile=/dev/null", "--command=configure terminal"]);
        vtysh.args(lines.lines().map(|line| format!("--command={line}"))).succeed();
    }
}

fn daemon(node: &Node, name: &str, config: &str, options: &[&str]) -> Process {
    fs::write(node.inside(format!("/etc/frr/{name}.conf")), config).expect("a writable folder");
    let mut process = command(node, &format!("usr/lib/frr/{name}"))
        .args(["--vty_port=0", "--log=stdout", "--log-level=info", "--limit-fds=1024"])
        .args(options)
        .start();
    eventually(name, || {
        assert!(process.is_running(), "{name} ended");
        node.inside(format!("{FOLDER}/{name}.vty")).exists()
    });
    process
}

fn command(node: &Node, program: &str) -> Command {
    let libraries = paths::debian().join("usr/lib/x86_64-linux-gnu");
    let libraries = std::env::join_paths([libraries.join("frr"), libraries]);
    let mut command = node.command(paths::debian().join(program));
    command.env("LD_LIBRARY_PATH", libraries.expect("the tools folder has no colon in its path"));
    command
}
