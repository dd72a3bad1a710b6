//! The rules' promtool tests feed today's series, and none that only an earlier release had.
//!
//! The golden scrape stands for the daemon, since the `exposition` tests hold it equal to a real one.

use std::collections::BTreeSet;

use netdrift_tests::{Metrics, Sample, paths};

use super::names::rule_names;
use super::release::{names_in, read};

/// Prometheus adds these to a target's series.
const TARGET_LABELS: [&str; 4] = ["job", "instance", "site", "pod"];

/// The series that Prometheus and kube-state-metrics make.
const FROM_ELSEWHERE: [&str; 3] = ["up", "scrape_duration_seconds", "kube_node_status_condition"];

/// Each series that a file of promtool tests feeds.
fn fed_series(tests: &str) -> Vec<Sample> {
    let is_series = |line: &&str| line.contains(" series:") || line.contains("{series:");
    let parse = |line: &str| {
        let series = line.split('\'').nth(1).expect(line).replace("\", ", "\",");
        Metrics::parse(format!("{series} 0")).samples.remove(0)
    };
    tests.lines().filter(is_series).map(parse).collect()
}

fn own_labels(sample: &Sample) -> BTreeSet<&str> {
    let labels = sample.labels.keys().map(String::as_str);
    labels.filter(|label| !TARGET_LABELS.contains(label)).collect()
}

#[test]
fn the_rules_tests_feed_only_series_of_todays_daemon_with_exactly_their_labels() {
    let exposed =
        Metrics::parse(read(paths::workspace().join("tests/tests/exposition/golden.prom")));
    let (rules, folder) = (rule_names(paths::workspace()), paths::workspace().join("dashboards"));
    let is_from_prometheus =
        |name: &str| FROM_ELSEWHERE.contains(&name) || rules.contains(&format!("record: {name}"));
    for file in names_in(&folder).iter().filter(|name| name.ends_with(".test.yml")) {
        let fed = fed_series(&read(folder.join(file)));
        assert!(!fed.is_empty(), "{file} feeds nothing");
        for sample in fed.iter().filter(|sample| !is_from_prometheus(&sample.name)) {
            let real = exposed.select(&sample.name).first().map(|real| own_labels(real));
            assert_eq!(Some(own_labels(sample)), real, "{file}: {sample:?}");
        }
    }
}
