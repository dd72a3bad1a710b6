//! A read happens when the network has been quiet for a while, or after `debounce.max` at the
//! latest.

use std::time::Duration;

use netdrift_tests::{Daemon, Node, Run, assert_actor, eventually, eventually_within};

/// A debounce so long that a change and its undoing share one window, even on a busy machine.
const WIDE_WINDOW: &str = "[debounce]\nquiet = \"2s\"\nmax = \"20s\"";

fn a_blip_is_counted_and_changes_nothing(events: &str) {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events(events).config(WIDE_WINDOW).start();
    let fingerprint = daemon.fingerprint();
    let transient = r#"netdrift_transient_changes_total{object="address"}"#;
    assert_eq!(daemon.metric(transient), 0.0);

    node.batch("addr add 192.0.2.100/32 dev wan0\naddr del 192.0.2.100/32 dev wan0");
    eventually("the count", || daemon.metric(transient) > 0.0);
    let entry = daemon.wait_for_entry("address", "added", "192.0.2.100/32");
    assert_eq!(entry["transient"], true);
    assert_eq!(daemon.fingerprint(), fingerprint);
    assert_eq!(daemon.fingerprint_changes(), 0.0);
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_blip_with_ebpf() {
    a_blip_is_counted_and_changes_nothing("ebpf");
}

#[test]
fn a_blip_on_netlink() {
    a_blip_is_counted_and_changes_nothing("netlink");
}

#[test]
fn renewal_by_delete_and_add_is_transient_only_if_the_route_comes_back() {
    const RENEWAL: &str = "addr del 192.0.2.10/24 dev wan0\naddr add 192.0.2.10/24 dev wan0";
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).config(WIDE_WINDOW).start();

    node.batch(format!("{RENEWAL}\nroute add default via 192.0.2.1"));
    daemon.wait_for_entry("address", "removed", "192.0.2.10/24");
    assert!(
        daemon
            .log()
            .iter()
            .all(|entry| entry["transient"] == true || entry["object"] == "baseline")
    );
    assert_eq!(daemon.fingerprint_changes(), 0.0);

    let ip = node.batch(RENEWAL);
    daemon.wait_for_drift(&[
        "path_lost internet ipv4",
        "route_removed default via 192.0.2.1 dev wan0",
    ]);
    assert_actor(&daemon.findings()[0], "ip", &ip);
}

#[test]
fn steady_change_is_reported_at_the_ceiling() {
    let node = Node::with_uplinks();
    let config = "[debounce]\nquiet = \"1900ms\"\nmax = \"2s\"";
    let daemon = Daemon::on(&node).config(config).start();
    let changes =
        "mtu=1500; while mtu=$((mtu + 1)); ip link set wan1 mtu $mtu; do sleep 0.05; done";
    let mut changer = node.command("sh").args(["-c", changes]).start();

    for report in 1..=3 {
        eventually_within(Duration::from_secs(2 + 3), "a report", || {
            daemon.fingerprint_changes() >= f64::from(report)
        });
    }
    assert!(changer.is_running());
    let metrics = daemon.metrics();
    let events = metrics.value(r#"netdrift_events_total{object="link"}"#);
    assert!(metrics.value("netdrift_reads_total") < events / 2.0, "{}", metrics.text);
}
