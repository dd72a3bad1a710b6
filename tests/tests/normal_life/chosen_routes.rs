//! Routes that a routing daemon or a router chooses.

use netdrift_tests::{Daemon, Node};

use super::{assert_no_drift_after, left_out_for};

const BOTH_HOPS: &str = "nexthop via 192.0.2.1 nexthop via 198.51.100.1";

#[test]
fn a_daemons_default_route_is_history_while_the_internet_is_reached() {
    let node = Node::with_uplinks();
    node.batch(format!("route del default\nroute add default proto bgp metric 20 {BOTH_HOPS}"));
    let daemon = Daemon::on(&node).start();
    assert!(left_out_for(&daemon, "a routing daemon").contains("0.0.0.0/0"));
    let entries = assert_no_drift_after(&daemon, || {
        node.ip("route replace default proto bgp metric 20 via 198.51.100.1");
    });
    assert!(entries.iter().any(|entry| entry["object"] == "route"), "{entries:#?}");
    assert_eq!(daemon.metric("netdrift_drift_changes_total"), 0.0);

    daemon.reload_and_wait("watch.tables = [254]");
    daemon.wait_for_finding("route_changed", "default");
    daemon.reload_and_wait("");
    daemon.wait_for_drift(&[]);

    node.ip("route del default");
    assert_eq!(daemon.wait_for_finding("path_lost", "internet ipv4")["severity"], "critical");
    daemon.wait_for_finding("route_removed", "default");
}

#[test]
fn an_operators_default_route_that_loses_a_hop_or_overrides_a_daemons_is_a_warning() {
    let node = Node::with_uplinks();
    node.ip(&format!("route replace default {BOTH_HOPS}"));
    let daemon = Daemon::on(&node).start();
    node.ip("route replace default via 192.0.2.1");
    assert_eq!(daemon.wait_for_finding("route_changed", "default")["severity"], "warning");

    node.batch("route add default proto bgp metric 20 via 192.0.2.1\nroute del default metric 0 proto boot");
    daemon.accept();
    node.ip("route add default via 198.51.100.1");
    daemon.wait_for_finding("path_changed", "internet ipv4");
}

#[test]
fn a_daemons_default_route_that_leaves_its_table_empty_is_a_warning() {
    let node = Node::with_uplinks();
    node.batch(format!(
        "route add default table 7 proto bgp {BOTH_HOPS}\nrule add fwmark 7 lookup 7"
    ));
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || {
        drop(node.ip("route replace default table 7 proto bgp via 192.0.2.1"))
    });
    node.ip("route flush table 7");
    daemon.wait_for_finding("route_removed", "default");
}

#[test]
fn a_router_may_hand_over_to_another_but_is_no_successor_to_a_static_route() {
    let node = Node::with_uplinks();
    let advertised = |verb: &str, router: u8| {
        format!("route {verb} ::/0 via fe80::{router} dev wan0 proto ra metric 10{router}\n")
    };
    node.batch(advertised("add", 2));
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || drop(node.batch(advertised("add", 1))));
    assert_no_drift_after(&daemon, || drop(node.batch(advertised("del", 2))));
    node.batch(advertised("del", 1));
    daemon.wait_for_finding("path_lost", "internet ipv6");

    node.ip("route add ::/0 via fe80::9 dev wan0 metric 1024");
    daemon.accept();
    daemon.wait_for_drift(&[]);
    node.batch(advertised("add", 1));
    node.batch("route del ::/0 metric 1024");
    daemon.wait_for_finding("route_removed", "default via fe80::9");
}
