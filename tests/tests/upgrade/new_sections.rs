//! What the release did not look at is adopted, and open drift is not frozen into the baseline.

use netdrift_tests::{Daemon, Node, Run, eventually, eventually_eq};

use super::builds::{Build, upgrade};

/// Each is a drift, and what undoes it. The release sees no static route come or go with them.
const STORIES: [(&str, &str); 8] = [
    ("link set wan0 mtu 1400", "link set wan0 mtu 1500"),
    ("route replace default via 198.51.100.1", "route replace default via 192.0.2.1"),
    ("route del default", "route add default via 192.0.2.1"),
    ("link set wan1 down", "link set wan1 up\nroute add 172.16.0.0/12 via 198.51.100.1"),
    (
        "addr del 198.51.100.10/24 dev wan1",
        "addr add 198.51.100.10/24 dev wan1\nroute add 172.16.0.0/12 via 198.51.100.1",
    ),
    (
        "addr add 172.20.0.10/24 dev wan0\nroute add 172.21.0.0/16 via 172.20.0.1\nroute add 10.53.0.0/16 via 172.20.0.1",
        "addr del 172.20.0.10/24 dev wan0\nroute flush via 172.20.0.1",
    ),
    (
        "route add default via 198.51.100.1 table 7\nrule add pref 100 lookup 7",
        "rule del pref 100\nroute flush table 7",
    ),
    (
        "link del vx0\nlink add br0 up type bridge\naddr add 172.22.0.1/24 dev br0\nroute add 172.23.0.0/16 via 172.22.0.2",
        "link del br0\nlink add vx0 type vxlan id 42 dstport 4789",
    ),
];

fn release_on_an_odd_node() -> Daemon {
    let node = Node::with_uplinks();
    Build::Release.install(&node);
    node.overlay("/etc");
    node.sh("rm -f /etc/resolv.conf; echo nameserver 10.53.0.2 > /etc/resolv.conf");
    node.batch(
        "route add 203.0.113.0/25 via 192.0.2.51 mtu 1300
         route add 172.16.0.0/12 via 198.51.100.1
         route add blackhole 203.0.113.64/26
         link add vx0 type vxlan id 42 dstport 4789",
    );
    node.sysctl("ipv4/conf/wan0/rp_filter", "2");
    node.sysctl("ipv4/conf/all/arp_ignore", "1");
    Daemon::on(&node).config("[debounce]\nquiet = '300ms'").events("ebpf").start()
}

/// After a read that is sure to have all that was done.
fn drift(daemon: &Daemon) -> Vec<String> {
    daemon.cli("accept --fingerprint none").outcome();
    daemon.drift()
}

#[test]
fn neither_an_upgrade_nor_undoing_its_open_drift_makes_a_finding() {
    for (change, undo) in STORIES {
        println!("{change}");
        let mut daemon = release_on_an_odd_node();
        let node = daemon.node().clone();
        node.batch(change);
        eventually("the release's findings", || !daemon.drift().is_empty());
        daemon.restart();
        let open = daemon.drift();

        upgrade(&mut daemon);
        assert_eq!(drift(&daemon), open);
        daemon.restart();
        assert_eq!(drift(&daemon), open);
        node.batch(undo);
        node.wait_for_carrier("wan1");
        eventually_eq("no drift", [""; 0], || drift(&daemon));

        // All of it is watched from here on.
        node.sysctl("ipv4/conf/wan0/rp_filter", "0");
        node.batch("route del 172.16.0.0/12\nroute del default\nlink del vx0\nlink add vx0 type vxlan id 43 dstport 4789");
        daemon.wait_for_drift(&[
            "sysctl_changed net.ipv4.conf.wan0.rp_filter",
            "route_removed 172.16.0.0/12 via 198.51.100.1 dev wan1",
            "route_removed default via 192.0.2.1 dev wan0",
            "path_lost internet ipv4",
            "setting_changed vx0 id",
        ]);
    }
}

#[test]
fn open_drift_holds_back_only_what_hangs_on_it() {
    let mut daemon = release_on_an_odd_node();
    let node = daemon.node().clone();
    node.sysctl("ipv6/conf/wan0/disable_ipv6", "1");
    let open = "address_removed wan0 2001:db8:1::10/64";
    daemon.wait_for_drift(&[open]);
    upgrade(&mut daemon);

    node.ip("route del 203.0.113.0/25");
    let lost = "route_removed 203.0.113.0/25 via 192.0.2.51 dev wan0";
    daemon.wait_for_drift(&[open, lost]);
    node.sysctl("ipv6/conf/wan0/disable_ipv6", "0");
    node.ip("addr add 2001:db8:1::10/64 dev wan0 nodad");
    daemon.wait_for_drift(&[lost]);
}
