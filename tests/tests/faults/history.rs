//! A flood of short-lived changes does not push the important entries out of the history.

use std::time::Duration;

use netdrift_tests::{
    Daemon, Node, Run, Signal, Value, eventually, eventually_within, host, lines, local_routes,
    text,
};

const FLAP: &str = "addr add 192.0.2.100/32 dev wan0\naddr del 192.0.2.100/32 dev wan0\n";

fn after_a_settled_change(config: &str) -> (Node, Daemon, Value) {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events("ebpf").config(config).start();
    node.ip("link set wan1 mtu 1400");
    let settled = daemon.wait_for_entry("link", "changed", "mtu 1400");
    (node, daemon, settled)
}

#[test]
fn repeats_are_summed_up() {
    let (node, daemon, _) = after_a_settled_change("[debounce]\nquiet = \"3s\"\nmax = \"30s\"");
    let flapper = node.ip_called("flapper").input(FLAP.repeat(2000)).succeed();
    let entry = daemon.wait_for_entry("address", "removed", "192.0.2.100/32");
    assert!(entry["transient"] == true && entry["count"] == 2000, "{entry}");
    netdrift_tests::assert_actor(&entry, "flapper", &flapper);
    assert_eq!(daemon.log().len(), 3);
    assert_eq!(daemon.metric("netdrift_transient_changes_total"), 2000.0);
    let since = daemon.cli(&format!("log --since {}", text(&entry["until"]))).succeed().stdout;
    assert!(since.contains("2000 times until"), "{since}");
}

/// By default a flapping address is read every two seconds, so an hour is 1,800 reads. At 40 flaps a
/// second it is 288,000 events.
#[test]
fn a_settled_change_outlives_an_hours_worth_of_flapping() {
    let (node, daemon, settled) =
        after_a_settled_change("[debounce]\nquiet = \"4ms\"\nmax = \"8ms\"");
    let flapper = node.churn(FLAP.repeat(100));
    eventually_within(Duration::from_secs(300), "an hour's worth", || {
        let metrics = daemon.metrics();
        metrics.value("netdrift_reads_total") > 1800.0
            && metrics.value("netdrift_events_total") > 288_000.0
    });
    drop(flapper);
    assert_eq!(daemon.log()[0], settled);
}

#[test]
fn blips_that_fill_the_history_leave_gaps_and_push_no_settled_change_out() {
    let (node, daemon, settled) = after_a_settled_change("");
    let mut follower = daemon.cli("log --follow --json").start();
    eventually("the follower", || follower.stdout().contains("mtu 1400"));
    follower.pause();
    let since = jiff::Timestamp::now();

    let blips =
        lines(0..2500, |n| format!("addr add {0}/32 dev wan1\naddr del {0}/32 dev wan1", host(n)));
    // These rounds write more than all the history's files hold.
    for round in 1..=20 {
        node.batch(format!("{blips}link set wan0 mtu {}", 2000 + round));
        eventually("a read", || daemon.view().link("wan0")["mtu"] == 2000 + round);
    }
    eventually("the disk", || {
        daemon.cli("log --device wan0").succeed().stdout.contains("mtu 2020")
    });
    follower.resume();
    eventually("the follower", || follower.stdout().contains(r#""value":"mtu 2020""#));

    let followed = follower.end(Signal::TERM).stdout;
    let whole = daemon.cli("log --json").succeed().stdout;
    assert_eq!(whole.lines().next().unwrap().parse::<Value>().unwrap(), settled);
    for printed in
        [followed, whole, daemon.cli(&format!("log --json --since {since}")).succeed().stdout]
    {
        let gaps: Vec<_> = printed.lines().filter(|line| line.contains(r#""gap""#)).collect();
        assert!(gaps.iter().any(|gap| gap.contains("dropped to make room")), "{gaps:#?}");
        assert!(printed.lines().count() < 50_000, "{}", printed.lines().count());
        assert_eq!(printed.matches(r#""device":"wan0","value":"mtu 20"#).count(), 20);
    }
}

#[test]
fn since_shows_a_gap_only_if_it_reaches_past_the_oldest_entry() {
    let (node, daemon, _) = after_a_settled_change("");
    node.batch(local_routes(12_000, "wan1"));
    eventually("a second file", || daemon.state_dir().join("history/00000002.jsonl").exists());
    node.ip("link set wan0 mtu 1300");
    let last = daemon.wait_for_entry("link", "changed", "mtu 1300");
    std::fs::remove_file(daemon.state_dir().join("history/00000001.jsonl")).unwrap();
    let log = |since: &str| daemon.cli(&format!("log --since {since}")).succeed().stdout;
    assert!(log("1h").lines().next().unwrap().contains("earlier entries were dropped"));
    assert!(!log(text(&last["time"])).contains("earlier entries"));
}

#[test]
fn the_entry_behind_an_open_finding_outlives_a_flood_of_settled_changes() {
    let (node, daemon, settled) = after_a_settled_change("");
    let first_older_file = daemon.state_dir().join("history/older/00000001.jsonl");
    let (added, mut has_begun) = (local_routes(5000, "wan1"), false);
    let removed = added.replace("route add", "route del");
    for round in 2000.. {
        let routes = if round % 2 == 0 { &added } else { &removed };
        node.batch(format!("{routes}link set wan0 mtu {round}"));
        eventually("a read", || daemon.view().link("wan0")["mtu"] == round);
        has_begun |= first_older_file.exists();
        if has_begun && !first_older_file.exists() {
            break;
        }
        assert!(round < 2060, "the history never filled up");
    }
    let log = daemon.cli(&format!("log --json --until {}", text(&settled["time"]))).succeed();
    assert_eq!(log.json_lines()[0], settled);
}
