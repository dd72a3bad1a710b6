//! Today's daemon carries on from the state folder of each release.

use netdrift_tests::{Daemon, Node, Run, Value, eventually, golden, json, text};

use super::compare::assert_values_kept;
use super::release::Release;
use super::scenario::{self, SAVED_FOLDER, STATE_FOLDER, Scenario, action_inputs, tells_of};
use super::transcript::{self, Printed};

const GAP: &str = "netdrift was not running";
/// The digest covers every section, so it changes when a release adds one. `found_with` groups the
/// findings of one change; it is not in the manual, and a release may have set it at a restart.
/// `undo` leaves each object whose attributes the release did not store.
const UNSTABLE_FIELDS: [&str; 3] = ["digest", "found_with", "undo"];

fn all_scenarios() -> impl Iterator<Item = Scenario> {
    Release::all().into_iter().flat_map(|release| release.scenarios())
}

/// What the release printed for one of the commands in `json.txt`.
fn released(scenario: &Scenario, command: &str) -> Vec<Value> {
    let transcript = Printed::parse_all(&scenario.read("json.txt"));
    transcript.iter().find(|printed| printed.command == command).expect(command).values()
}

fn released_status(scenario: &Scenario) -> Value {
    released(scenario, "netdrift status --json").remove(0)
}

/// A command's JSON without the fields that may differ after an upgrade.
fn lasting_values(printed: &Printed) -> Vec<Value> {
    let mut values = printed.values();
    for value in &mut values {
        remove_everywhere(value, &UNSTABLE_FIELDS);
        // Wording is no promise, and `text.txt` pins that of today.
        remove_everywhere(value, &["message"]);
        // These fields of `status` describe the running process.
        for key in ["last_read", "events", "checks"] {
            value.as_object_mut().unwrap().remove(key);
        }
    }
    values
}

fn remove_everywhere(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Object(object) => {
            object.retain(|key, _| !keys.contains(&key.as_str()));
            object.values_mut().for_each(|inner| remove_everywhere(inner, keys));
        }
        Value::Array(list) => list.iter_mut().for_each(|inner| remove_everywhere(inner, keys)),
        _ => {}
    }
}

/// The daemon prints the release's JSON, and has recorded nothing but a gap for each of its starts.
#[track_caller]
fn assert_json_kept(scenario: &Scenario, daemon: &Daemon, starts: usize) {
    let entries = released(scenario, "netdrift log --json").len();
    eventually("the gap", || daemon.log().len() >= entries + starts);
    for old in Printed::parse_all(&scenario.read("json.txt")) {
        let new = Printed::run(daemon.node(), &old.command);
        assert_eq!(new.code, old.code, "{new}");
        let (old_values, new_values) = (lasting_values(&old), lasting_values(&new));
        let (kept, added) = new_values.split_at(old_values.len().min(new_values.len()));
        assert_values_kept(&old.command, &json!(old_values), &json!(kept));

        let gaps = if old.command.starts_with("netdrift log") { starts } else { 0 };
        let added: Vec<_> = added.iter().map(|e| (text(&e["object"]), text(&e["value"]))).collect();
        assert_eq!(added, vec![("gap", GAP); gaps], "new in `{}`", old.command);
    }
    let mut snapshot = scenario.read("saved/after.json").parse().unwrap();
    remove_everywhere(&mut snapshot, &UNSTABLE_FIELDS);
    let today = daemon.node().netdrift("snapshot --json").succeed().json();
    assert_values_kept("snapshot", &snapshot, &today);

    assert_eq!(daemon.status()["checks"]["baseline"]["success"], true);
    assert_eq!(daemon.fingerprint_changes(), 0.0);
    assert_eq!(daemon.metric("netdrift_changes_total"), 0.0);
}

#[test]
fn an_upgrade_keeps_the_baseline_the_findings_the_history_and_the_snapshots() {
    for scenario in all_scenarios() {
        let mut daemon = scenario.upgraded();
        assert_json_kept(&scenario, &daemon, 1);

        // This start reads whatever the first one migrated or wrote anew.
        daemon.restart();
        assert_json_kept(&scenario, &daemon, 2);

        // The first change also shows that no entry was still on its way.
        assert_eq!(daemon.entries_from(|| {}), [] as [Value; 0]);
        daemon.wait_for_fingerprint(text(&released_status(&scenario)["fingerprint"]));
    }
}

