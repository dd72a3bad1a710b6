//! A moved path names whoever moved it, and nobody who changed something else in the same window.

use netdrift_tests::{Daemon, Node, Run, assert_actor, eventually};

use super::start;

const NO_DEFAULT: &str = "route del default";
const REPAIR: &str = "route replace default via 192.0.2.1
    route flush table 8
    route replace default via 198.51.100.1 table 7
    route del unreachable default metric 9
    route del blackhole default tos 0x10
    rule del pref 100
    rule del pref 101
    rule del pref 32766 prohibit
    rule del pref 40000";

/// Has two processes change the network in one window, in this order, and expects the first to be
/// named for the Internet's path.
#[track_caller]
fn assert_first_is_named(daemon: &Daemon, first: &str, second: &str, kind: &str) {
    println!("{first}; {second}");
    let node = daemon.node();
    daemon.process.pause();
    let culprit = node.ip_called("culprit").input(first).succeed();
    node.ip_called("bystander").input(second).succeed();
    daemon.process.resume();
    assert_actor(&daemon.wait_for_finding(kind, "internet ipv4"), "culprit", &culprit);
    node.command("ip").args(["-force", "-batch", "-"]).input(REPAIR).outcome();
    eventually("the repair", || daemon.drift().is_empty());
}

fn node_with_spare_table() -> Node {
    let node = Node::with_uplinks();
    node.ip("route add default via 198.51.100.1 table 7");
    node
}

#[test]
fn a_lost_path_names_nobody_whose_route_or_rule_it_never_met() {
    let daemon = start(&node_with_spare_table(), "");
    for bystander in [
        "route add default via 198.51.100.1 table 8",
        "route del default table 7",
        "route add blackhole default table 8",
        "route add throw default table 8",
        "route add unreachable default metric 9",
        "route add blackhole default tos 0x10",
        "rule add pref 100 ipproto tcp dport 25 prohibit",
        "rule add pref 100 uidrange 1000-1000 prohibit",
        "rule add pref 100 fwmark 1 prohibit",
        "rule add pref 100 oif wan1 prohibit",
        "rule add pref 100 not iif lo prohibit",
        "rule add pref 100 goto 32766",
        "rule add pref 100 lookup main",
        "rule add pref 32766 prohibit",
        "rule add pref 40000 unreachable",
    ] {
        assert_first_is_named(&daemon, NO_DEFAULT, bystander, "path_lost");
    }
}

#[test]
fn a_rule_that_takes_a_path_is_named_and_one_behind_it_is_not() {
    let daemon = start(&node_with_spare_table(), "");
    let fill = "route add default via 198.51.100.1 table 8\nrule add pref 40000 lookup 8";
    for (culprit, bystander, kind) in [
        ("rule add pref 100 prohibit", "rule add pref 101 blackhole", "path_lost"),
        ("rule add pref 100 goto 32767", "rule add pref 101 blackhole", "path_lost"),
        ("rule add pref 100 lookup 7", "rule add pref 101 lookup 7", "path_changed"),
        ("route replace blackhole default", "rule add pref 100 lookup main", "path_lost"),
        (NO_DEFAULT, fill, "path_changed"),
    ] {
        assert_first_is_named(&daemon, culprit, bystander, kind);
    }
}
