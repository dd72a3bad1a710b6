//! Programs that write firewall rules. Each keeps its files and its rules to the node.

use std::process::Command;

use crate::{Node, Process, Run, eventually, extend_timeout, paths, tools};

/// Gives the node `iptables` and its companions under their plain names. `back_end` is `nft` or
/// `legacy`.
pub fn install_iptables(node: &Node, back_end: &str) {
    let program =
        tools::find("xtables-nft-multi").with_file_name(format!("xtables-{back_end}-multi"));
    node.overlay("/usr/sbin");
    node.sh(&format!(
        "for name in iptables ip6tables; do for job in '' -save -restore; do
            ln -sf '{}' /usr/sbin/$name$job
         done; done",
        program.display()
    ));
}

fn python(node: &Node, program: &str) -> Command {
    let mut command = node.command(tools::find(program));
    command
        .env("PYTHONPATH", paths::debian().join("usr/lib/python3/dist-packages"))
        .env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

pub struct Ufw(Node);

impl Ufw {
    /// Sets ufw up as its package does, and enables it. It is told to leave the sysctls alone.
    pub fn enable(node: &Node) -> Self {
        extend_timeout();
        install_iptables(node, "nft");
        node.overlay("/etc");
        node.overlay("/usr/lib");
        node.sh(&format!(
            "cd '{}'; cp -r lib/ufw /lib/; cp usr/share/ufw/*.rules usr/share/ufw/ufw.conf /etc/ufw/
             sed -i 's/^IPT_SYSCTL=.*/IPT_SYSCTL=/' /etc/default/ufw",
            paths::debian().display()
        ));
        let ufw = Self(node.clone());
        ufw.command("--force enable").succeed();
        ufw
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut ufw = python(&self.0, "ufw");
        ufw.args(arguments.split(' '));
        ufw
    }
}

pub struct Firewalld {
    node: Node,
    _processes: [Process; 2],
}

const BUS: &str = "unix:path=/run/bus";
const BUS_CONFIG: &str = r#"<busconfig><listen>unix:path=/run/bus</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"#;

impl Firewalld {
    /// Starts firewalld on a message bus of its own.
    pub fn start(node: &Node) -> Self {
        extend_timeout();
        install_iptables(node, "nft");
        node.overlay("/etc");
        node.overlay("/usr/lib");
        let bus = node
            .command("dbus-daemon")
            .arg("--config-file")
            .arg(node.write("bus.conf", BUS_CONFIG))
            .start();
        eventually("the bus", || node.inside("/run/bus").exists());
        let mut firewalld = python(node, "firewalld");
        let firewalld = firewalld
            .args(["--nofork", "--nopid", "--log-file=/run/firewalld.log"])
            .env("DBUS_SYSTEM_BUS_ADDRESS", BUS)
            .start();
        let firewalld = Self { node: node.clone(), _processes: [firewalld, bus] };
        eventually("firewalld", || firewalld.command("--state").outcome().code == Some(0));
        firewalld
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = python(&self.node, "firewall-cmd");
        command.args(arguments.split(' ')).env("DBUS_SYSTEM_BUS_ADDRESS", BUS);
        command
    }
}

pub struct Fail2ban {
    node: Node,
    _server: Process,
}

impl Fail2ban {
    /// Starts fail2ban with one jail for each ban action, named `jail0` and so on.
    pub fn start(node: &Node, actions: &[&str]) -> Self {
        extend_timeout();
        install_iptables(node, "nft");
        node.overlay("/etc");
        let jail = |(number, action): (usize, &&str)| {
            format!(
                "[jail{number}]\nenabled = true\nfilter = sshd\nport = {}\nlogpath = /run/auth.log\nbackend = polling\nbanaction = {action}\n",
                22 + number
            )
        };
        let jails: String = actions.iter().enumerate().map(jail).collect();
        node.sh(&format!(
            "cd /etc/fail2ban; rm jail.d/*; : > /run/auth.log; mkdir /run/fail2ban; echo '{jails}' > jail.local
             printf '[DEFAULT]\\nlogtarget = STDERR\\ndbfile = /run/fail2ban/db\\nallowipv6 = no\\n' > fail2ban.local"
        ));
        let server = python(node, "fail2ban-server").args(["-f", "start"]).start();
        let fail2ban = Self { node: node.clone(), _server: server };
        eventually("the jails", || {
            fail2ban.command(&format!("status jail{}", actions.len() - 1)).outcome().code == Some(0)
        });
        fail2ban
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut client = python(&self.node, "fail2ban-client");
        client.args(arguments.split(' '));
        client
    }
}
