//! Routes, silences and dashboards refer to the shipped rules by name.

use std::collections::BTreeSet;
use std::fs;

use netdrift_tests::paths;

use super::compare::assert_none_lost;
use super::release;

const RULES: &str = "dashboards/alerts.yml";

fn names(rules: &str) -> BTreeSet<String> {
    let lines = rules.lines().map(|line| line.trim_start_matches([' ', '-']));
    let names = lines.filter(|line| line.starts_with("alert: ") || line.starts_with("record: "));
    names.map(str::to_owned).collect()
}

#[test]
fn every_alert_and_recording_rule_keeps_its_name() {
    let present = fs::read_to_string(paths::workspace().join(RULES)).unwrap();
    assert_none_lost("rules", &names(&release::read(RULES)), &names(&present));
}
