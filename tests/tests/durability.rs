//! The state folder under kills, a full disk and damage.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use netdrift_tests::{Daemon, Node, Run, Signal, eventually, length, seeded, text};

fn baseline(daemon: &Daemon) -> String {
    text(&daemon.status()["baseline"]["fingerprint"]).to_owned()
}

#[test]
fn many_kills_lose_no_acknowledged_accept() {
    let mut random = seeded();
    let node = Node::with_uplinks();
    let launch = Daemon::on(&node).events("netlink");
    let mut daemon = launch.config("[debounce]\nquiet = \"1ms\"").start();
    daemon.accept();
    let mut accepted = baseline(&daemon);
    let mut history = Vec::new();
    let mut acknowledged = 0;

    let kills = length(50, 200);
    for round in 0..kills {
        let mtu = 2000 + round;
        node.ip(&format!("link set wan1 mtu {mtu}"));
        eventually("the change", || daemon.view().link("wan1")["mtu"] == mtu);
        let offered = daemon.fingerprint();

        // The kill lands before, in or after the write, and every fourth straight after the answer.
        let mut accept = daemon.cli("accept").start();
        match round % 4 {
            0 => assert_eq!(accept.wait().code, Some(0)),
            _ => sleep(Duration::from_micros(random.u64(..20_000))),
        }
        daemon.process.end(Signal::KILL);
        if accept.wait().code == Some(0) {
            acknowledged += 1;
            accepted.clone_from(&offered);
        }
        if random.u8(..4) == 0 {
            daemon.respawn();
            sleep(Duration::from_micros(random.u64(..20_000)));
            daemon.process.end(Signal::KILL);
        }

        daemon.restart();
        let stored = baseline(&daemon);
        assert!(stored == accepted || stored == offered, "round {round}");
        accepted = stored;
        let entries = daemon.log();
        assert!(entries.starts_with(&history), "round {round}");
        history = entries;
    }
    println!("{acknowledged} of {kills} were acknowledged");
    assert!(history.len() >= kills);
    let files = fs::read_dir(daemon.state_dir()).unwrap().count();
    assert!(files < 10, "kills leave files behind");
}

#[test]
fn with_a_full_disk_it_keeps_serving_and_says_so() {
    let node = Node::with_uplinks();
    node.sh("mkdir /run/disk; mount -t tmpfs -o size=1m tmpfs /run/disk");
    let mut daemon = Daemon::on(&node).state_dir("/run/disk/state").start();
    daemon.accept();
    let first = baseline(&daemon);
    let filler = node.inside("/run/disk/filler");
    fs::write(&filler, vec![0; 2 << 20]).unwrap_err();

    // This makes more history than fits in the rest of the file's last page.
    node.batch(netdrift_tests::lines(0..50, |n| format!("addr add 203.0.113.{n}/32 dev wan1")));
    daemon.wait_for_metric("netdrift_findings", 50);
    daemon.wait_for_metric(r#"netdrift_store_success{file="history"}"#, 0);
    let refusal = daemon.cli("accept").outcome();
    assert!(refusal.code == Some(2) && refusal.stderr.contains("No space"), "{refusal:?}");
    daemon.wait_for_line(&["No space"]);
    assert_eq!(baseline(&daemon), first);

    daemon.restart();
    assert_eq!(daemon.drift().len(), 50);

    fs::remove_file(filler).unwrap();
    node.ip("link set wan1 mtu 1400");
    daemon.wait_for_entry("link", "changed", "mtu 1400");
    daemon.accept();
    daemon.wait_for_metric("netdrift_store_success", 3);
}

#[test]
fn what_a_full_disk_keeps_out_of_the_history_is_a_gap_until_it_is_written() {
    let node = Node::with_uplinks();
    node.sh("mkdir /run/disk; mount -t tmpfs -o size=1m tmpfs /run/disk");
    let mut daemon = Daemon::on(&node).state_dir("/run/disk/state").start();
    let mut follower = daemon.cli("log --follow --json").start();
    let filler = node.inside("/run/disk/filler");
    let fill_and_change = |verb: &str| {
        fs::write(&filler, vec![0; 2 << 20]).unwrap_err();
        node.batch(netdrift_tests::lines(0..50, |n| format!("addr {verb} 10.0.0.{n}/32 dev wan1")));
    };
    let last = |daemon: &Daemon| {
        let log = daemon.cli("log --json --since 1m --state-dir /run/disk/state").succeed();
        log.json_lines().pop().unwrap_or_default()
    };

    fill_and_change("add");
    eventually("the follower's gap", || follower.stdout().contains("No space"));
    let gap = last(&daemon);
    assert!(gap["object"] == "gap" && text(&gap["value"]).contains("No space"), "{gap}");
    fs::remove_file(&filler).unwrap();
    eventually("the entries", || follower.stdout().matches(r#""object":"address""#).count() == 50);
    follower.end(Signal::TERM);
    let mut resume = daemon.cli(&format!("log --json --after-cursor {}", text(&gap["cursor"])));
    let (resumed, whole) = (resume.succeed().json_lines(), daemon.log());
    assert!(!resumed.is_empty() && whole.ends_with(&resumed));
    assert!(whole.iter().all(|entry| entry["object"] != "gap"), "{whole:?}");

    fill_and_change("del");
    daemon.stop();
    assert_eq!(last(&daemon)["value"], "later entries could not be written");
    fs::remove_file(&filler).unwrap();
    daemon.restart();
    eventually("the gap", || daemon.cli("log").succeed().stdout.contains("entries were lost"));
    eventually("the end of the log", || last(&daemon)["object"] != "gap");
}

#[test]
fn an_unreadable_baseline_is_kept_and_reported() {
    let node = Node::with_uplinks();
    let config = "[baseline]\nsettle = \"0s\"\naccept_after = \"1s\"";
    let mut daemon = Daemon::on(&node).events("netlink").config(config).start();
    daemon.stop();
    let file = daemon.state_dir().join("baseline.json");
    let good = fs::read_to_string(&file).unwrap();
    let mut newer: netdrift_tests::Value = good.parse().unwrap();
    newer["format"] = (newer["format"].as_u64().unwrap() + 1).into();

    for damaged in [&good[..good.len() / 2], "", "\0\0\0\0", &newer.to_string()] {
        fs::write(&file, damaged).unwrap();
        daemon.restart();
        daemon.wait_for_finding("baseline_unreadable", "");
        assert_eq!(daemon.metric(r#"netdrift_check_success{source="baseline"}"#), 0.0);
        daemon.entries_from(|| ());
        daemon.stop();
        assert_eq!(fs::read_to_string(&file).unwrap(), damaged);
    }

    daemon.restart();
    daemon.accept();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn damaged_history_and_findings_cost_only_what_was_damaged() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    node.ip("link set wan1 mtu 1400");
    let kept = daemon.wait_for_entry("link", "changed", "mtu 1400");
    daemon.stop();
    for segment in fs::read_dir(daemon.state_dir().join("history")).unwrap() {
        let path = segment.unwrap().path();
        let torn = [fs::read(&path).unwrap(), b"\xff\0\n{\"time\":\"20".to_vec()].concat();
        fs::write(path, torn).unwrap();
    }
    fs::write(daemon.state_dir().join("findings.json"), "{\"form").unwrap();

    daemon.restart();
    assert_eq!(daemon.drift(), ["link_changed wan1 mtu"]);
    node.ip("link set wan1 mtu 1300");
    daemon.wait_for_entry("link", "changed", "mtu 1300");
    let entries = daemon.log();
    assert!(entries.contains(&kept));
    assert!(entries.iter().any(|entry| entry["object"] == "gap"));
}
