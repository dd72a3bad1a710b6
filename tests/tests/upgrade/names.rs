//! Routes, silences, dashboards and scripts refer to alerts, recording rules and findings by name.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use netdrift_tests::{Value, json, paths, text};

use super::compare::assert_none_lost;
use super::release::{Release, manual, read};
use super::scenario::{self, STATE_FOLDER};

const RULES: &str = "rules.txt";
const FINDING_KINDS: &str = "finding-kinds.txt";

pub fn record(release: &Release, source: &Path) {
    release.write_list(RULES, &rule_names(source));
    release.write_list(FINDING_KINDS, &documented_finding_kinds(source));
}

/// A line such as `alert: NetdriftDrift` for each rule of a checkout.
pub fn rule_names(checkout: &Path) -> BTreeSet<String> {
    let rules = read(checkout.join("dashboards/alerts.yml"));
    let lines = rules.lines().map(|line| line.trim_start_matches([' ', '-']));
    let names = lines.filter(|line| line.starts_with("alert: ") || line.starts_with("record: "));
    names.map(str::to_owned).collect()
}

/// The first column of each table in a checkout's manual whose heading is `Kind` or `Kinds`.
fn documented_finding_kinds(checkout: &Path) -> BTreeSet<String> {
    let mut kinds = BTreeSet::new();
    let manual = manual(checkout);
    // An early release has no page on Kubernetes.
    for page in
        ["findings.md", "nomad.md", "kubernetes.md"].iter().flat_map(|name| manual.get(*name))
    {
        let tables = page.split("\n\n").filter(|block| block.starts_with("| Kind"));
        let cells = tables.flat_map(str::lines).filter_map(|row| row.split('|').nth(1));
        let quoted = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        kinds.extend(quoted.filter(|word| word.contains('_')).map(str::to_owned));
    }
    kinds
}

#[test]
fn every_alert_and_recording_rule_keeps_its_name() {
    for release in Release::all() {
        assert_none_lost("rules", &release.list(RULES), &rule_names(paths::workspace()));
    }
}

#[test]
fn every_finding_kind_is_still_in_the_manual() {
    let today = documented_finding_kinds(paths::workspace());
    for release in Release::all() {
        assert_none_lost("finding kinds", &release.list(FINDING_KINDS), &today);
    }
}

/// No scenario has every kind open, so this gives copies of one stored finding each of the kinds.
/// It is one of Nomad's, which the daemon keeps as they are while the agent is away.
#[test]
fn a_stored_finding_of_every_kind_opens_and_keeps_its_kind() {
    let kinds: BTreeSet<_> = Release::all().iter().flat_map(|r| r.list(FINDING_KINDS)).collect();
    let scenario = Release::named("8bd6ef1").scenario("nomad");
    let node = scenario.rebuilt_node();
    let file = node.inside(STATE_FOLDER).join("findings.json");
    let mut stored: Value = read(&file).parse().unwrap();
    let findings = stored["findings"].as_array_mut().unwrap();
    let model = findings.iter().find(|finding| finding["source"] == "nomad").unwrap().clone();
    findings.extend(kinds.iter().map(|kind| {
        let mut copy = model.clone();
        (copy["kind"], copy["subject"]) = (json!(kind), json!("copy"));
        copy
    }));
    fs::write(file, stored.to_string()).unwrap();

    let findings = scenario::start(&node, &scenario.read("config.toml")).findings();
    let copies = findings.iter().filter(|finding| finding["subject"] == "copy");
    let opened = copies.map(|finding| text(&finding["kind"]).to_owned()).collect();
    assert_none_lost("stored finding kinds", &kinds, &opened);
}
