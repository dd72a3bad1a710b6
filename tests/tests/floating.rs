//! Floating addresses on one node.

use netdrift_tests::{Daemon, Node, eventually_eq};

const HELD: &str = r#"netdrift_floating_held{floating="vip"}"#;

fn daemon_declaring(node: &Node, address: &str) -> Daemon {
    let config = format!("[[floating]]\nname = \"vip\"\naddress = \"{address}\"");
    Daemon::on(node).config(&config).start()
}

/// Checks that the address is held after `take` and not after `release`, and that neither is drift.
#[track_caller]
fn assert_held_between(address: &str, take: &str, release: &str) -> Daemon {
    let node = Node::with_uplinks();
    let daemon = daemon_declaring(&node, address);
    assert_eq!(daemon.metric(HELD), 0.0);
    for (commands, held) in [(take, 1), (release, 0)] {
        node.batch(commands);
        daemon.wait_for_metric(HELD, held);
        assert_eq!(daemon.drift(), [""; 0], "{commands}");
    }
    daemon
}

#[test]
fn an_address_is_held_at_any_prefix_length_or_scope() {
    for (address, form) in [
        ("192.0.2.100", "192.0.2.100/32 dev wan0"),
        ("192.0.2.100", "192.0.2.100/24 dev wan0"),
        ("192.0.2.100", "192.0.2.100/32 dev lo scope host"),
        ("192.0.2.100", "192.0.2.100/32 dev wan1 scope link"),
        ("2001:db8:1::100", "2001:db8:1::100/128 dev wan0"),
    ] {
        assert_held_between(address, &format!("addr add {form}"), &format!("addr del {form}"));
    }
}

#[test]
fn an_address_is_held_inside_a_local_route() {
    for (address, prefix) in
        [("203.0.113.80", "203.0.113.80/32"), ("2001:db8:9::80", "2001:db8:9::80/128")]
    {
        let route = format!("local {prefix} dev wan0 proto 66");
        assert_held_between(address, &format!("route add {route}"), &format!("route del {route}"));
    }
    let node = Node::with_uplinks();
    let daemon = daemon_declaring(&node, "203.0.113.80");
    node.ip("route add local 203.0.113.0/24 dev lo");
    daemon.wait_for_metric(HELD, 1);
}

#[test]
fn a_cloud_load_balancers_route_goes_silently_with_the_addresses() {
    let node = Node::with_uplinks();
    node.ip("route add local 203.0.113.80/32 dev wan0 proto 66");
    let daemon = daemon_declaring(&node, "203.0.113.80");
    assert_eq!(daemon.metric(HELD), 1.0);
    node.ip("addr flush dev wan0");
    daemon.wait_for_metric(HELD, 0);
}

#[test]
fn a_label_on_loopback_is_not_a_device() {
    let vip = "203.0.113.80/32 dev lo label lo:vip";
    let daemon =
        assert_held_between("203.0.113.80", &format!("addr add {vip}"), &format!("addr del {vip}"));
    assert_eq!(daemon.wait_for_entry("address", "added", "203.0.113.80/32")["device"], "lo");
}

#[test]
fn a_link_that_exists_only_for_the_address_is_no_drift() {
    let take = "link add vip0 link wan0 up type macvlan\naddr add 192.0.2.100/32 dev vip0";
    let node = Node::with_uplinks();
    let daemon = daemon_declaring(&node, "192.0.2.100");
    for (commands, held) in [(take, 1), ("link del vip0", 0)] {
        node.batch(commands);
        daemon.wait_for_metric(HELD, held);
        assert_eq!(daemon.drift(), [""; 0], "{commands}");
    }
}

#[test]
fn an_address_on_a_dead_link_is_not_held() {
    let node = Node::with_uplinks();
    node.ip("addr add 192.0.2.100/32 dev wan0");
    let daemon = daemon_declaring(&node, "192.0.2.100");
    assert_eq!(daemon.metric(HELD), 1.0);
    node.ip("link set sw0 down");
    daemon.wait_for_metric(HELD, 0);
}

#[test]
fn the_order_of_addresses_changes_nothing_and_the_vip_is_not_the_nodes_own() {
    let node = Node::with_uplinks();
    node.ip("addr add 192.0.2.100/32 dev wan0");
    let config = r#"
        network = [{ name = "lan", cidr = "192.0.2.0/24" }]
        floating = [{ name = "vip", address = "192.0.2.100" }]"#;
    let daemon = Daemon::on(&node).config(config).start();
    let fingerprint = daemon.fingerprint();

    node.ip("addr del 192.0.2.10/24 dev wan0");
    daemon.wait_for_metric("netdrift_network_ready", 0);
    assert_eq!(daemon.metric(HELD), 1.0);

    node.batch("addr add 192.0.2.10/24 dev wan0\nroute replace default via 192.0.2.1");
    daemon.wait_for_fingerprint(&fingerprint);
    assert_eq!(daemon.drift(), [""; 0]);
    eventually_eq("the egress address", "192.0.2.10", || {
        daemon.view().0["egress"]["ipv4"]["source"].take()
    });
}

#[test]
fn an_external_address_is_declared_only() {
    let node = Node::with_uplinks();
    let config = r#"floating = [
        { name = "nat", address = "203.0.113.1", mode = "external" },
        { name = "anycast", address = "192.0.2.10", mode = "shared" },
    ]"#;
    let metrics = Daemon::on(&node).config(config).start().metrics();
    assert_eq!(metrics.labels("netdrift_floating_info", "floating"), ["anycast", "nat"]);
    assert_eq!(metrics.labels("netdrift_floating_held", "mode"), ["shared"]);
    assert_eq!(metrics.value("netdrift_findings"), 0.0);
}
