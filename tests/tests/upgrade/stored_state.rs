//! The present build carries on from the release's state folder.

use netdrift_tests::{Daemon, Run, Value, eventually, json, text};

use super::builds::upgrade;
use super::compare::assert_values_kept;
use super::scenario::{self, LAST_CHANGE, tells_of};

const GAP: &str = "netdrift was not running";
const DEVICES: [&str; 4] = ["wan0", "wan1", "app0", "docker0"];

/// What a daemon reports of its stored state.
struct Report {
    status: Value,
    log: Vec<Value>,
    device_logs: [Vec<Value>; DEVICES.len()],
}

impl Report {
    fn of(daemon: &Daemon) -> Self {
        let mut status = daemon.status();
        // These describe the running process.
        for key in ["last_read", "events", "checks"] {
            status.as_object_mut().unwrap().remove(key);
        }
        let log_of = |device| daemon.cli(&format!("log --json --device {device}")).succeed();
        let device_logs = DEVICES.map(|device| log_of(device).json_lines());
        Self { status, log: daemon.log(), device_logs }
    }

    /// The daemon reports the same, and has recorded nothing but a gap for each of its starts.
    #[track_caller]
    fn assert_kept(&self, daemon: &Daemon, starts: usize) {
        eventually("the gap", || daemon.log().len() >= self.log.len() + starts);
        let new = Self::of(daemon);
        assert_values_kept("status", &self.status, &new.status);
        assert_only_gaps_added("log", &self.log, &new.log, starts);
        for ((device, old), new) in DEVICES.iter().zip(&self.device_logs).zip(&new.device_logs) {
            assert_only_gaps_added(&format!("log of {device}"), old, new, starts);
        }
        assert_eq!(daemon.status()["checks"]["baseline"]["success"], true);
        assert_eq!(daemon.fingerprint_changes(), 0.0);
        assert_eq!(daemon.metric("netdrift_changes_total"), 0.0);
    }
}

#[track_caller]
fn assert_only_gaps_added(what: &str, old: &[Value], new: &[Value], gaps: usize) {
    let (kept, added) = new.split_at(old.len().min(new.len()));
    assert_values_kept(what, &json!(old), &json!(kept));
    let added: Vec<_> = added.iter().map(|e| (text(&e["object"]), text(&e["value"]))).collect();
    assert_eq!(added, vec![("gap", GAP); gaps], "new in the {what}");
}

/// An equal report proves only as much as the release's had in it.
fn assert_rich(Report { status, log, device_logs }: &Report) {
    assert_eq!(status["baseline"]["state"], "accepted");
    assert!(status["last_change"].is_string(), "{status:#}");
    for object in ["link", "address", "route", "rule", "cni", "baseline"] {
        assert!(log.iter().any(|entry| entry["object"] == object), "no {object} in {log:#?}");
    }
    let [wan0, wan1, ..] = device_logs;
    let of_both = wan0.iter().filter(|entry| wan1.contains(entry));
    assert_eq!(of_both.count(), 2, "the replaced route and the multipath one");
}

#[test]
fn an_upgrade_keeps_the_baseline_the_findings_and_the_history() {
    let mut daemon = scenario::drifted_release();
    let released = Report::of(&daemon);
    assert_rich(&released);

    upgrade(&mut daemon);
    released.assert_kept(&daemon, 1);

    // This start reads whatever the first one migrated or wrote anew.
    daemon.restart();
    released.assert_kept(&daemon, 2);

    // The first change also shows that no entry was still on its way.
    let entries = daemon.entries_from(|| {});
    assert_eq!(entries, [] as [Value; 0]);
    daemon.wait_for_fingerprint(text(&released.status["fingerprint"]));

    scenario::undo_drift(daemon.node());
    daemon.wait_for_drift(&[]);
    assert_values_kept("baseline", &released.status["baseline"], &daemon.status()["baseline"]);
}

#[test]
fn an_upgrade_runs_no_action() {
    let mut daemon = scenario::drifted_release();
    let node = daemon.node().clone();
    let told_of =
        |value| scenario::action_inputs(&node).iter().position(|input| tells_of(input, value));
    let last = eventually("the release's last action", || told_of(LAST_CHANGE));
    let fingerprint = daemon.fingerprint();

    upgrade(&mut daemon);
    node.ip("addr add 192.0.2.30/24 dev wan0");
    let first = eventually("the first action", || told_of("192.0.2.30/24"));
    let input = &scenario::action_inputs(&node)[first];
    assert_eq!((first, input["changes"].as_array().unwrap().len()), (last + 1, 1), "{input:#}");
    assert_eq!(input["previous_fingerprint"], fingerprint);
}
