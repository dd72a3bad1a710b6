use std::process::Command;

use crate::{Node, Process, Run, eventually, tools};

/// Adds a user to the node's own `/etc`, which must be an overlay.
pub fn add_user(node: &Node, name: &str, uid: u32) {
    node.sh(&format!(
        "sed -i '/^{name}:/d; /^[^:]*:[^:]*:{uid}:/d' /etc/passwd
         echo '{name}:x:{uid}:{uid}::/run:/bin/bash' >> /etc/passwd
         echo '{name}:*:20000::::::' >> /etc/shadow"
    ));
}

/// Debian's sshd and sudo with their own PAM files, on a node's loopback. Every user may use sudo.
pub struct Sshd {
    _process: Process,
    node: Node,
}

impl Sshd {
    pub fn start(node: &Node) -> Self {
        node.overlay("/etc");
        node.overlay("/usr");
        add_user(node, "sshd", 990);
        let (folder, keygen) = (node.path(""), tools::find("ssh-keygen"));
        let (folder, keygen) = (folder.display(), keygen.display());
        node.sh(&format!(
            "cd {folder}; mkdir /run/sshd
             for key in host user; do {keygen} -q -t ed25519 -N '' -f $key.key; done
             rm -f /etc/sudoers; echo 'Defaults use_pty, !fqdn' > /etc/sudoers
             echo 'ALL ALL=(ALL) NOPASSWD: ALL' >> /etc/sudoers; chmod 440 /etc/sudoers"
        ));
        let config = format!(
            "ListenAddress 127.0.0.1\nHostKey {folder}/host.key\nPidFile none\nUsePAM yes\n\
             AuthorizedKeysFile {folder}/user.key.pub\nStrictModes no\nPasswordAuthentication no\n"
        );
        let mut sshd = node.command_as_login(None, tools::find("sshd"));
        let process = sshd.args(["-D", "-e", "-f"]).arg(node.write("sshd.conf", config)).start();
        eventually("sshd", || process.stderr().contains("Server listening"));
        Self { _process: process, node: node.clone() }
    }

    /// A login shell on a terminal, which runs `lines` as if they were typed.
    pub fn session(&self, user: &str, lines: &str) -> Command {
        let mut ssh = self.node.command(tools::find("ssh"));
        ssh.args(["-F", "none", "-tt", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=no"])
            .args(["-o", "UserKnownHostsFile=/dev/null", "-i"])
            .arg(self.node.path("user.key"))
            .arg(format!("{user}@127.0.0.1"))
            .input(format!("{lines}; exit\n"));
        ssh
    }
}
