use crate::{Node, Process, Run, tools};

/// A DHCP client that renews its lease every two seconds.
pub fn dhclient(node: &Node, device: &str) -> Process {
    // Its script rewrites resolv.conf, runs the machine's hooks, and may set the host name.
    node.overlay("/etc");
    node.hide("/etc/dhcp");
    node.command("unshare")
        .args(["--uts", "dhclient", "-d", "-4", "--no-pid", "-sf"])
        .arg(tools::find("dhclient-script"))
        .arg("-cf")
        .arg(node.write("dhclient.conf", "supersede dhcp-renewal-time 2;"))
        .arg("-lf")
        .arg(node.write("dhclient.leases", ""))
        .arg(device)
        .start()
}
