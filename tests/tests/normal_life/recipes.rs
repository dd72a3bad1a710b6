//! The manual's recipes, as they stand there.

use std::fs;

use netdrift_tests::{Daemon, Node, Switch, eventually, paths, text};

use super::assert_no_drift_after;

fn recipe(title: &str) -> String {
    let manual = fs::read_to_string(paths::workspace().join("docs/configuration.md")).unwrap();
    let (_, section) = manual.split_once(&format!("\n### {title}\n")).expect(title);
    section.split("```").nth(1).unwrap().trim_start_matches("toml").to_owned()
}

#[test]
fn cilium_host_is_renumbered_at_boot_and_losing_its_address_is_still_drift() {
    let node = Node::with_uplinks();
    let host = |address: &str| {
        node.batch(format!(
            "link add cilium_host up type veth peer name cilium_net
             link set cilium_net up
             addr add {address}/32 dev cilium_host
             route add 10.0.1.0/24 via {address} dev cilium_host src {address} mtu 1450"
        ));
        node.wait_for_carrier("cilium_host");
    };
    host("10.0.0.17");
    let mut daemon = Daemon::on(&node).config(&recipe("Cilium")).start();
    daemon.stop();
    node.ip("link del cilium_host");
    host("10.0.0.201");
    daemon.restart();
    assert_eq!(daemon.drift(), [""; 0]);

    node.ip("addr flush dev cilium_host scope global");
    daemon
        .wait_for_drift(&["address_removed cilium_host 10.0.0.17/32", "network_not_ready cilium"]);
}

#[test]
fn a_provider_rotates_its_prefix_with_real_advertisements() {
    let switch = Switch::new("2001:db8:a::1/64 nodad");
    switch.node.sysctl("ipv6/conf/all/forwarding", "1");
    let node = Node::empty();
    switch.connect(&node, "eth0");
    let advertise = |ranges: &[&str]| switch.dnsmasq(&[&["--enable-ra"], ranges].concat());
    let has = |prefix: &str, flag: &str| {
        let shown = node.ip(&format!("-6 addr show dev eth0 to {prefix}/64 -tentative {flag}"));
        !shown.stdout.is_empty()
    };
    let router = advertise(&["--dhcp-range=2001:db8:a::,ra-only"]);
    eventually("the first prefix", || has("2001:db8:a::", ""));
    let daemon = Daemon::on(&node).config(&recipe("A prefix that rotates")).start();
    drop(router);

    let entries = assert_no_drift_after(&daemon, || {
        switch.node.ip("addr add 2001:db8:b::1/64 dev br0 nodad");
        let _router = advertise(&[
            "--dhcp-range=2001:db8:a::,ra-only,deprecated",
            "--dhcp-range=2001:db8:b::,ra-only",
        ]);
        eventually("the rotation", || has("2001:db8:b::", "") && has("2001:db8:a::", "deprecated"));
    });
    assert!(
        entries.iter().any(|entry| text(&entry["value"]).starts_with("2001:db8:b:")),
        "{entries:#?}"
    );

    // The old prefix's route ends before its address does.
    assert_no_drift_after(&daemon, || drop(node.ip("route del 2001:db8:a::/64")));
    assert_no_drift_after(&daemon, || drop(node.ip("addr flush dev eth0 to 2001:db8:a::/64")));
    node.ip("addr flush dev eth0 scope global");
    daemon.wait_for_finding("address_removed", "eth0 2001:db8:a:");
}

#[test]
fn a_second_address_on_a_link_that_may_be_renumbered_is_still_drift() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).config("ignore.renumbering = ['wan*']").start();
    assert_no_drift_after(&daemon, || {
        node.batch("addr del 192.0.2.10/24 dev wan0\naddr add 192.0.2.11/24 dev wan0\nroute add default via 192.0.2.1");
    });
    node.ip("addr add 192.0.2.99/32 dev wan0");
    daemon.wait_for_drift(&["address_added wan0 192.0.2.99/32"]);
}

#[test]
fn flannels_host_gw_peers_come_and_go() {
    let node = Node::with_uplinks();
    node.batch("route add 10.0.0.0/8 via 198.51.100.1\nroute add 10.244.1.0/24 via 192.0.2.21");
    let daemon = Daemon::on(&node).config(&recipe("flannel with host-gw")).start();
    daemon.assert_ignores(|| {
        drop(node.batch("route del 10.244.1.0/24\nroute add 10.244.2.0/24 via 192.0.2.22"))
    });
    node.ip("route del 10.0.0.0/8");
    daemon.wait_for_finding("route_removed", "10.0.0.0/8");
}

#[test]
fn a_mesh_vpn_comes_up_with_subnets_and_an_exit_node() {
    let node = Node::with_uplinks();
    node.batch(
        "rule add pref 5270 lookup 52\nrule add pref 5210 fwmark 0x80000/0xff0000 lookup main",
    );
    let daemon = Daemon::on(&node).config(&recipe("A mesh VPN")).start();
    daemon.assert_ignores(|| {
        node.batch(
            "link add tailscale0 up type veth peer name far
             link set far up
             addr add 100.64.0.7/32 dev tailscale0
             route add 198.51.100.128/25 dev tailscale0 table 52
             route add default dev tailscale0 table 52",
        );
        node.wait_for_carrier("tailscale0");
    });
    daemon.wait_for_drift(&[]);
}
