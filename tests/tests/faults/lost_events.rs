//! The daemon catches up although constant change interrupts its dumps and events are lost.

use std::time::Duration;

use netdrift_tests::{
    Daemon, Node, Run, assert_actor, eventually, eventually_within, host, lines, overflow,
};

/// A limit well short of the periodic read, which would mend a skipped entry unnoticed.
const SOON: Duration = Duration::from_secs(20);
const ADDRESS_CHURN: &str = "addr add 172.31.0.1/32 dev pod0\naddr del 172.31.0.1/32 dev pod0\n";

/// Makes a node with many service addresses. The uplink `late0` comes after them, in the last piece
/// of a dump.
fn node_with_services() -> Node {
    let node = Node::with_uplinks();
    node.batch("link add pod0 up type veth peer name pod1\nlink add kube-ipvs0 type bridge");
    node.batch(lines(0..5000, |n| format!("addr add {}/32 dev kube-ipvs0", host(n))));
    node.batch("link add late0 type bridge\naddr add 203.0.113.1/24 dev late0");
    node
}

fn an_overflow_leaves_no_ghost_and_hides_no_loss(events: &str) {
    let node = node_with_services();
    let daemon = Daemon::on(&node).events(events).start();
    let _churn = node.churn(ADDRESS_CHURN.repeat(5));

    daemon.process.pause();
    node.ip("addr add 192.0.2.66/32 dev wan0");
    node.batch(overflow("pod1"));
    node.batch("addr del 192.0.2.66/32 dev wan0\naddr del 203.0.113.1/24 dev late0");
    daemon.process.resume();
    eventually_within(SOON, "the loss", || {
        let drift = daemon.drift();
        assert!(
            drift.iter().all(|finding| finding == "address_removed late0 203.0.113.1/24"),
            "{drift:?}"
        );
        !drift.is_empty()
    });
    assert!(daemon.metric("netdrift_events_lost_total") > 0.0);
    daemon.accept();
    let stored = std::fs::read_to_string(daemon.state_dir().join("baseline.json")).unwrap();
    assert!(!stored.contains("192.0.2.66") && !stored.contains("203.0.113.1"));
    eventually("an interrupted dump", || {
        daemon.accept();
        daemon.metric("netdrift_dump_retries_total") > 0.0
    });
    assert_eq!(daemon.metric("netdrift_check_success"), 4.0);
}

#[test]
fn an_overflow_under_churn_with_ebpf() {
    an_overflow_leaves_no_ghost_and_hides_no_loss("ebpf");
}

#[test]
fn an_overflow_under_churn_on_netlink() {
    an_overflow_leaves_no_ghost_and_hides_no_loss("netlink");
}

/// Returns commands that add and delete the rules of this many pods.
fn pod_rules(pods: usize) -> String {
    let each =
        |verb: &str| lines(0..pods, |n| format!("rule {verb} pref 512 to {} lookup main", host(n)));
    each("add") + &each("del")
}

fn own_rules(numbers: std::ops::Range<usize>) -> String {
    lines(numbers, |n| format!("rule add pref {} fwmark {} lookup 7", 2000 + n, n + 1))
}

#[test]
fn rules_that_are_added_under_churn_all_show_and_name_their_process() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events("ebpf").start();
    // This makes about 1,500 changes a second.
    let _churn = node.churn(pod_rules(4));
    for start in [0, 600, 1200] {
        let adder = node.ip_called("adder").input(own_rules(start..start + 600)).succeed();
        let findings = eventually_within(SOON, "every rule", || {
            Some(daemon.findings()).filter(|findings| findings.len() == 600)
        });
        assert_eq!(daemon.metric("netdrift_events_lost_total"), 0.0);
        findings.iter().for_each(|finding| assert_actor(finding, "adder", &adder));
        daemon.accept();
    }
}

#[test]
fn a_snapshot_under_churn_is_whole_or_an_error() {
    let node = node_with_services();
    node.batch(own_rules(0..1500));
    let truth = node.snapshot()["fingerprint"].take();
    let _addresses = node.churn(ADDRESS_CHURN.repeat(20));
    let _rules = node.churn(pod_rules(40));

    let mut whole = 0;
    for _ in 0..30 {
        let outcome = node.netdrift("snapshot --json --config /dev/null").outcome();
        match outcome.code {
            Some(0) => assert_eq!(outcome.json()["fingerprint"], truth),
            _ => assert!(
                outcome.code == Some(2) && outcome.stderr.contains("too fast"),
                "{outcome:?}"
            ),
        }
        whole += usize::from(outcome.code == Some(0));
    }
    assert!(whole >= 25, "only {whole} were whole");
}
