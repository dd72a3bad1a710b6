use netdrift_tests::{Daemon, Node, Run, assert_actor, text};

use super::{DEFAULT_ROUTE, assert_causes, assert_findings_of, start, undo};

#[test]
fn a_restart_that_restores_only_the_default_route_names_who_took_the_link_down() {
    let node = Node::with_uplinks();
    node.batch("addr flush dev wan0 to 2001:db8::/32\nroute add 203.0.113.0/25 via 192.0.2.51");
    let daemon = start(&node, "");
    let culprit = node.ip_called("culprit").input("link set wan0 down").succeed();
    node.batch("link set wan0 up\nroute add default via 192.0.2.1");
    let drift = ["route_removed 203.0.113.0/25 via 192.0.2.51 dev wan0"];
    assert_eq!(
        assert_findings_of(&daemon, ("culprit", &culprit), &drift)[0]["severity"],
        "warning"
    );
}

#[test]
fn static_routes_of_every_kind_are_in_their_section_and_not_in_the_fingerprint() {
    let node = Node::with_uplinks();
    let daemon = start(&node, "");
    let unprivileged = Daemon::on(&node).named("plain", 10948).events("netlink").start();
    for (route, protocol) in [
        ("203.0.113.0/25 via 198.51.100.1 dev wan1", "static"),
        ("203.0.113.0/25 via 198.51.100.1 dev wan1 table 7", "boot"),
        ("blackhole 203.0.113.0/25", "dhcp"),
        ("2001:db8:9::/48 via 2001:db8:1::1 dev wan0 metric 1024", "ra"),
    ] {
        let digest = daemon.status()["digest"].take();
        let drift = format!("route_added {route}");
        assert_causes(&daemon, &format!("route add {route} proto {protocol}"), &[&drift]);
        unprivileged.wait_for_drift(&[&drift]);
        assert_eq!(daemon.view().0["sections"]["routes"]["facts"][route], "");
        assert_ne!(daemon.status()["digest"], digest);
        undo(&daemon, &format!("route del {route}"));
    }
    assert_eq!(daemon.fingerprint_changes(), 0.0);
}

#[test]
fn a_subnet_that_goes_while_its_address_stays_is_a_warning_until_any_route_leads_there() {
    let node = Node::with_uplinks();
    let daemon = start(&node, "");
    let drift = ["route_removed 198.51.100.0/24 dev wan1"];
    assert_eq!(
        assert_causes(&daemon, "route del 198.51.100.0/24", &drift)[0]["severity"],
        "warning"
    );
    undo(&daemon, "route add 198.51.100.0/24 dev wan1");

    // With no default route behind it, the subnet is out of reach.
    let drift = ["route_removed 2001:db8:1::/64 dev wan0", "path_lost 2001:db8:1::/64"];
    assert_causes(&daemon, "route del 2001:db8:1::/64", &drift);
}

#[test]
fn a_routes_mtu_that_drops_is_a_warning() {
    let node = Node::with_uplinks();
    let daemon = start(&node, "");
    let drift = format!("route_changed {DEFAULT_ROUTE}");
    let findings = assert_causes(&daemon, "route change default via 192.0.2.1 mtu 576", &[&drift]);
    assert!(text(&findings[0]["message"]).contains("mtu 576"), "{findings:?}");
    assert_eq!(findings[0]["severity"], "warning");
    undo(&daemon, "route change default via 192.0.2.1");
    assert_eq!(daemon.fingerprint_changes(), 0.0);
}

#[test]
fn a_replaced_static_route_is_one_finding() {
    let node = Node::with_uplinks();
    node.ip("route add 203.0.113.0/25 via 192.0.2.51");
    let daemon = start(&node, "");
    let drift = ["route_changed 203.0.113.0/25 via 198.51.100.1 dev wan1"];
    assert_causes(&daemon, "route replace 203.0.113.0/25 via 198.51.100.1", &drift);
}

#[test]
fn edits_of_the_config_erase_no_drift_of_a_static_route_and_make_none() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let ip = node.ip("route add 10.1.0.0/16 via 192.0.2.51");
    node.ip("route add 10.2.0.0/16 via 192.0.2.51 proto bgp");
    let drift = ["route_added 10.1.0.0/16 via 192.0.2.51 dev wan0"];
    daemon.wait_for_drift(&drift);
    for (config, is_shown) in [
        ("watch.routes = ['10.0.0.0/8']", true),
        ("", true),
        ("ignore.routes = ['10.0.0.0/8']", false),
        ("ignore.sections = ['routes', 'settings', 'sysctl', 'dns', 'paths']", false),
        ("", true),
    ] {
        let entries = daemon.entries_from(|| daemon.reload_and_wait(config));
        assert!(entries.is_empty(), "{config}: {entries:?}");
        daemon.wait_for_drift(&drift[..usize::from(is_shown)]);
        if config.starts_with("watch") {
            assert_actor(&daemon.findings()[0], "ip", &ip);
        }
    }
}
