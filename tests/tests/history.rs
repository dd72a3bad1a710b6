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
fn the_series_that_alerts_use_keep_their_labels_through_a_reload_a_restart_and_a_kill() {
    let node = Node::with_uplinks();
    node.ip("route add 10.20.0.0/16 via 198.51.100.1");
    let config = "[expose]\nactors = 'full'\n[fleet]\ngroup = 'web'\n\
                  [[network]]\nname = 'storage'\ncidr = '198.51.100.0/24'";
    let mut daemon = Daemon::on(&node).events("ebpf").config(config).start();
    for (change, kind, subject) in [
        ("link set wan0 mtu 1400", "link_changed", "wan0 mtu"),
        ("addr add 203.0.113.1/32 dev wan0", "address_added", "203.0.113.1"),
        ("rule add pref 100 from 203.0.113.1 lookup 100", "rule_added", ""),
        ("route replace default via 192.0.2.2", "route_changed", ""),
        ("link set wan1 down", "network_not_ready", "storage"),
        ("route add unreachable 128.0.0.0/1", "path_lost", "internet"),
    ] {
        node.ip_as_login(Some(0), change);
        daemon.wait_for_finding(kind, subject);
    }
    node.sysctl_called("tuner", "ipv4/conf/wan0/rp_filter", "1");
    daemon.wait_for_finding("sysctl_changed", "rp_filter");
    let series = |daemon: &Daemon| {
        let mut samples = daemon.metrics().samples;
        samples.retain(|sample| sample.name.contains("finding") || sample.name.ends_with("_info"));
        samples
    };
    daemon.cli("accept --dry-run").outcome();
    let before = series(&daemon);
    assert!(daemon.metrics().select("netdrift_change_findings").len() >= 6);

    daemon.reload_and_wait(config);
    assert_eq!(series(&daemon), before);
    for signal in [Signal::TERM, Signal::KILL] {
        daemon.process.end(signal);
        daemon.restart();
        assert_eq!(series(&daemon), before);
    }
}

#[test]
fn what_is_still_settling_at_a_stop_keeps_its_actor_and_reaches_actions() {
    let node = Node::with_uplinks();
    let record = node.script("record", &format!("cat >> {}", node.path("inputs").display()));
    let config = format!(
        "[[action]]\ncommand = [{record:?}]\nmin_interval = '1h'\n[debounce]\nquiet = '1h'"
    );
    let mut daemon = Daemon::on(&node).events("ebpf").config(&config).start();
    node.ip_called("first").input("link set wan1 mtu 1400").succeed();
    node.sysctl_called("tuner", "ipv4/conf/wan0/rp_filter", "1");
    daemon.restart();
    // The signal is there as soon as the event, so the daemon may well see it first.
    daemon.process.pause();
    node.ip_called("second").input("route add unreachable 128.0.0.0/1").succeed();
    daemon.process.signal(Signal::INT);
    daemon.process.resume();
    assert_eq!(daemon.process.wait().code, Some(0));
    daemon.restart();

    for (kind, actor) in
        [("link_changed", "first"), ("sysctl_changed", "tuner"), ("path_lost", "second")]
    {
        assert_eq!(daemon.wait_for_finding(kind, "")["actor"]["comm"], actor);
    }
    let log = daemon.cli("log").succeed().stdout;
    assert!(!log.contains("unknown") && !log.contains("changed meanwhile"), "{log}");
    let inputs = std::fs::read_to_string(node.path("inputs")).unwrap();
    assert!(inputs.contains("mtu 1400") && inputs.contains("128.0.0.0/1"), "{inputs}");
}

#[test]
fn a_new_host_name_shows_in_the_status_and_in_later_entries_and_is_no_drift() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.set_host_name("renamed");
    daemon.cli("accept").succeed();
    assert_eq!(daemon.status()["snapshot"]["host"], "renamed");
    node.set_host_name("again");
    node.ip("link set wan0 mtu 1400");
    assert_eq!(daemon.wait_for_entry("link", "changed", "mtu 1400")["host"], "again");
    daemon.wait_for_drift(&["link_changed wan0 mtu"]);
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
