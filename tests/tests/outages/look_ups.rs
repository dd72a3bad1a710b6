//! What the kernel is asked about a path, and which events make the daemon ask.

use netdrift_tests::{Daemon, Node, Privilege, Run, assert_actor, eventually, eventually_within};

use super::{NAME_SERVER, SOONER_THAN_POLLING, restart_on_edited_state, start, undo};

#[test]
fn the_internet_is_tried_on_https_and_a_name_server_on_dns_as_root() {
    let node = Node::with_uplinks();
    node.ip("route add default via 2001:db8:1::1");
    let daemon = start(&node, "");
    let no_names = format!("path_lost {NAME_SERVER}");
    for (rule, lost) in [
        ("ipproto tcp", Some("path_lost internet ipv4")),
        ("from ::/0 ipproto tcp dport 443", Some("path_lost internet ipv6")),
        ("ipproto udp", Some(&*no_names)),
        ("ipproto udp sport 1024-65000 dport 53", Some(&*no_names)),
        ("ipproto udp dport 123", None),
        ("uidrange 0-0", Some("path_lost internet ipv4")),
        ("uidrange 1-70000", None),
    ] {
        println!("{rule}");
        let family = if rule.contains("::") { "-6" } else { "-4" };
        node.ip(&format!("{family} rule add pref 100 {rule} prohibit"));
        daemon.wait_for_finding("rule_added", "pref 100");
        assert_eq!(daemon.path_drift(), Vec::from_iter(lost));
        node.ip(&format!("{family} rule del pref 100"));
        daemon.wait_for_drift(&[]);
    }
}

#[test]
fn every_user_gets_the_same_paths() {
    let node = Node::with_uplinks();
    node.batch(
        "route add default via 198.51.100.1 table 7\nrule add pref 100 uidrange 1-70000 lookup 7",
    );
    let other_user =
        Privilege::Nobody(&[]).netdrift(&node).args(["snapshot", "--json"]).succeed().json();
    let root = node.snapshot();
    assert_eq!((&other_user["paths"], &other_user["egress"]), (&root["paths"], &root["egress"]));
    assert_eq!(root["paths"][0]["hops"][0]["device"], "wan0");
}