#[test]
fn the_commands_print_the_same_text() {
    let with_text: Vec<_> =
        all_scenarios().filter(|s| s.folder.join("text.txt").exists()).collect();
    assert!(!with_text.is_empty());
    for scenario in with_text {
        let daemon = scenario.upgraded();
        let old = Printed::parse_all(&scenario.read("text.txt"));
        let new: Vec<_> = old.iter().map(|old| Printed::run(daemon.node(), &old.command)).collect();
        let file = scenario.folder.join("text.txt");
        golden::assert_matches(file.to_str().unwrap(), &transcript::to_text(&new));
    }
}

#[test]
fn undoing_the_drift_of_a_release_closes_every_finding() {
    for release in Release::all() {
        let scenario = release.scenario("drifted");
        let daemon = scenario.upgraded();
        daemon.node().sh(&scenario.read("undo.sh"));
        daemon.wait_for_drift(&[]);
        let baseline = &released_status(&scenario)["baseline"];
        assert_values_kept("baseline", baseline, &daemon.status()["baseline"]);
    }
}

#[test]
fn an_upgrade_runs_no_action() {
    for release in Release::all() {
        let scenario = release.scenario("drifted");
        let daemon = scenario.upgraded();
        daemon.node().ip("addr add 192.0.2.30/24 dev wan0");
        let first = eventually("an action", || action_inputs(daemon.node()).into_iter().next());
        assert!(tells_of(&first, "192.0.2.30/24"), "{first:#}");
        assert_eq!(first["changes"].as_array().unwrap().len(), 1, "{first:#}");
        assert_eq!(first["previous_fingerprint"], released_status(&scenario)["fingerprint"]);
    }
}

#[test]
fn a_saved_snapshot_still_works_in_diff() {
    for release in Release::all() {
        let daemon = release.scenario("drifted").upgraded();
        let changes = |a: &str, b: &str| {
            let diff = daemon.node().netdrift(&format!("diff --json {a} {b}")).outcome().json();
            let line = |c: &Value| ["object", "action", "subject"].map(|k| text(&c[k])).join(" ");
            diff["changes"].as_array().unwrap().iter().map(line).collect::<Vec<_>>()
        };
        let [before, after] = ["before", "after"].map(|name| format!("{SAVED_FOLDER}/{name}.json"));
        assert_eq!(changes(&after, "now"), [""; 0]);
        let between_files = changes(&before, &after);
        assert_eq!(changes(&before, "now"), between_files);
        for change in [
            "link added docker0",
            "link changed wan1 mtu",
            "address removed wan1 203.0.113.10/24",
            "route added 10.3.0.0/16 via 192.0.2.1 dev wan0",
            "rule added pref 100 from 172.21.0.0/16 lookup 100",
            "cni removed portmap",
        ] {
            assert!(between_files.contains(&change.to_owned()), "{change}: {between_files:#?}");
        }
    }
}

#[test]
fn wait_knows_the_host_networks_that_a_release_stored_for_nomad() {
    let states = all_scenarios().map(|scenario| scenario.folder.join("state"));
    let with_networks: Vec<_> = states.filter(|state| state.join("nomad.json").exists()).collect();
    assert!(!with_networks.is_empty());
    for state in with_networks {
        let node = Node::empty();
        scenario::copy_folder(&state, &node.inside(STATE_FOLDER));
        let wait = || {
            let arguments = format!("wait --nomad --timeout 0 --state-dir {STATE_FOLDER} --config");
            node.netdrift(&arguments).arg(node.write("empty.toml", "")).outcome()
        };
        let outcome = wait();
        assert_eq!(outcome.code, Some(1), "{outcome:?}");
        for name in ["docker0", "storage", "default"] {
            assert!(outcome.stderr.contains(&format!("host network {name} ")), "{outcome:?}");
        }

        node.batch(
            "link add docker0 up type bridge
             addr add 172.17.0.1/16 dev docker0
             link add wan0 up type bridge
             addr add 192.0.2.10/24 dev wan0
             addr add 10.7.0.10/24 dev lo",
        );
        let outcome = wait();
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
    }
}
