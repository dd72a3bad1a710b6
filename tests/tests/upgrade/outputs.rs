//! Every metric, label, HTTP route and JSON field of the release is still there.

use std::collections::BTreeSet;

use netdrift_tests::{Daemon, Metrics, Run, Sample, Value, eventually, json, text};

use super::builds::{Build, upgrade};
use super::compare::{assert_fields_kept, assert_none_lost, assert_values_kept};
use super::release;
use super::scenario::{self, tells_of};

/// Gauges whose value depends on the clock or on the process.
const VARYING: [&str; 3] = [
    "process_",
    "netdrift_last_read_timestamp_seconds",
    "netdrift_address_expiry_timestamp_seconds",
];

/// Each metric's type, each series, and the value of each gauge that a restart leaves alone.
fn series(metrics: &Metrics) -> BTreeSet<String> {
    let types = metrics.text.lines().filter(|line| line.starts_with("# TYPE "));
    let types: BTreeSet<_> = types.map(str::to_owned).collect();
    let line = |Sample { name, labels, value }: &Sample| {
        let is_gauge = types.contains(&format!("# TYPE {name} gauge"));
        if name == "netdrift_build_info" {
            format!("{name} {:?}", labels.keys())
        } else if is_gauge && !VARYING.iter().any(|start| name.starts_with(start)) {
            format!("{name} {labels:?} = {value}")
        } else {
            format!("{name} {labels:?}")
        }
    };
    metrics.samples.iter().map(line).chain(types.clone()).collect()
}

#[test]
fn every_metric_keeps_its_type_its_series_and_their_labels() {
    let mut daemon = scenario::drifted_release();
    let old = daemon.metrics();
    let manual = release::read("docs/metrics.md");
    let rows = manual.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let documented = rows.filter(|name| name.starts_with("netdrift_")).map(str::to_owned).collect();
    let scraped = old.samples.iter().map(|sample| sample.name.clone()).collect();
    assert_none_lost("metrics that the scenario must bring out", &documented, &scraped);

    upgrade(&mut daemon);
    assert_none_lost("series", &series(&old), &series(&daemon.metrics()));
}

#[test]
fn every_http_route_answers_with_the_same_status_and_type() {
    let node = Build::Release.node();
    let mut daemon = Daemon::on(&node).start();
    // The release names its routes when it is asked for another.
    let hint = daemon.get("/no-such-page").body;
    let routes: Vec<_> = hint.split([' ', ',', '\n']).filter(|w| w.starts_with('/')).collect();
    assert!(routes.contains(&"/metrics"), "{hint}");
    let answers = |daemon: &Daemon| {
        let answer = |route: &&str| {
            let response = daemon.get(route);
            let head = response.head.to_lowercase();
            let content_type = head.lines().find(|line| line.starts_with("content-type:"));
            format!("{route} {} {content_type:?}", response.status)
        };
        routes.iter().map(answer).collect()
    };
    let old = answers(&daemon);

    upgrade(&mut daemon);
    assert_none_lost("HTTP answers", &old, &answers(&daemon));
}

/// The JSON of a command that reads the config, and needs no daemon.
fn standalone(daemon: &Daemon, command: &str) -> Value {
    let mut command = daemon.node().netdrift(&format!("{command} --json --config"));
    command.arg(daemon.config_file()).outcome().json()
}

/// Each check as `name result`.
fn verdicts(doctor: &Value) -> BTreeSet<String> {
    let checks = doctor["checks"].as_array().unwrap().iter();
    checks.map(|check| format!("{} {}", text(&check["name"]), text(&check["result"]))).collect()
}

#[test]
fn every_json_field_of_the_commands_that_report_is_still_there() {
    let mut daemon = scenario::drifted_release();
    let (status, log) = (daemon.status(), json!(daemon.log()));
    let [snapshot, doctor] = ["snapshot", "doctor"].map(|command| standalone(&daemon, command));

    upgrade(&mut daemon);
    assert_fields_kept("fields of status", &status, &daemon.status());
    assert_fields_kept("fields of log", &log, &json!(daemon.log()));
    assert_values_kept("snapshot", &snapshot, &standalone(&daemon, "snapshot"));
    let new_doctor = standalone(&daemon, "doctor");
    assert_fields_kept("fields of doctor", &doctor, &new_doctor);
    assert_none_lost("checks of doctor", &verdicts(&doctor), &verdicts(&new_doctor));
}

/// What is printed for one change and its `accept`, none of it read from an earlier build's files.
fn json_of_a_change(daemon: &Daemon, mtu: u32) -> Value {
    let value = format!("mtu {mtu}");
    daemon.node().ip(&format!("link set app0 {value}"));
    let entry = daemon.wait_for_entry("link", "changed", &value);
    let finding = daemon.wait_for_finding("link_changed", "app0 mtu");
    let action = eventually("the action", || {
        scenario::action_inputs(daemon.node()).into_iter().find(|input| tells_of(input, &value))
    });
    let accept = daemon.cli("accept --json").succeed().json();
    let accepted = format!("accepted {}", text(&accept["fingerprint"]));
    let accept_entry = daemon.wait_for_entry("baseline", "changed", &accepted);
    json!({
        "entry": entry, "finding": finding, "action": action,
        "accept": accept, "accept_entry": accept_entry,
    })
}

#[test]
fn every_json_field_of_a_new_change_its_action_and_its_accept_is_still_there() {
    let mut daemon = scenario::drifted_release();
    daemon.accept();
    let old = json_of_a_change(&daemon, 1350);

    upgrade(&mut daemon);
    assert_fields_kept("fields", &old, &json_of_a_change(&daemon, 1450));
}
