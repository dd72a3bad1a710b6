//! What the daemon really exports and accepts, held against the golden scrape and the manual.

use std::collections::BTreeSet;
use std::fs;

use netdrift_tests::{Daemon, Metrics, Node, Run, golden, paths, tools};

const GOLDEN: &str = "tests/tests/exposition/golden.prom";

/// A config that brings out every metric. Nothing listens at Nomad's address.
const CONFIG: &str = r#"
[watch]
paths = ["10.20.0.5"]
resolv_conf = "/dev/null"

# Their values are inherited from the machine.
[ignore]
sysctls = ["net.*"]

[[network]]
name = "docker"
interface = "docker0"

[[floating]]
name = "ingress"
address = "192.0.2.100"

[[floating]]
name = "public"
address = "203.0.113.80"
mode = "external"

[require]
bridge = true
cni_plugins = ["portmap"]
cni_paths = ["/nonexistent"]

[[action]]
name = "notify"
command = ["true"]
devices = ["no-such-device"]

[fleet]
group = "web"

[nomad]
address = "http://127.0.0.1:4646"
"#;

/// Series whose value depends on the clock, the kernel or the machine.
const VARYING: [&str; 7] = [
    "process_",
    "_timestamp_seconds",
    "netdrift_events_total",
    "netdrift_reads_total",
    "netdrift_dump_retries_total",
    "netdrift_carrier_changes_total",
    r#"hook="inet6addr""#,
];

fn read(path: &str) -> String {
    fs::read_to_string(paths::workspace().join(path)).expect(path)
}

