//! Every metric, label, HTTP route and JSON field of each release is still there.

use std::collections::BTreeSet;
use std::path::Path;

use netdrift_tests::{Daemon, Metrics, Node, Run, Sample, Value, eventually, text};

use super::compare::{assert_none_lost, fields};
use super::release::{Release, manual};
use super::scenario::{action_inputs, tells_of, wait_for_absent_nomad};
use super::transcript::Printed;

const SERIES: &str = "series.txt";
const HTTP_ROUTES: &str = "http-routes.txt";
const JSON_FIELDS: &str = "json-fields.txt";
const DOCTOR_CHECKS: &str = "doctor-checks.txt";

/// Gauges whose value depends on the clock, the process or the kernel.
const VARYING_GAUGES: [&str; 4] = [
    "process_",
    "netdrift_last_read_timestamp_seconds",
    "netdrift_address_expiry_timestamp_seconds",
    "netdrift_ebpf_attached",
];

/// Metrics of which only the labels' names are compared. An upgrade changes the version, and a
/// restart groups the open findings into other changes.
const VARYING_LABELS: [&str; 3] =
    ["netdrift_build_info", "netdrift_change_findings", "netdrift_finding_timestamp_seconds"];

pub fn record_series(release: &Release, source: &Path, daemon: &Daemon) {
    let (metrics, manual) = (daemon.metrics(), manual(source));
    let rows =
        manual["metrics.md"].lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let documented = rows.filter(|name| name.starts_with("netdrift_")).map(str::to_owned).collect();
    let scraped = metrics.samples.iter().map(|sample| sample.name.clone()).collect();
    assert_none_lost("metrics that the scenario must bring out", &documented, &scraped);
    release.write_list(SERIES, &series(&metrics));
}

pub fn record_routes_and_fields(release: &Release, daemon: &Daemon) {
    wait_for_absent_nomad(daemon);
    // A daemon names its routes when it is asked for another.
    let hint = daemon.get("/no-such-page").body;
    let routes: Vec<_> = hint.split([' ', ',', '\n']).filter(|w| w.starts_with('/')).collect();
    assert!(routes.contains(&"/metrics"), "{hint}");
    release.write_list(HTTP_ROUTES, &routes.iter().map(|r| http_answer(daemon, r)).collect());
    release.write_list(DOCTOR_CHECKS, &doctor_checks(daemon));

    // A field's own line is implied by the line with its type, so only a null needs it.
    let all = json_fields(daemon);
    let typed: BTreeSet<_> = all.iter().filter_map(|line| Some(line.split_once(": ")?.0)).collect();
    let needed = all.iter().filter(|line| !typed.contains(line.as_str()));
    release.write_list(JSON_FIELDS, &needed.cloned().collect());
}

/// Each metric's type, each series, and the value of each gauge that a restart leaves alone.
fn series(metrics: &Metrics) -> BTreeSet<String> {
    let types = metrics.text.lines().filter(|line| line.starts_with("# TYPE "));
    let types: BTreeSet<_> = types.map(str::to_owned).collect();
    let line = |Sample { name, labels, value }: &Sample| {
        let is_gauge = types.contains(&format!("# TYPE {name} gauge"));
        if VARYING_LABELS.contains(&name.as_str()) {
            format!("{name} {:?}", labels.keys())
        } else if is_gauge && !VARYING_GAUGES.iter().any(|start| name.starts_with(start)) {
            format!("{name} {labels:?} = {value}")
        } else {
            format!("{name} {labels:?}")
        }
    };
    metrics.samples.iter().map(line).chain(types.clone()).collect()
}

/// A route with the status and the content type of its answer.
fn http_answer(daemon: &Daemon, route: &str) -> String {
    let response = daemon.get(route);
    let head = response.head.to_lowercase();
    let content_type = head.lines().find(|line| line.starts_with("content-type:"));
    format!("{route} {} {}", response.status, content_type.unwrap_or_default())
}

