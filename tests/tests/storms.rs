//! The daemon stays right and small when there are more events than it can read.

use std::time::Duration;

use netdrift_tests::{Daemon, Node, Run, bgp_routes, eventually, eventually_within};

/// The most that the heap may grow and still count as flat. Keeping 100 bytes of each event or
/// route would take far more.
const GROWTH_KIB: u64 = 4096;
/// This is added to each promised time, for a busy machine. `cargo xtask bench` measures the real
/// times.
const SLACK: Duration = Duration::from_secs(5);

fn an_unread_burst_is_counted_and_mended(events: &str) {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events(events).start();
    let burst =
        "addr add 203.0.113.9/32 dev wan1\naddr del 203.0.113.9/32 dev wan1\n".repeat(50_000);
    let heap = daemon.heap_kib();

    for address in ["192.0.2.101/32", "192.0.2.102/32"] {
        let lost = daemon.metric("netdrift_events_lost_total");
        daemon.process.pause();
        node.batch(&burst);
        node.ip_called("latecomer").input(format!("addr add {address} dev wan0")).succeed();
        let truth = node.snapshot()["fingerprint"].take();
        daemon.process.resume();

        let limit = Duration::from_secs(5) + SLACK;
        eventually_within(limit, "convergence", || truth == daemon.fingerprint());
        assert!(daemon.metric("netdrift_events_lost_total") > lost);
        let actor = daemon.wait_for_finding("address_added", address)["actor"].take();
        assert!(actor["kind"] == "unknown" || actor["comm"] == "latecomer", "{actor}");
        eventually("the memory to be given back", || daemon.heap_kib() < heap + GROWTH_KIB);
    }
    eventually("a gap", || daemon.log().iter().any(|entry| entry["object"] == "gap"));
}

#[test]
fn an_unread_burst_with_ebpf() {
    an_unread_burst_is_counted_and_mended("ebpf");
}

#[test]
fn an_unread_burst_on_netlink() {
    an_unread_burst_is_counted_and_mended("netlink");
}

fn a_full_bgp_table_is_not_kept_and_hides_no_change(events: &str) {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events(events).start();
    let heap = daemon.heap_kib();
    let routes = |range| bgp_routes(range, "198.51.100.1");

    // Unless the kernel drops these for it, a stopped daemon loses events.
    daemon.process.pause();
    node.batch(routes(0..400_000));
    daemon.process.resume();
    assert_eq!(daemon.metric("netdrift_events_total{object=\"route\"}"), 0.0);

    let mut rest = node.ip_called("bgpd").input(routes(400_000..500_000)).start();
    node.ip("route replace default via 192.0.2.2");
    eventually_within(Duration::from_secs(2) + SLACK, "the new default", || {
        daemon.view().routes() == ["default via 192.0.2.2 dev wan0"]
    });
    assert_eq!(rest.wait().code, Some(0));
    assert!(daemon.heap_kib() < heap + GROWTH_KIB);
    assert_eq!(daemon.metric("netdrift_events_lost_total"), 0.0);
}

#[test]
fn a_full_bgp_table_with_ebpf() {
    a_full_bgp_table_is_not_kept_and_hides_no_change("ebpf");
}

#[test]
fn a_full_bgp_table_on_netlink() {
    a_full_bgp_table_is_not_kept_and_hides_no_change("netlink");
}
