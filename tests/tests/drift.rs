//! The main job: a change moves the fingerprint once, and is drift until undone or accepted.

use std::time::Duration;

use netdrift_tests::{Daemon, Node, Privilege, Run, eventually_within, text, vm};

/// A debounce long enough for the steps of one change to share a window on a busy machine.
const ONE_WINDOW: &str = "[debounce]\nquiet = \"1s\"\nmax = \"20s\"";

struct Story {
    change: &'static str,
    undo: &'static str,
    drift: &'static [&'static str],
}

const STORIES: [Story; 4] = [
    Story {
        change: "link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0",
        undo: "link del docker0",
        drift: &["link_added docker0", "address_added docker0 172.17.0.1/16"],
    },
    Story {
        change: "addr del 198.51.100.10/24 dev wan1\naddr add 198.51.100.77/24 dev wan1",
        undo: "addr del 198.51.100.77/24 dev wan1\naddr add 198.51.100.10/24 dev wan1",
        drift: &["address_removed wan1 198.51.100.10/24", "address_added wan1 198.51.100.77/24"],
    },
    Story {
        change: "addr add 192.0.2.100/32 dev wan0",
        undo: "addr del 192.0.2.100/32 dev wan0",
        drift: &["address_added wan0 192.0.2.100/32"],
    },
    Story {
        change: "addr add 2001:db8:1::100/128 dev wan0",
        undo: "addr del 2001:db8:1::100/128 dev wan0",
        drift: &["address_added wan0 2001:db8:1::100/128"],
    },
];

/// Plays every story, and returns each daemon's fingerprints along the way.
fn play<const N: usize>(node: &Node, daemons: [&Daemon; N]) -> [Vec<String>; N] {
    let mut fingerprints = daemons.map(|daemon| vec![daemon.fingerprint()]);
    for story in &STORIES {
        for (commands, drift) in [(story.change, story.drift), (story.undo, &[])] {
            node.batch(commands);
            for (daemon, seen) in daemons.iter().zip(&mut fingerprints) {
                daemon.wait_for_drift(drift);
                assert_eq!(daemon.fingerprint_changes(), seen.len() as f64, "{commands}");
                assert_eq!(daemon.metric("netdrift_findings"), drift.len() as f64);
                seen.push(daemon.fingerprint());
                assert_eq!(seen.last() == seen.first(), drift.is_empty(), "{commands}");
            }
        }
    }
    fingerprints
}

fn node() -> Node {
    let node = Node::with_uplinks();
    // Where bridges are a module, the first one would also change bridge support.
    node.batch("link add first type bridge\nlink del first");
    node
}