/// Each check of `doctor` as `name result`. Of those that look at the machine, it is only the name.
fn doctor_checks(daemon: &Daemon) -> BTreeSet<String> {
    const OF_THE_MACHINE: [&str; 2] = ["ebpf", "br_netfilter"];
    let doctor = daemon.node().netdrift("doctor --json").outcome().json();
    let line = |check: &Value| match text(&check["name"]) {
        name if OF_THE_MACHINE.iter().any(|start| name.starts_with(start)) => name.to_owned(),
        name => format!("{name} {}", text(&check["result"])),
    };
    doctor["checks"].as_array().unwrap().iter().map(line).collect()
}

/// The fields of each command's JSON, and of what a new change and its accept print. It changes
/// the node and the baseline.
fn json_fields(daemon: &Daemon) -> BTreeSet<String> {
    let mut printed = Vec::new();
    for command in ["status", "log", "snapshot", "doctor", "diff"] {
        let run = |flag| Printed::run(daemon.node(), &format!("netdrift {command} {flag}"));
        // An early release has no `diff`.
        if run("--help").code == 0 {
            printed.extend(run("--json").values().into_iter().map(|value| (command, value)));
        }
    }
    printed.extend(json_of_a_change(daemon));
    let lines = printed.iter().flat_map(|(origin, value)| {
        fields(value).into_iter().map(move |field| format!("{origin}{field}"))
    });
    // The names of facts are data, which the scenarios compare.
    lines.filter(|line| !line.contains(".facts.")).collect()
}

/// What is printed for one change and its `accept`, none of it read from an earlier release's files.
fn json_of_a_change(daemon: &Daemon) -> [(&'static str, Value); 5] {
    const VALUE: &str = "mtu 1350";
    daemon.accept();
    daemon.node().ip(&format!("link set app0 {VALUE}"));
    let entry = daemon.wait_for_entry("link", "changed", VALUE);
    let finding = daemon.wait_for_finding("link_changed", "app0 mtu");
    let action = eventually("the action", || {
        action_inputs(daemon.node()).into_iter().find(|input| tells_of(input, VALUE))
    });
    let accept = daemon.cli("accept --json").succeed().json();
    let accepted = format!("accepted {}", text(&accept["fingerprint"]));
    let accept_entry = daemon.wait_for_entry("baseline", "changed", &accepted);
    [
        ("new_entry", entry),
        ("new_finding", finding),
        ("action_input", action),
        ("accept", accept),
        ("accept_entry", accept_entry),
    ]
}

#[test]
fn every_metric_keeps_its_type_its_series_and_their_labels() {
    for release in Release::all() {
        let daemon = release.scenario("drifted").upgraded();
        // The fingerprint of the whole shape changes when a release adds a part.
        let lasting = |line: String| match line.split_once(r#""shape": "#) {
            Some((start, rest)) => format!("{start}shape,{}", rest.split_once(',').unwrap().1),
            // A metric may gain a label, since Prometheus treats an empty one as absent.
            None => line.replace(r#" "affects","#, ""),
        };
        let [old, new] = [release.list(SERIES), series(&daemon.metrics())]
            .map(|lines| lines.into_iter().map(lasting).collect());
        assert_none_lost("series", &old, &new);
    }
}

#[test]
fn every_http_route_answers_with_the_same_status_and_type() {
    let daemon = Daemon::on(&Node::empty()).start();
    for answer in Release::all().iter().flat_map(|release| release.list(HTTP_ROUTES)) {
        assert_eq!(http_answer(&daemon, answer.split(' ').next().unwrap()), answer);
    }
}

#[test]
fn every_json_field_and_every_check_of_doctor_is_still_there() {
    for release in Release::all() {
        let daemon = release.scenario("drifted").upgraded();
        assert_none_lost("checks of doctor", &release.list(DOCTOR_CHECKS), &doctor_checks(&daemon));
        assert_none_lost("JSON fields", &release.list(JSON_FIELDS), &json_fields(&daemon));
    }
}