#[test]
fn a_route_with_more_hops_than_a_look_up_can_return_has_its_path() {
    let node = Node::with_uplinks();
    let append = |n| format!("route append fd00:20::/32 via 2001:db8:1::1:{n}\n");
    node.batch((1..=160).map(append).collect::<String>());
    let hop = |n| format!(" nexthop via 198.51.100.{n}");
    node.ip(&format!(
        "route add 10.20.0.0/16{}",
        (1..=254).filter(|n| *n != 10).map(hop).collect::<String>()
    ));
    let daemon = start(&node, "");
    let paths = daemon.status()["snapshot"]["paths"].as_array().unwrap().clone();
    for (prefix, hops) in [("fd00:20::/32", 160), ("10.20.0.0/16", 253)] {
        let path = paths.iter().find(|path| path["destination"] == prefix).unwrap();
        assert_eq!(path["hops"].as_array().unwrap().len(), hops, "{prefix}");
    }
    assert_eq!(daemon.metric(r#"netdrift_check_success{source="path"}"#), 1.0);
    node.ip("route del fd00:20::/32");
    daemon.wait_for_finding("path_lost", "fd00:20::/32");
}

/// Waits for the finding, which only a read that the change started can give in time.
#[track_caller]
fn assert_loses(daemon: &Daemon, change: &str, subject: &str, repair: &str) {
    println!("{change}");
    daemon.node().batch(change);
    let lost = [format!("path_lost {subject}")];
    eventually_within(SOONER_THAN_POLLING, "the loss", || daemon.path_drift() == lost);
    undo(daemon, repair);
}

#[test]
fn a_change_that_is_no_fact_starts_a_read_if_it_can_lose_a_path() {
    let node = Node::with_uplinks();
    node.batch(
        "route del default
         link add overlay0 up type vxlan id 1 dstport 4789
         addr add 10.99.0.1/24 dev overlay0
         route add 10.0.0.0/10 via 10.99.0.2
         route add 10.20.0.0/16 via 192.0.2.1 table 7
         link add pod0 up type veth peer name pod1
         link set pod1 up
         route add 10.53.0.2 dev pod0
         nexthop add id 1 via 192.0.2.1 dev wan0
         route add 172.20.0.0/16 nhid 1 proto bgp",
    );
    node.wait_for_carrier("pod0");
    let daemon = start(&node, "paths = ['172.20.0.5']");
    let overlay = "10.0.0.0/10 via 10.99.0.2";
    let (remove, add) = (format!("route del {overlay}"), format!("route add {overlay}"));
    assert_loses(&daemon, &remove, "10.20.0.0/16", &add);
    assert_loses(&daemon, "link set pod1 down", NAME_SERVER, "link set pod1 up");
    let inverted = "rule add pref 100 not to 10.244.0.7 prohibit";
    assert_loses(&daemon, inverted, "172.20.0.5", "rule del pref 100");
    node.ip("nexthop del id 1");
    eventually_within(SOONER_THAN_POLLING, "the loss", || {
        daemon.drift() == ["path_lost 172.20.0.5"]
    });
}

#[test]
fn a_write_to_ignore_routes_with_linkdown_starts_a_read_and_names_the_writer() {
    for (family, link, gateway) in [
        ("ipv4", "wan1", "198.51.100.1"),
        ("ipv4", "all", "198.51.100.1"),
        ("ipv6", "all", "fe80::1"),
    ] {
        let key = format!("{family}/conf/{link}/ignore_routes_with_linkdown");
        let node = Node::with_uplinks();
        node.sysctl(&key, "1");
        node.batch(format!(
            "route add default via 2001:db8:1::1 metric 2000
             route prepend default via {gateway} dev wan1
             link set sw1 down"
        ));
        eventually("the dead route", || node.sh("ip route show table all").stdout.contains("dead"));
        let daemon = start(&node, "");
        let culprit = node.sysctl_called("culprit", &key, "0");
        eventually_within(SOONER_THAN_POLLING, "the loss", || !daemon.path_drift().is_empty());
        let lost = daemon.wait_for_finding("path_lost", &format!("internet {family}"));
        assert_actor(&lost, "culprit", &culprit);
        node.sysctl(&key, "1");
        eventually_within(SOONER_THAN_POLLING, "the repair", || daemon.drift().is_empty());
    }
}

/// A node that sends only TCP through `wan1`.
fn node_that_routes_by_protocol() -> Node {
    let node = Node::with_uplinks();
    node.batch(
        "route add default via 198.51.100.1 table 7\nrule add pref 100 ipproto tcp lookup 7",
    );
    node
}

#[test]
fn a_stored_path_that_states_no_packet_is_no_drift_and_is_watched_from_then_on() {
    let node = node_that_routes_by_protocol();
    let mut daemon = start(&node, "");
    // Release 0.1.0 stored the route of a UDP packet, which is the name server's here.
    restart_on_edited_state(&mut daemon, |baseline| {
        let paths = baseline["paths"].as_array_mut().unwrap();
        let for_udp = paths.iter().find(|path| path["service"] == "dns").unwrap()["way"].clone();
        for path in paths {
            path.as_object_mut().unwrap().remove("service");
            if path["purpose"] == "internet" && !path["way"].is_null() {
                assert_ne!(std::mem::replace(&mut path["way"], for_udp.clone()), for_udp);
            }
        }
    });
    assert_eq!(daemon.drift(), [""; 0]);
    node.ip("rule del pref 100");
    daemon.wait_for_finding("path_changed", "internet ipv4");
    undo(&daemon, "rule add pref 100 ipproto tcp lookup 7");
}

#[test]
fn a_watched_address_that_becomes_a_name_server_has_not_moved() {
    let node = node_that_routes_by_protocol();
    let daemon = start(&node, "paths = ['10.53.0.3']");
    let only_first = format!("nameserver {NAME_SERVER}\n");
    node.write("resolv.conf", format!("{only_first}nameserver 10.53.0.3\n"));
    eventually("the new server", || !daemon.drift().is_empty());
    assert_eq!(daemon.path_drift(), [""; 0]);
    node.write("resolv.conf", only_first);
    daemon.wait_for_drift(&[]);
}

#[test]
fn an_accepted_address_brings_the_paths_that_a_rule_gives_its_subnet() {
    let node = Node::with_uplinks();
    node.batch(
        "route add default via 198.51.100.1 table 100
         rule add pref 100 from 198.51.100.0/24 lookup 100",
    );
    let mut daemon = start(&node, "");
    for (verb, kind) in [("add", "address_added"), ("del", "address_removed")] {
        node.ip(&format!("addr {verb} 198.51.100.11/24 dev wan1"));
        daemon.wait_for_drift(&[&format!("{kind} wan1 198.51.100.11/24")]);
        daemon.cli("accept").arg("wan1 198.51.100.11/24").succeed();
        assert_eq!(daemon.drift(), [""; 0]);
        daemon.restart();
        assert_eq!(daemon.drift(), [""; 0]);
    }

    // The address comes back after its table has changed, and its paths are watched again.
    node.ip("route replace default via 198.51.100.2 table 100");
    daemon.wait_for_finding("path_changed", "from 198.51.100.10");
    daemon.cli("accept").arg("default *").arg("internet *").succeed();
    node.ip("addr add 198.51.100.11/24 dev wan1");
    daemon.wait_for_drift(&["address_added wan1 198.51.100.11/24"]);
    daemon.cli("accept").arg("wan1 198.51.100.11/24").succeed();
    assert_eq!(daemon.drift(), [""; 0]);
    node.ip("rule add pref 50 from 198.51.100.11 prohibit");
    daemon.wait_for_finding("path_lost", "internet ipv4 from 198.51.100.11");
}
