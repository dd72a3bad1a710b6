//! The Grafana dashboards and the alert runbook.

mod queries;

use std::collections::BTreeSet;
use std::fs;

use netdrift_tests::{Value, json, paths, schema, text};

const GRAFANA_TYPES: &str = include_str!("grafana.ts");

fn read(path: &str) -> String {
    fs::read_to_string(paths::workspace().join(path)).unwrap()
}

fn dashboard(name: &str) -> Value {
    read(&format!("dashboards/{name}.json")).parse().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn the_dashboards_fit_grafanas_schema() {
    let [fleet, node] = ["fleet", "node"].map(dashboard);
    let both = [("Dashboard", &fleet), ("Dashboard", &node)];
    let complaints = schema::complaints(GRAFANA_TYPES, &both);
    assert!(complaints.is_empty(), "{complaints}");
}

#[test]
fn the_schema_check_notices_a_wrong_key_or_value() {
    let [mut wrong_key, mut wrong_value] = ["fleet", "node"].map(dashboard);
    wrong_key["panels"][0]["gridPos"]["depth"] = json!(1);
    wrong_value["panels"][0]["options"]["colorMode"] = json!("rainbow");
    let both = [("Dashboard", &wrong_key), ("Dashboard", &wrong_value)];
    let complaints = schema::complaints(GRAFANA_TYPES, &both);
    assert!(complaints.contains("depth") && complaints.contains("rainbow"), "{complaints}");
}

#[test]
fn every_panel_is_described_and_follows_the_variables() {
    for dashboard in ["fleet", "node"].map(dashboard) {
        for panel in list(&dashboard["panels"]) {
            let unit = &panel["fieldConfig"]["defaults"]["unit"];
            for field in [&panel["title"], &panel["description"], unit] {
                assert_ne!(text(field), "", "{panel}");
            }
            for target in list(&panel["targets"]) {
                assert_eq!(target["datasource"]["uid"], "${datasource}");
                let query = text(&target["expr"]);
                let filtered = query.matches(r#"{job=~"$job", instance=~"$instance""#);
                assert_eq!(filtered.count(), query.matches('{').count(), "{query}");
                assert!(query.contains("$instance"), "{query}");
            }
        }
    }
}

#[test]
fn every_alert_has_a_runbook_entry_and_a_firing_case() {
    let rules = read("dashboards/alerts.yml");
    let cases = ["alerts", "paths", "changes", "groups", "kubernetes", "scrapes"]
        .map(|name| read(&format!("dashboards/{name}.test.yml")))
        .concat();
    let runbook = read("docs/alerts.md");
    let alerts = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    let entries = runbook.lines().filter_map(|line| line.strip_prefix("### "));
    // One alert can have a rule for each severity.
    assert_eq!(alerts.clone().collect::<BTreeSet<_>>(), entries.collect::<BTreeSet<_>>());
    for alert in alerts {
        // Only a case in which the alert fires states its annotations.
        assert!(cases.contains(&format!("alerts.md#{}\n", alert.to_lowercase())), "{alert}");
    }
}
