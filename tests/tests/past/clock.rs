//! The past under a clock that is set. libfaketime sets it for the daemon alone.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use netdrift_tests::{Daemon, Node, Run, paths};

use super::{cli, set_mtu};

const LIBRARY: &str = "usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1";

#[test]
fn a_clock_that_was_wrong_for_a_while_changes_no_answer_and_leaves_a_gap() {
    let node = Node::with_uplinks();
    let set_clock = |days: i32| {
        fs::rename(node.write("draft", format!("{days:+}d")), node.path("clock")).unwrap();
    };
    set_clock(0);
    let mut daemon = Daemon::on(&node)
        .env("LD_PRELOAD", paths::debian().join(LIBRARY))
        .env("FAKETIME_TIMESTAMP_FILE", node.path("clock"))
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .start();
    let mut known = vec![(set_mtu(&daemon, 1400), node.snapshot())];

    daemon.stop();
    set_clock(-400);
    daemon.restart();
    set_mtu(&daemon, 1390);
    set_clock(0);
    // No event tells the daemon of this step.
    let corrected = Timestamp::now();
    assert_eq!(
        cli(&daemon, &format!("snapshot --json --at {corrected}")).succeed().json(),
        node.snapshot()
    );
    known.push((set_mtu(&daemon, 1380), node.snapshot()));
    set_clock(400);
    set_mtu(&daemon, 1370);
    set_clock(0);
    known.push((set_mtu(&daemon, 1360), node.snapshot()));

    for _ in 0..2 {
        for (time, snapshot) in &known {
            let found = cli(&daemon, &format!("snapshot --json --at {time}")).succeed().json();
            assert_eq!(found, *snapshot);
        }
        let diff = cli(&daemon, &format!("diff {} {}", known[0].0, known[1].0)).outcome().stdout;
        assert!(diff.contains("1400") && diff.contains("1380"), "{diff}");
        let skipped = corrected - SignedDuration::from_hours(24 * 200);
        let refusal = cli(&daemon, &format!("snapshot --at {skipped}")).outcome();
        assert!(refusal.code == Some(2) && refusal.stderr.contains("not known"), "{refusal:?}");
        // Each of these stretches lacks a change that has another time.
        for ends in known.windows(2) {
            let mut log = cli(&daemon, &format!("log --since {} --until {}", ends[0].0, ends[1].0));
            let log = log.succeed().stdout;
            assert!(log.contains("the clock was set"), "{log}");
        }
        daemon.process.end(netdrift_tests::Signal::TERM);
    }
}
