//! `snapshot --at` and `diff`.

use std::fs;

use jiff::Timestamp;
use netdrift_tests::{Daemon, Node, Privilege, Run, Value, eventually, json};

use super::{cli, set_mtu};

#[track_caller]
fn assert_unknown(daemon: &Daemon, when: impl std::fmt::Display, words: &str) {
    let outcome = cli(daemon, "snapshot").args(["--at", &when.to_string()]).outcome();
    assert!(
        outcome.code == Some(2) && outcome.stdout.is_empty() && outcome.stderr.contains(words),
        "{outcome:?}"
    );
}

#[test]
fn a_time_is_answered_for_exactly_or_not_at_all() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    let (first, began) = (node.snapshot(), Timestamp::now());
    // Let any late event of the node's set-up settle. It would otherwise merge with the next
    // change, and `began` would lie inside that change.
    daemon.cli("accept --dry-run").succeed();
    let changed = set_mtu(&daemon, 1400);
    let second = node.snapshot();
    daemon.stop();
    let down = Timestamp::now();
    let check = |daemon: &Daemon| {
        for (time, printed) in [(began, &first), (changed, &second)] {
            assert_eq!(
                cli(daemon, &format!("snapshot --json --at {time}")).succeed().json(),
                *printed
            );
        }
        assert_eq!(cli(daemon, "snapshot --json --at baseline").succeed().json(), first);
        assert_unknown(daemon, "yesterday 03:00", "the record starts at");
        assert_unknown(daemon, "2099-01-01", "is in the future");
    };
    check(&daemon);
    assert_unknown(&daemon, down, "the record ends at");
    daemon.restart();
    check(&daemon);
    assert_unknown(&daemon, down, "netdrift was not running in between");

    let mut stranger = Privilege::Nobody(&[]).netdrift(&node);
    let refused = stranger
        .args(["snapshot", "--at", &began.to_string(), "--socket"])
        .arg(daemon.socket())
        .outcome();
    assert!(refused.stderr.contains("permission denied"), "{refused:?}");
}

#[test]
fn the_middle_of_a_change_and_the_wait_for_a_polled_one_are_not_known() {
    let node = Node::with_uplinks();
    let plugins = node.write("cni/README", "").with_file_name("");
    let config = format!("[require]\ncni_paths = [{plugins:?}]\n[debounce]\nquiet = \"1s\"");
    let daemon = Daemon::on(&node).events("ebpf").config(&config).start();
    daemon.process.pause();
    node.ip("link set wan1 mtu 1400");
    let between = Timestamp::now();
    node.ip("link set wan0 mtu 1400");
    daemon.process.resume();
    assert_unknown(&daemon, between, "it changed in between");

    node.script("cni/portmap", "");
    let unnoticed = Timestamp::now();
    daemon.cli("accept --dry-run").succeed();
    assert_unknown(&daemon, unnoticed, "it changed in between");
}

#[test]
fn deleted_snapshots_are_an_error_and_the_record_goes_on() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let earlier = set_mtu(&daemon, 1400);
    cli(&daemon, &format!("snapshot --at {earlier}")).succeed();
    fs::remove_dir_all(daemon.state_dir().join("snapshots")).unwrap();
    eventually("the present to be on record again", || {
        cli(&daemon, &format!("snapshot --at {}", Timestamp::now())).outcome().code == Some(0)
    });
    assert_unknown(&daemon, earlier, "the record starts at");
}

fn changes(daemon: &Daemon, sides: &str) -> Value {
    let outcome = cli(daemon, &format!("diff --json {sides}")).outcome();
    let changes = outcome.json()["changes"].take();
    assert_eq!(outcome.code, Some((changes != json!([])).into()), "{outcome:?}");
    let brief = |one: &Value| {
        json!([one["object"], one["action"], one["subject"], one["old"], one["value"]])
    };
    changes.as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn diff_compares_the_baseline_the_present_a_time_and_a_file() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    assert_eq!(cli(&daemon, "diff").succeed().stdout, "No differences.\n");
    // PowerShell saves what `ssh` prints in this encoding.
    let utf16 = format!("\u{feff}{:#}\r\n", node.snapshot());
    let file = node
        .write("before.json", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    let file = file.display();
    let time = set_mtu(&daemon, 1400);
    node.batch("link add br0 type bridge\nroute replace default via 192.0.2.2");

    let mtu = json!(["link", "changed", "wan0 mtu", "1500", "1400"]);
    let ways = ["1", "2"].map(|host| format!("via 192.0.2.{host} dev wan0 src 192.0.2.10"));
    for is_down in [false, true] {
        let all = changes(&daemon, "");
        for expected in [
            json!(["link", "added", "br0", null, "bridge"]),
            mtu.clone(),
            json!(["route", "removed", "default via 192.0.2.1 dev wan0", "", null]),
            json!(["path", "changed", "internet ipv4", ways[0], ways[1]]),
        ] {
            assert!(
                all.as_array().unwrap().contains(&expected),
                "{is_down}: {expected} in {all:#}"
            );
        }
        assert!(!all.to_string().contains("sysctl"), "{all:#}");
        assert_eq!(changes(&daemon, &file.to_string()), all);
        assert_eq!(changes(&daemon, &format!("baseline {time}")), json!([mtu]));
        assert_eq!(changes(&daemon, &format!("{file} baseline")), json!([]));
        daemon.process.end(netdrift_tests::Signal::TERM);
    }
    for (side, words) in [
        ("yesterdy", "is not `baseline`"),
        ("2020-01-01 25:00", "`25:00` is not"),
        ("/dev/null", "is empty"),
        ("/etc/passwd", "is not from `netdrift snapshot --json`"),
    ] {
        let outcome = cli(&daemon, &format!("diff {side}")).outcome();
        assert!(outcome.code == Some(2) && outcome.stderr.contains(words), "{outcome:?}");
    }
}
