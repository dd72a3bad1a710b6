//! Addresses that are meant to vary.

use netdrift_tests::{Daemon, Node, Process, Switch, eventually, text};

use super::{assert_no_drift_after, open_tun, while_down};

fn connect(node: &Node, address: &str) -> Process {
    let device = open_tun(node, "tun0");
    node.batch(format!("link set tun0 up\naddr add {address} dev tun0\nroute replace 10.8.0.0/24 dev tun0\nroute add 10.20.0.0/16 dev tun0"));
    device
}

#[test]
fn a_vpn_may_return_with_another_address_of_its_subnet_but_has_to_return() {
    for length in [24, 32] {
        let node = Node::with_uplinks();
        let tunnel = connect(&node, &format!("10.8.0.6/{length}"));
        let daemon = Daemon::on(&node).start();
        drop(tunnel);
        assert_eq!(daemon.wait_for_finding("link_removed", "tun0")["severity"], "warning");
        let tunnel = connect(&node, &format!("10.8.0.77/{length}"));
        daemon.wait_for_entry("address", "added", &format!("10.8.0.77/{length}"));
        daemon.wait_for_drift(&[]);

        daemon.reload_and_wait("watch.addresses = ['10.8.0.0/24']");
        daemon.wait_for_finding("address_removed", "tun0 10.8.0.6");
        daemon.reload_and_wait("");
        daemon.wait_for_drift(&[]);

        drop(tunnel);
        let _tunnel = connect(&node, &format!("10.9.0.6/{length}"));
        daemon.wait_for_finding("address_added", "tun0 10.9.0.6");
        daemon.wait_for_finding("address_removed", "tun0 10.8.0.6");
    }
}

#[test]
fn another_lease_is_a_warning_and_so_is_a_prefix_that_only_a_local_one_follows() {
    let node = Node::with_uplinks();
    let lease =
        |address: &str| format!("addr add {address} dev wan1 valid_lft 900 preferred_lft 900");
    node.batch(format!(
        "addr flush dev wan1 scope global\n{}\n{} nodad",
        lease("198.51.100.10/24"),
        lease("2001:db8:a::10/64")
    ));
    let daemon = Daemon::on(&node).start();
    node.batch(format!(
        "addr flush dev wan1 scope global\n{}\n{} nodad",
        lease("198.51.100.11/24"),
        lease("fd00:a::10/64")
    ));
    for lost in ["wan1 198.51.100.10/24", "wan1 2001:db8:a::10/64"] {
        assert_eq!(daemon.wait_for_finding("address_removed", lost)["severity"], "warning");
    }
}

#[test]
fn cilium_host_is_renumbered_at_boot_and_losing_its_address_is_still_drift() {
    let node = Node::with_uplinks();
    let host = |address: &str| {
        node.batch(format!(
            "link add cilium_host up type veth peer name cilium_net
             link set cilium_net up
             addr add {address}/32 dev cilium_host
             route add 10.0.1.0/24 via {address} dev cilium_host src {address} mtu 1450
             route add default via {address} dev cilium_host table 2005"
        ));
        node.wait_for_carrier("cilium_host");
    };
    host("10.0.0.17");
    let mut daemon = Daemon::on(&node).start();
    while_down(&mut daemon, || {
        node.ip("link del cilium_host");
        host("10.0.0.201");
    });
    assert_eq!(daemon.drift(), [""; 0]);

    node.ip("addr flush dev cilium_host scope global");
    daemon.wait_for_drift(&["address_removed cilium_host 10.0.0.17/32"]);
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
    let daemon = Daemon::on(&node).start();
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
fn a_name_server_moves_with_its_prefix_and_another_server_is_drift() {
    let node = Node::with_uplinks();
    node.overlay("/etc");
    let list = |servers: &str| {
        let lines = format!("printf 'nameserver %s\\n' {servers}");
        node.sh(&format!("{lines} > /etc/new; mv /etc/new /etc/resolv.conf"));
    };
    let advertise = |prefix: &str, preferred: u32| {
        let address = format!("2001:db8:{prefix}::10/64 dev wan1 nodad");
        node.ip(&format!("addr replace {address} valid_lft 900 preferred_lft {preferred}"));
    };
    advertise("a:100", 900);
    list("2001:db8:a:100::53 192.0.2.53");
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || {
        advertise("a:100", 0);
        advertise("a:200", 900);
        list("2001:db8:a:200::53 2001:db8:a:100::53 192.0.2.53");
    });
    assert_no_drift_after(&daemon, || {
        node.ip("addr flush dev wan1 to 2001:db8:a:100::/64");
        list("2001:db8:a:200::53 192.0.2.53");
    });
    for other in ["2001:db8:a:200::66 192.0.2.53", "2001:db8:a:300::53 192.0.2.53", "192.0.2.53"] {
        list(other);
        daemon.wait_for_drift(&["dns_changed nameservers"]);
        assert_no_drift_after(&daemon, || list("2001:db8:a:200::53 192.0.2.53"));
    }
}
