//! Everyday activity that other watchers have mistaken for change.

use std::collections::BTreeSet;

use netdrift_tests::{Daemon, Node, eventually, lines};

fn node_with_docker0() -> Node {
    let node = Node::with_uplinks();
    node.batch("link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0");
    node
}

/// The series, without the one that the marker change of `assert_ignores` brings.
fn series(daemon: &Daemon) -> BTreeSet<String> {
    let samples = daemon.metrics().samples.into_iter();
    let samples = samples.filter(|s| s.name != "netdrift_last_rise_timestamp_seconds");
    samples.map(|s| format!("{}{:?}", s.name, s.labels)).collect()
}

#[test]
fn a_lease_renewal_moves_only_the_expiry_metric() {
    let node = Node::with_uplinks();
    node.ip("addr add 203.0.113.5/24 dev wan1 valid_lft 700 preferred_lft 700");
    let daemon = Daemon::on(&node).start();
    let expiry =
        || daemon.metric(r#"netdrift_address_expiry_timestamp_seconds{address="203.0.113.5/24"}"#);
    let first = expiry();
    let left = first - jiff::Timestamp::now().as_second() as f64;
    assert!((600.0..=702.0).contains(&left), "{left}");

    daemon.assert_ignores(|| {
        for lifetime in [700, 700, 700, 5000] {
            node.ip(&format!(
                "addr change 203.0.113.5/24 dev wan1 valid_lft {lifetime} preferred_lft {lifetime}"
            ));
        }
        eventually("a later expiry", || expiry() > first + 4000.0);
    });
}

#[test]
fn deprecating_an_address_changes_nothing() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    daemon
        .assert_ignores(|| drop(node.ip("addr change 2001:db8:1::10/64 dev wan0 preferred_lft 0")));
}

#[test]
fn privacy_addresses_are_one_change_for_the_stable_address() {
    let node = Node::with_uplinks();
    for (key, value) in
        [("use_tempaddr", "2"), ("max_desync_factor", "0"), ("temp_prefered_lft", "10")]
    {
        node.sysctl(&format!("ipv6/conf/wan0/{key}"), value);
    }
    let daemon = Daemon::on(&node).start();
    let entries = daemon.entries_from(|| {
        node.ip("addr add 2001:db8:2::10/64 dev wan0 mngtmpaddr");
        eventually("a second temporary address", || {
            node.ip("-6 -oneline addr show dev wan0 temporary -tentative").stdout.lines().count()
                >= 2
        });
    });
    let values: Vec<_> = entries.iter().map(|entry| &entry["value"]).collect();
    assert_eq!(values, ["2001:db8:2::10/64"]);
    daemon.wait_for_drift(&["address_added wan0 2001:db8:2::10/64"]);
}

fn container_churn_changes_nothing(events: &str) {
    let (node, containers) = (node_with_docker0(), Node::empty());
    let daemon = Daemon::on(&node).events(events).start();
    let before = series(&daemon);
    let name = |n: usize| format!("{}{n}", ["veth", "eth", "cali", "x"][n % 4]);

    daemon.assert_ignores(|| {
        node.batch(lines(0..200, |n| {
            format!(
                "link add {} group 7 master docker0 up type veth peer name c{n} netns {}",
                name(n),
                containers.pid()
            )
        }));
        containers.batch(lines(0..200, |n| format!("link set c{n} up")));
        node.wait_for_carrier("docker0");
    });
    assert_eq!(series(&daemon), before);

    daemon.assert_ignores(|| {
        node.batch(lines(0..20, |n| format!("link del {}", name(n))));
        node.ip("link del group 7");
    });
    assert_eq!(series(&daemon), before);
}

#[test]
fn container_churn_with_ebpf() {
    container_churn_changes_nothing("ebpf");
}

#[test]
fn container_churn_on_netlink() {
    container_churn_changes_nothing("netlink");
}

#[test]
fn a_veth_with_the_default_route_is_the_uplink() {
    let node = Node::empty();
    node.batch(
        "link add veth1a2b up type veth peer name far
         link set far up
         addr add 10.1.2.3/32 dev veth1a2b",
    );
    node.wait_for_carrier("veth1a2b");
    let daemon = Daemon::on(&node).start();
    assert_eq!(daemon.view().link_names(), ["lo"]);

    node.ip("route add default dev veth1a2b");
    daemon.wait_for_finding("route_added", "default dev veth1a2b");
    assert_eq!(daemon.view().addresses("veth1a2b"), ["10.1.2.3/32"]);
}

#[test]
fn routed_pods_taps_and_compose_projects_change_nothing() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    daemon.assert_ignores(|| {
        node.batch(
            "link add pod0 up type veth peer name pod0-far
             addr add 10.8.0.1/32 dev pod0
             addr add 2001:db8:8::1/128 dev pod0 nodad
             route add 10.8.0.5/32 dev pod0
             rule add pref 512 to 10.8.0.5 lookup main
             rule add pref 1536 from 10.8.0.5 lookup 2
             tuntap add vnet0 mode tap
             link add br-0123456789ab up type bridge
             addr add 172.18.0.1/16 dev br-0123456789ab",
        );
    });
    daemon.assert_ignores(|| {
        node.batch("link del pod0\nlink del vnet0\nlink del br-0123456789ab\nrule del pref 512");
    });
}

#[test]
fn a_bridge_that_follows_its_ports_changes_nothing() {
    let node = node_with_docker0();
    let daemon = Daemon::on(&node).start();
    daemon.assert_ignores(|| {
        node.ip("link add port0 address 00:00:00:00:00:01 mtu 1300 up type veth peer name far0");
        node.batch("link set far0 up\nlink set port0 master docker0");
    });
    let bridge = &node.ip_json("link show docker0")[0];
    assert!(bridge["mtu"] == 1300 && bridge["address"] == "00:00:00:00:00:01", "{bridge}");
    daemon.assert_ignores(|| drop(node.ip("link del port0")));
}

#[test]
fn a_link_that_leaves_a_bridge_is_not_removed() {
    let node = Node::with_uplinks();
    node.ip("link add br0 up type bridge");
    let daemon = Daemon::on(&node).start();
    let entries = daemon.entries_from(|| {
        node.batch("link set wan1 master br0\nlink set wan1 nomaster");
        node.ip("link set wan1 master br0");
        daemon.wait_for_finding("link_changed", "wan1 master");
        node.ip("link set wan1 nomaster");
    });
    daemon.wait_for_drift(&[]);
    assert!(entries.iter().all(|entry| entry["action"] == "changed"), "{entries:#?}");
    assert!(entries.iter().any(|entry| entry["value"] == "master none"), "{entries:#?}");
}

#[test]
fn another_namespace_changes_nothing() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    daemon.assert_ignores(|| {
        node.sh("unshare --net sh -c 'ip link add other0 up type bridge; ip addr add 10.9.0.1/24 dev other0'");
    });
}

#[test]
fn service_addresses_in_bulk_are_ignored() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let before = series(&daemon);
    daemon.assert_ignores(|| {
        node.ip("link add kube-ipvs0 type bridge");
        node.batch(lines(0..10_000, |n| {
            format!("addr add 10.96.{}.{}/32 dev kube-ipvs0", n / 250, n % 250)
        }));
    });
    assert_eq!(series(&daemon), before);
    assert_eq!(daemon.metric("netdrift_limit_exceeded"), 0.0);
}
