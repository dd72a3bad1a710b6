//! Shows what netdrift reports, on a node that exists only for the purpose.

use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use netdrift_tests::{Daemon, Node, Run, paths};

use crate::shell;

const CONFIG: &str = r#"
[[floating]]
name = "ingress"
address = "192.0.2.100"
"#;

const USERS: &str = "root:x:0:0::/:\ndeploy:x:1001:1001::/:\noperator:x:1002:1002::/:\n";
const DEPLOY: (&str, u32) = ("deploy", 1001);
const OPERATOR: (&str, u32) = ("operator", 1002);

pub fn run() -> Result<()> {
    let task = env::current_exe()?;
    crate::run::build()?;
    if !shell::is_root() {
        println!("Without root there is no eBPF, so actors will be unknown.\n");
        let mut unshare = Command::new("unshare");
        unshare.arg("--map-root-user").arg(task).arg("demo");
        return shell::run(unshare.env(paths::BINARY_VARIABLE, paths::binary()));
    }
    // In a user namespace a process cannot be given a login.
    play(fs::read_to_string("/proc/self/uid_map")?.contains(&u32::MAX.to_string()));
    Ok(())
}

fn play(has_logins: bool) {
    let node = Node::with_uplinks();
    node.set_host_name("node-1");
    node.sh(&format!("mount --bind {} /etc/passwd", node.write("passwd", USERS).display()));
    let resolv_conf = node.write("resolv.conf", "nameserver 192.0.2.53\n");
    let config = format!("watch.resolv_conf = {resolv_conf:?}\n{CONFIG}");
    let daemon = Daemon::on(&node).config(&config).start();
    let ip = |(user, uid): (&str, u32), arguments: &str| {
        println!("{user}$ ip {arguments}");
        if has_logins {
            node.ip_as_login(Some(uid), arguments)
        } else {
            node.ip(arguments)
        };
    };
    let netdrift = |command: &str, more: &[&str]| -> String {
        let quote = |word: &&str| {
            if word.contains(' ') { format!(" '{word}'") } else { format!(" {word}") }
        };
        let quoted: String = more.iter().map(quote).collect();
        let printed = daemon.cli(command).args(more).outcome().stdout;
        println!("$ netdrift {command}{quoted}\n{printed}");
        printed
    };
    let wait_until_held = |held: u8| {
        daemon.wait_for_metric("netdrift_floating_held", held);
        println!("$ curl -s localhost:{}/metrics | grep ^netdrift_floating_held", Daemon::PORT);
        let scrape = daemon.metrics().text;
        let lines = scrape.lines().filter(|line| line.starts_with("netdrift_floating_held"));
        lines.for_each(|line| println!("{line}\n"));
    };

    println!("# A throwaway node has started, and its network is the baseline.");
    netdrift("status", &[]);

    println!("# One change is planned, and one is a mistake.");
    ip(DEPLOY, "link set wan1 mtu 9000");
    ip(OPERATOR, "route replace default via 198.51.100.1");
    daemon.wait_for_finding("path_changed", "internet");
    netdrift("status", &[]);

    println!("# Accept only what was meant.");
    netdrift("accept", &["* mtu", "--reason", "jumbo frames"]);

    println!("# Undo the rest. netdrift only prints the script.");
    let script = netdrift("status --undo", &[]);
    println!("$ netdrift status --undo | sh");
    node.sh(&script);
    daemon.wait_for_drift(&[]);
    netdrift("status", &[]);

    println!("# A declared floating address comes and goes. That is tracked, and is no drift.");
    ip(OPERATOR, "address add 192.0.2.100/32 dev wan0");
    wait_until_held(1);
    netdrift("diff", &[]);
    ip(OPERATOR, "address del 192.0.2.100/32 dev wan0");
    wait_until_held(0);

    println!("# Who did what?");
    daemon.wait_for_entry("address", "removed", "192.0.2.100/32");
    netdrift("log", &[]);
}
