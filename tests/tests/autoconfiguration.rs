//! Real DHCP and router advertisements, from dnsmasq.

use netdrift_tests::peers::dhclient;
use netdrift_tests::{Daemon, Node, Process, Run, Switch, eventually, text};

/// Keeps every processor busy with a process of the node. The kernel's own changes then interrupt
/// such a process, which must not be blamed.
fn bystanders(node: &Node) -> Vec<Process> {
    let processors = std::thread::available_parallelism().unwrap().get();
    let spin = |_| node.command("nice").args(["-n19", "sh", "-c", "while :; do :; done"]).start();
    (0..processors).map(spin).collect()
}

fn node_on(switch: &Switch) -> (Node, Daemon) {
    let node = Node::empty();
    node.sysctl("ipv6/conf/default/accept_ra", "2");
    switch.connect(&node, "eth0");
    let launch = Daemon::on(&node).events("ebpf");
    let daemon = launch.config("[watch]\ninterfaces = [\"eth0\"]").start();
    (node, daemon)
}

#[test]
fn router_advertisements_are_the_kernels() {
    let switch = Switch::new("2001:db8:7::1/64 nodad");
    let (node, daemon) = node_on(&switch);
    let _bystanders = bystanders(&node);
    let _router = switch.dnsmasq(&["--enable-ra", "--dhcp-range=2001:db8:7::,ra-only"]);

    for (kind, subject) in [("address_added", "eth0 2001:db8:7:"), ("route_added", "via fe80:")] {
        let finding = daemon.wait_for_finding(kind, subject);
        assert_eq!(finding["actor"]["kind"], "kernel", "{finding}");
    }
    for entry in daemon.log() {
        assert_ne!(entry["actor"]["kind"], "process", "{entry}");
    }
}

#[test]
fn an_expiring_ipv6_route_is_the_kernels() {
    let node = Node::with_uplinks();
    node.sysctl("ipv6/route/gc_interval", "1");
    let daemon = Daemon::on(&node).events("ebpf").start();
    let _bystanders = bystanders(&node);

    node.ip("route add default via 2001:db8:1::1 expires 3");
    assert_eq!(daemon.wait_for_entry("route", "added", "wan0")["actor"]["comm"], "ip");
    let expiry = daemon.wait_for_entry("route", "removed", "wan0");
    assert_eq!(expiry["actor"]["kind"], "kernel", "{expiry}");
}

#[test]
fn a_dhcp_client_is_named_and_its_renewals_change_nothing() {
    let switch = Switch::new("192.0.2.1/24");
    let (node, daemon) = node_on(&switch);
    let _server = switch.dnsmasq(&["--dhcp-range=192.0.2.50,192.0.2.50,10m"]);
    let client = dhclient(&node, "eth0");

    daemon.wait_for_drift(&[
        "address_added eth0 192.0.2.50/24",
        "route_added default via 192.0.2.1 dev eth0",
    ]);
    for finding in daemon.findings() {
        assert!(text(&finding["actor"]["parent"]).starts_with("dhclient"), "{finding}");
    }

    daemon.wait_for_entry("route", "added", "eth0");
    let status = daemon.cli("status").outcome().stdout;
    assert!(status.contains(" by dhclient (through ip, pid "), "{status}");
    assert_eq!(daemon.metrics().select(r#"netdrift_finding_info{actor="dhclient"}"#).len(), 2);
    for name in ["dhclient", "ip"] {
        let accept = daemon.cli(&format!("accept --dry-run --json --by {name}")).succeed().json();
        assert_eq!(accept["accepted"].as_array().unwrap().len(), 2, "{accept:#}");
        assert!(daemon.cli(&format!("log --by {name}")).succeed().stdout.contains("192.0.2.50"));
    }
    let expiry = || daemon.metric("netdrift_address_expiry_timestamp_seconds");
    let leases = || client.stderr().matches("bound to").count();
    let (first_expiry, so_far) = (expiry(), leases());
    daemon.assert_ignores(|| eventually("three renewals", || leases() >= so_far + 3));
    assert!(expiry() > first_expiry);
}