#[test]
fn each_change_moves_the_fingerprint_once_and_undoing_it_restores_it() {
    let node = node();
    let daemon = Daemon::on(&node).events("ebpf").config(ONE_WINDOW).start();
    assert_eq!(daemon.metric(r#"netdrift_ebpf_attached{hook="filter"}"#), 1.0);
    play(&node, [&daemon]);
}

#[test]
fn without_capabilities_netlink_gives_the_same_fingerprints() {
    let node = node();
    let launch = Daemon::on(&node).config(ONE_WINDOW);
    let privileged = launch.clone().events("ebpf").start();
    let launch = launch.named("unprivileged", 10948);
    let unprivileged = launch.privilege(Privilege::Nobody(&[])).start();
    assert_eq!(unprivileged.metric("netdrift_ebpf_attached"), 0.0);

    let [with_ebpf, without] = play(&node, [&privileged, &unprivileged]);
    assert_eq!(with_ebpf, without);
    let entry = unprivileged.wait_for_entry("link", "added", "docker0");
    assert_eq!(entry["actor"]["kind"], "unknown");
}

#[test]
fn accept_clears_drift_and_a_change_while_down_is_drift_at_the_start() {
    let node = node();
    let mut daemon = Daemon::on(&node).events("ebpf").start();
    assert_eq!(daemon.cli("status").outcome().code, Some(0));

    node.batch(STORIES[0].change);
    daemon.wait_for_drift(STORIES[0].drift);
    assert_eq!(daemon.cli("status").outcome().code, Some(1));
    daemon.accept();
    assert_eq!(daemon.cli("status").outcome().code, Some(0));
    let baselines =
        daemon.metrics().labels(r#"netdrift_baseline_info{state="accepted"}"#, "fingerprint");
    assert_eq!(baselines, [daemon.fingerprint()]);

    daemon.stop();
    node.ip("route del default");
    daemon.restart();
    // In a VM that has only just booted, the path may yet come up.
    let mut drift = daemon.drift();
    drift.retain(|finding| !vm::inside() || !finding.starts_with("path_"));
    let expected = ["path_lost internet ipv4", "route_removed default via 192.0.2.1 dev wan0"];
    assert_eq!(drift, expected[usize::from(vm::inside())..]);
    assert!(daemon.findings().iter().all(|finding| finding["actor"]["kind"] == "unknown"));
}

#[test]
fn the_notifier_hooks_alone_catch_a_link_and_an_address() {
    let node = node();
    let daemon = Daemon::on(&node).events("notifier").start();
    for (hook, attached) in [("filter", 0.0), ("netdevice", 1.0), ("inetaddr", 1.0)] {
        let selector = format!(r#"netdrift_ebpf_attached{{hook="{hook}"}}"#);
        assert_eq!(daemon.metric(&selector), attached, "{hook}");
    }

    // The two waits together stay short of the periodic read.
    let limit = Duration::from_secs(20);
    node.ip("link add docker0 type bridge");
    eventually_within(limit, "the link", || daemon.drift() == ["link_added docker0"]);
    node.ip("addr add 192.0.2.100/32 dev wan0");
    eventually_within(limit, "the address", || daemon.drift().len() == 2);
    assert_eq!(daemon.drift()[0], "address_added wan0 192.0.2.100/32");
}

#[test]
fn a_finding_says_how_bad_since_when_and_what_to_do() {
    let node = node();
    let daemon = Daemon::on(&node).start();
    let before = jiff::Timestamp::now() - Duration::from_secs(1);
    node.batch("addr add 192.0.2.100/32 dev wan0\nlink set wan1 mtu 1400\nroute del default");

    for (kind, subject, severity) in [
        ("address_added", "wan0 192.0.2.100/32", "info"),
        ("link_changed", "wan1 mtu", "warning"),
        ("route_removed", "default via 192.0.2.1", "warning"),
    ] {
        let finding = daemon.wait_for_finding(kind, subject);
        assert_eq!(finding["source"], "baseline");
        assert_eq!(finding["severity"], severity);
        assert!(text(&finding["message"]).contains("accept"), "{finding}");
        let since: jiff::Timestamp = text(&finding["since"]).parse().unwrap();
        assert!(before <= since && since <= jiff::Timestamp::now(), "{finding}");
    }
    let metrics = daemon.metrics();
    assert_eq!(metrics.value(r#"netdrift_findings{severity="warning"}"#), 2.0);
    assert_eq!(metrics.select("netdrift_finding_info").len(), 4);
    let changed = metrics.value("netdrift_last_change_timestamp_seconds");
    assert!(changed >= before.as_second() as f64);
}

#[test]
fn equal_configurations_have_equal_fingerprints_whatever_their_order() {
    let [first, second] = [Node::empty(), Node::empty()];
    let steps = [
        "link add br0 up type bridge\naddr add 10.0.0.1/24 dev br0",
        "link add br1 up type bridge\naddr add 10.0.1.1/24 dev br1",
        "addr add 10.0.2.1/32 dev lo",
        "addr add 10.0.3.1/32 dev lo",
    ];
    steps.iter().for_each(|step| drop(first.batch(step)));
    steps.iter().rev().for_each(|step| drop(second.batch(step)));

    let fingerprint = Daemon::on(&first).start().fingerprint();
    assert!(fingerprint.starts_with("v1:"));
    let mut snapshot = Privilege::Nobody(&[]).netdrift(&second);
    let snapshot = snapshot.args(["snapshot", "--json"]).succeed().json();
    assert_eq!(snapshot["fingerprint"], fingerprint);
    assert_ne!(Node::empty().snapshot()["fingerprint"], fingerprint);
}

#[test]
fn status_groups_what_one_change_caused_and_ends_on_its_worst_finding() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node)
        .events("ebpf")
        .config("[[network]]\nname = \"app\"\ninterface = \"app0\"")
        .start();
    let status = || daemon.cli("status").outcome().stdout;
    let last_line = || status().lines().last().unwrap().to_owned();
    node.ip("link set wan1 mtu 1400");
    daemon.wait_for_finding("link_changed", "wan1 mtu");
    assert!(!status().contains("unknown") && status().contains("1500 -> 1400"), "{}", status());
    assert!(last_line().contains("lacks what its config requires"), "{}", status());

    daemon.reload_and_wait("");
    assert!(last_line().contains("netdrift accept"), "{}", status());
    let pid = node.ip("link set wan0 down").pid;
    daemon.wait_for_finding("path_lost", "internet ipv4");
    let printed = status();
    let group = printed.split("\n\n").nth(1).unwrap();
    assert_eq!(printed.matches(&format!("pid {pid},")).count(), 1, "{printed}");
    for words in
        [&format!("pid {pid},"), "path_lost", "wan0 state", "default via 192.0.2.1 dev wan0"]
    {
        assert!(group.contains(words) && !group.contains("wan1 mtu"), "{words}: {printed}");
    }
    assert!(last_line().starts_with("Traffic is affected"), "{printed}");
}
