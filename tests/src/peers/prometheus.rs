use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Alertmanager;
use crate::{Node, Process, Run, Signal, eventually, extend_timeout, http, paths, tools};

const PORT: u16 = 9090;
const RULES: &str = "prometheus/rules.yml";

#[derive(Clone, Copy, Debug)]
pub enum Version {
    Two,
    Three,
}

impl Version {
    pub const ALL: [Self; 2] = [Self::Two, Self::Three];

    pub fn program(self, name: &str) -> PathBuf {
        match self {
            Self::Two => tools::find(name),
            Self::Three => paths::tools().join("prometheus-3/usr/bin").join(name),
        }
    }
}

/// A Prometheus on a node's loopback, which scrapes and evaluates several times a second.
pub struct Prometheus {
    process: Process,
    node: Node,
}

impl Prometheus {
    /// Scrapes `targets`, each `host:port`, as job `netdrift`, and loads `rules` once all are up.
    ///
    /// The first scrape comes some five seconds after the start. Until then netdrift is absent,
    /// and a rule with a shortened `for` would rightly say so.
    pub fn start(node: &Node, targets: &[&str], rules: &str) -> Self {
        let job = json!({"job_name": "netdrift", "static_configs": [{"targets": targets}]});
        let prometheus = Self::with_job(node, &job, "groups: []");
        eventually("every target to be scraped", || {
            prometheus.query("up == 1").len() == targets.len()
        });
        node.write(RULES, rules);
        prometheus.process.signal(Signal::HUP);
        eventually("the rules", || prometheus.api("rules")["groups"] != json!([]));
        prometheus
    }

    /// Starts Prometheus 2 with `job` as its one scrape config. Alerts go to the node's
    /// Alertmanager, if it has one.
    pub fn with_job(node: &Node, job: &Value, rules: &str) -> Self {
        Self::of_version(Version::Two, node, job, rules)
    }

    pub fn of_version(version: Version, node: &Node, job: &Value, rules: &str) -> Self {
        let alertmanager = format!("127.0.0.1:{}", Alertmanager::PORT);
        // Prometheus reads YAML, of which JSON is a subset.
        let config = json!({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [node.write(RULES, rules)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
            "scrape_configs": [job],
        });
        Self::with_file(version, node, &node.write("prometheus/config.yml", config.to_string()))
    }

    pub fn with_file(version: Version, node: &Node, config: &Path) -> Self {
        extend_timeout();
        let process = node
            .command(version.program("prometheus"))
            .arg("--config.file")
            .arg(config)
            .arg("--storage.tsdb.path")
            .arg(node.path("prometheus/data"))
            .arg(format!("--web.listen-address=127.0.0.1:{PORT}"))
            .arg("--rules.alert.resend-delay=1s")
            .start();
        eventually("Prometheus", || http::is_ok(node, PORT, "/-/ready"));
        Self { process, node: node.clone() }
    }

    /// The `data` of an answer from the API, such as to `targets`.
    #[track_caller]
    pub fn api(&self, path: &str) -> Value {
        let response = http::get(&self.node, PORT, &format!("/api/v1/{path}"));
        let response = response.expect("Prometheus answers");
        assert_eq!(response.status, 200, "{response:?}");
        serde_json::from_str::<Value>(&response.body).expect("JSON")["data"].take()
    }

    /// An instant query's series, each `{"metric": {...}, "value": [time, "1"]}`.
    #[track_caller]
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let data = self.api(&format!("query?query={}", http::encode(expression)));
        data["result"].as_array().expect("a vector").clone()
    }

    /// The names of the alerts that are firing, sorted.
    pub fn firing(&self) -> Vec<String> {
        self.alert_names(r#"ALERTS{alertstate="firing"}"#)
    }

    /// The names of the alerts that have fired at any time, sorted.
    pub fn ever_fired(&self) -> Vec<String> {
        self.alert_names(r#"count_over_time(ALERTS{alertstate="firing"}[1h])"#)
    }

    fn alert_names(&self, alerts: &str) -> Vec<String> {
        let series = self.query(&format!("sum by (alertname) ({alerts})"));
        let name = |series: &Value| series["metric"]["alertname"].as_str().map(str::to_owned);
        let mut names: Vec<_> = series.iter().filter_map(name).collect();
        names.sort();
        names
    }
}

/// Returns `dashboards/alerts.yml` with every `for:` set to `hold`, and without the groups' own
/// slow intervals.
pub fn shipped_rules(hold: &str) -> String {
    shipped_rules_with(|_| hold)
}

/// Like [`shipped_rules`], with each `for:` set to what `hold` makes of it.
pub fn shipped_rules_with<'a>(hold: impl Fn(&str) -> &'a str) -> String {
    let rules = fs::read_to_string(paths::workspace().join("dashboards/alerts.yml"));
    let rules = rules.expect("the shipped rules");
    let shortened = |line: &str| match line.split_once(':') {
        Some((key, time)) if key.trim() == "for" => format!("{key}: {}\n", hold(time.trim())),
        Some((key, _)) if key.trim() == "interval" => String::new(),
        _ => format!("{line}\n"),
    };
    rules.lines().map(shortened).collect()
}
