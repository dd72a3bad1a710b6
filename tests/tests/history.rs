//! `netdrift log`, and the daemon's own log lines.

use netdrift_tests::{Daemon, Node, Privilege, Run, Signal, eventually, text};

fn values(daemon: &Daemon, options: &str) -> Vec<String> {
    let entries = daemon.cli(&format!("log --json {options}")).succeed().json_lines();
    let changes = entries.iter().filter(|entry| !entry["device"].is_null());
    changes.map(|entry| text(&entry["value"]).to_owned()).collect()
}

#[test]
fn an_entry_says_what_changed_from_what() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let ip = node.ip("link set wan1 mtu 1400");
    let entry = daemon.wait_for_entry("link", "changed", "mtu 1400");
    assert!(entry["device"] == "wan1" && entry["old"] == "mtu 1500", "{entry}");
    assert_eq!(entry["transient"], false);

    let pid = ip.pid.to_string();
    daemon.wait_for_line(&["mtu 1400"]);
    for text in [daemon.cli("log").succeed().stdout, daemon.process.stderr()] {
        let lines: Vec<_> = text
            .lines()
            .filter(|line| line.contains("mtu 1400") && !line.contains("msg=finding"))
            .collect();
        assert!(
            matches!(lines[..], [line] if line.contains("wan1") && line.contains(&pid)),
            "{text}"
        );
    }
}

#[test]
fn since_and_device_select_entries() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.ip("addr add 192.0.2.100/32 dev wan0");
    daemon.wait_for_entry("address", "added", "192.0.2.100/32");
    let between = jiff::Timestamp::now();
    node.ip("link set wan1 mtu 1400");
    daemon.wait_for_entry("link", "changed", "mtu 1400");

    assert_eq!(values(&daemon, "--since 1h"), ["192.0.2.100/32", "mtu 1400"]);
    assert_eq!(values(&daemon, &format!("--since {between}")), ["mtu 1400"]);
    assert_eq!(values(&daemon, "--device wan0"), ["192.0.2.100/32"]);
    assert_eq!(values(&daemon, "--device wan9"), [""; 0]);
    assert_eq!(daemon.cli("log --since soon").outcome().code, Some(2));
}

#[test]
fn follow_prints_the_past_and_then_each_change_once() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.ip("link set wan1 mtu 1400");
    daemon.wait_for_entry("link", "changed", "mtu 1400");

    let mut follower = daemon.cli("log --follow --json").start();
    for mtu in [1401, 1402, 1403] {
        node.ip(&format!("link set wan1 mtu {mtu}"));
        eventually("the entry", || follower.stdout().contains(&format!("mtu {mtu}")));
    }
    assert_eq!(follower.end(Signal::TERM).json_lines(), daemon.log());
}

#[test]
fn a_follower_that_stops_reading_holds_nothing_up() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    node.ip("link set wan1 mtu 1400");
    let follower = daemon.cli("log --follow").start();
    eventually("the follower", || follower.stdout().contains("mtu 1400"));
    follower.pause();

    let flood = netdrift_tests::local_routes(3000, "wan0");
    assert_eq!(daemon.entries_from(|| drop(node.batch(flood))).len(), 3000);
    daemon.stop();
}

#[test]
fn the_history_survives_a_restart_and_marks_the_gap() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    node.ip("link set wan1 mtu 1400");
    daemon.wait_for_entry("link", "changed", "mtu 1400");
    let before = daemon.log();
    assert!(before.iter().all(|entry| entry["object"] != "gap"));

    daemon.restart();
    node.ip("link set wan1 mtu 1300");
    daemon.wait_for_entry("link", "changed", "mtu 1300");
    let after = daemon.log();
    assert_eq!(after[..before.len()], before);
    let objects: Vec<_> = after[before.len()..].iter().map(|e| &e["object"]).collect();
    assert_eq!(objects, ["gap", "link"]);
}

#[test]
fn any_user_may_see_the_status_but_not_the_history() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let as_nobody = |command| {
        let mut netdrift = Privilege::Nobody(&[]).netdrift(&node);
        netdrift.args([command, "--socket"]).arg(daemon.socket()).outcome()
    };
    assert_eq!(as_nobody("status").code, Some(0));
    let refusal = as_nobody("log");
    assert!(refusal.code == Some(2) && refusal.stderr.contains("root"), "{refusal:?}");
}
