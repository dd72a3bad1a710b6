//! Where the server listens.

use std::fs;

use netdrift_tests::{Daemon, Node, Run, eventually};

#[test]
fn a_bare_port_means_both_families() {
    let node = Node::empty();
    node.sysctl("ipv6/bindv6only", "1");
    let _daemon = Daemon::on(&node).start();
    for host in ["127.0.0.1", "[::1]"] {
        let url = format!("http://{host}:{}/-/healthy", Daemon::PORT);
        let healthy = node.command("curl").args(["-q", "-f", &url]).succeed();
        assert_eq!(healthy.stdout, "Healthy\n");
    }
}

#[test]
fn a_bare_port_works_with_ipv6_off_and_loopback_down() {
    let node = Node::empty();
    node.sysctl("ipv6/conf/all/disable_ipv6", "1");
    node.ip("link set lo down");
    let mut daemon = Daemon::on(&node).spawn();
    eventually("the daemon", || daemon.cli("status").outcome().code == Some(0));
    node.ip("link set lo up");
    daemon.wait_until_ready();
}

#[test]
#[ignore = "needs a kernel parameter, so `kernels` runs it in a VM"]
fn a_bare_port_works_on_a_kernel_without_ipv6() {
    assert!(!fs::exists("/proc/sys/net/ipv6").unwrap());
    assert_eq!(Daemon::on(&Node::empty()).start().get("/metrics").status, 200);
}
