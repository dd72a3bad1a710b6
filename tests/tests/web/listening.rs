//! Where the server listens.

use std::fs;

use netdrift_tests::{Daemon, Node, Run, eventually, http};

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
fn addresses_that_are_missing_at_start_are_drift_and_are_served_once_they_are_back() {
    let node = Node::with_uplinks();
    node.overlay("/etc");
    node.sh(": > /etc/hosts; echo 'hosts: files' > /etc/nsswitch.conf");
    Daemon::on(&node).start().stop();
    node.batch("addr del 198.51.100.10/24 dev wan1\naddr del 2001:db8:1::10/64 dev wan0");

    let hosts = ["127.0.0.1", "198.51.100.10", "[2001:db8:1::10]", "node.test"];
    let launch = hosts.iter().fold(Daemon::on(&node), |launch, host| {
        launch.arg("--web.listen-address").arg(format!("{host}:{}", Daemon::PORT))
    });
    let daemon = launch.start();
    daemon.wait_for_finding("address_removed", "198.51.100.10");
    daemon.wait_for_line(&["this node lacks 198.51.100.10"]);
    daemon.wait_for_line(&["cannot listen on node.test", "until its name resolves"]);

    let answers = |host: &str| {
        let address = format!("{host}:{}", Daemon::PORT).parse().unwrap();
        http::get_at(&node, address, "/metrics").is_ok_and(|response| response.status == 200)
    };
    assert!(!answers("192.0.2.10"));
    node.batch("addr add 198.51.100.10/24 dev wan1\naddr add 2001:db8:1::10/64 dev wan0 nodad");
    node.sh("echo 192.0.2.10 node.test > /etc/hosts");
    for host in ["198.51.100.10", "[2001:db8:1::10]", "192.0.2.10"] {
        eventually(host, || answers(host));
    }
}

#[test]
#[ignore = "needs a kernel parameter, so `kernels` runs it in a VM"]
fn a_bare_port_works_on_a_kernel_without_ipv6() {
    assert!(!fs::exists("/proc/sys/net/ipv6").unwrap());
    assert_eq!(Daemon::on(&Node::empty()).start().get("/metrics").status, 200);
}
