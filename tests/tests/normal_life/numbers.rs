//! Numbers that matter only by their order, and choices that the kernel makes by itself.

use netdrift_tests::{Daemon, Node, assert_actor, eventually};

use super::assert_no_drift_after;

#[test]
fn network_managers_penalty_on_the_only_default_route_is_history() {
    let node = Node::with_uplinks();
    node.batch("route del default\nroute add default via 192.0.2.1 metric 100");
    let daemon = Daemon::on(&node).start();
    let mut ip = None;
    let entries = assert_no_drift_after(&daemon, || {
        ip =
            Some(node.batch(
                "route add default via 192.0.2.1 metric 20100\nroute del default metric 100",
            ));
    });
    assert_eq!(entries.len(), 2, "{entries:#?}");
    entries.iter().for_each(|entry| assert_actor(entry, "ip", ip.as_ref().unwrap()));
}

#[test]
fn a_rules_priority_is_drift_only_where_it_passes_one_for_the_same_packets() {
    let node = Node::with_uplinks();
    node.batch(
        "rule add pref 100 from 10.1.0.0/16 lookup 1
         rule add pref 200 from 10.2.0.0/16 lookup 2
         rule add pref 300 to 10.3.0.0/16 lookup 3",
    );
    let daemon = Daemon::on(&node).start();
    let renumber = |old: u32, new: u32| {
        node.batch(format!("rule add pref {new} from 10.1.0.0/16 lookup 1\nrule del pref {old}"));
    };
    assert!(!assert_no_drift_after(&daemon, || renumber(100, 250)).is_empty());
    renumber(250, 350);
    daemon.wait_for_drift(&[
        "rule_added pref 350 from 10.1.0.0/16 lookup 1",
        "rule_removed pref 100 from 10.1.0.0/16 lookup 1",
    ]);
}

#[test]
fn the_pick_among_hops_routers_and_temporary_sources_is_no_move() {
    let node = Node::with_uplinks();
    node.sysctl("ipv6/conf/wan0/use_tempaddr", "2");
    node.batch(
        "route replace default nexthop via 192.0.2.1 nexthop via 198.51.100.1
         route add default via fe80::1 dev wan0 proto ra expires 900
         route append default via fe80::2 dev wan0 proto ra expires 900",
    );
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || {
        node.sysctl("ipv4/fib_multipath_hash_policy", "1");
        node.batch(
            "route replace default nexthop via 198.51.100.1 nexthop via 192.0.2.1
             route del default via fe80::1 dev wan0
             route append default via fe80::1 dev wan0 proto ra expires 900
             addr change 2001:db8:1::10/64 dev wan0 mngtmpaddr nodad",
        );
        eventually("a temporary source", || {
            !node.ip("route get 2001:db8:99::1").stdout.contains("src 2001:db8:1::10 ")
        });
    });
}

#[test]
fn a_routing_daemon_moves_any_prefix() {
    let node = Node::with_uplinks();
    node.ip("route add 10.0.0.0/8 via 192.0.2.1");
    let daemon = Daemon::on(&node).config("watch.paths = ['10.20.0.5']").start();
    let prefixes = ["10.0.0.0/9", "10.20.0.0/16", "198.41.0.0/24", "192.0.0.0/3", "192.0.2.0/26"];
    for verb in ["add", "del"] {
        daemon.assert_ignores(|| {
            node.batch(
                prefixes
                    .map(|to| format!("route {verb} {to} via 198.51.100.1 proto bgp\n"))
                    .concat(),
            );
        });
    }
    daemon.wait_for_drift(&[]);
}