fn scrape() -> Metrics {
    let node = Node::with_uplinks();
    // Bridge support is in the fingerprint, and this loads it where it is a module.
    node.ip("link add br0 type bridge");
    node.ip("addr add 198.51.100.20/24 dev wan1 valid_lft 700 preferred_lft 700");
    node.ip("neigh add 192.0.2.1 lladdr 02:00:00:00:00:01 dev wan0 nud stale");
    let daemon = Daemon::on(&node).config(CONFIG).events("ebpf").start();
    node.ip_called("kube-vip").input("addr add 192.0.2.200/32 dev wan0").succeed();
    daemon.wait_for_metric("netdrift_fingerprint_changes_total", 1);
    node.ip("addr add 203.0.113.5/24 dev wan1");
    daemon.wait_for_metric("netdrift_fingerprint_changes_total", 2);
    daemon.wait_for_metric(r#"netdrift_check_success{source="nomad"}"#, 0);
    daemon.reload("no config");
    daemon.wait_for_metric("netdrift_config_reload_success", 0);
    daemon.metrics()
}

fn masked(scrape: &str) -> String {
    let mask = |line: &str| match line.rsplit_once(' ') {
        Some((series, _))
            if !line.starts_with('#') && VARYING.iter().any(|v| series.contains(v)) =>
        {
            format!("{series} 0\n")
        }
        _ => line.replace(concat!('"', env!("CARGO_PKG_VERSION"), '"'), "\"VERSION\"") + "\n",
    };
    let without_time = |line: String| match line.split_once(r#"change=""#) {
        Some((start, rest)) => {
            format!(r#"{start}change="TIME{}"#, &rest[rest.find('"').unwrap()..])
        }
        None => line,
    };
    scrape.lines().map(mask).map(without_time).collect()
}

/// The words in backticks, such as `name` from `name{label}` or `[[name]]`.
fn quoted(text: &str) -> impl Iterator<Item = &str> {
    let spans = text.split('`').skip(1).step_by(2);
    spans.flat_map(|span| span.split(['[', ']', '{', '}', ',', ' ', '=']).filter(|w| !w.is_empty()))
}

fn first_cell(row: &str) -> Option<&str> {
    row.strip_prefix('|')?.split('|').next()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    words.filter(|word| word.starts_with("netdrift_") && !word.ends_with('_')).collect()
}

fn exported(metrics: &Metrics) -> BTreeSet<&str> {
    let names = metrics.samples.iter().map(|sample| sample.name.as_str());
    names.filter(|name| name.starts_with("netdrift_")).collect()
}

#[test]
fn a_scrape_equals_the_golden_one_and_promtool_accepts_both() {
    let scrape = scrape().text;
    golden::assert_matches(GOLDEN, &masked(&scrape));
    for text in [scrape, read(GOLDEN)] {
        tools::command("promtool").args(["check", "metrics"]).input(text).succeed();
    }
}

#[test]
fn the_manual_lists_exactly_the_real_metrics_with_their_labels() {
    let (metrics, manual) = (scrape(), read("docs/reference/metrics.md"));
    let documented = manual.lines().filter_map(first_cell).flat_map(metric_names).collect();
    let real = exported(&metrics);
    let differing: Vec<_> = real.symmetric_difference(&documented).collect();
    assert!(differing.is_empty(), "only exported, or only documented: {differing:?}");

    for sample in metrics.samples.iter().filter(|sample| real.contains(&*sample.name)) {
        let is_its_row = |row: &&str| {
            first_cell(row).is_some_and(|cell| metric_names(cell).contains(&*sample.name))
        };
        let row = manual.lines().find(is_its_row).unwrap();
        for label in sample.labels.keys() {
            assert!(quoted(row).any(|word| word == label), "no `{label}` in: {row}");
        }
    }
}

#[test]
fn the_rules_and_the_runbook_use_only_real_metrics() {
    let metrics = scrape();
    for file in ["dashboards/alerts.yml", "docs/alerts.md"] {
        // This is the external label that sets the runbook's link.
        let text = read(file).replace("netdrift_runbook", "");
        let unknown = &metric_names(&text) - &exported(&metrics);
        assert!(unknown.is_empty(), "{file}: {unknown:?}");
    }
}

/// The keys that may follow `header`, as the parser lists them when it refuses another.
fn real_keys(node: &Node, header: &str) -> Vec<String> {
    let file = node.write("probe.toml", format!("{header}\nzzz = 1\n"));
    let refusal = node.netdrift("check-config").arg(file).outcome().stderr;
    let (_, allowed) = refusal.split_once(", expected").expect(&refusal);
    let allowed = allowed.split(['\n', ';']).next().unwrap();
    quoted(allowed).map(str::to_owned).collect()
}

#[test]
fn the_manual_lists_exactly_the_real_config_keys() {
    let node = Node::empty();
    let mut real = BTreeSet::new();
    for section in real_keys(&node, "") {
        let header = match section.as_str() {
            "network" | "floating" | "action" | "accept" => format!("[[{section}]]"),
            _ => format!("[{section}]"),
        };
        real.extend(real_keys(&node, &header).iter().map(|key| format!("{section}.{key}")));
    }
    assert!(real.contains("debounce.quiet"), "{real:?}");

    // A key belongs to the section that its own cell names, or else the heading above.
    let manual = read("docs/reference/configuration.md");
    let mut documented = BTreeSet::new();
    let mut heading = None;
    for line in manual.lines() {
        if line.starts_with("##") {
            heading = quoted(line).next().filter(|_| line.contains("`["));
        }
        let Some(cell) = first_cell(line) else {
            continue;
        };
        let mut words = quoted(cell);
        let section = if cell.contains("`[") { words.next() } else { heading };
        documented.extend(words.filter_map(|key| match section {
            _ if key.contains('.') => Some(key.to_owned()),
            section => Some(format!("{}.{key}", section?)),
        }));
    }
    let differing: Vec<_> = real.symmetric_difference(&documented).collect();
    assert!(differing.is_empty(), "only accepted, or only documented: {differing:?}");
}

#[test]
fn every_example_config_is_valid() {
    let node = Node::empty();
    let example = read("deploy/config.toml");
    let uncommented = example.lines().map(|line| match line.strip_prefix('#') {
        Some(setting) if !setting.starts_with(' ') => format!("{setting}\n"),
        _ => format!("{line}\n"),
    });
    let mut examples = vec![uncommented.collect(), example.clone()];
    let folders = ["docs", "docs/reference"].map(|folder| paths::workspace().join(folder));
    for page in folders.iter().flat_map(|folder| folder.read_dir().unwrap()) {
        let page = fs::read_to_string(page.unwrap().path()).unwrap_or_default();
        let blocks = page.split("```toml\n").skip(1);
        examples.extend(blocks.map(|block| block.split("```").next().unwrap().to_owned()));
    }
    for example in examples {
        let file = node.write("example.toml", &example);
        let outcome = node.netdrift("check-config").arg(file).outcome();
        assert_eq!(outcome.code, Some(0), "{example}\n{}", outcome.stderr);
    }
}
