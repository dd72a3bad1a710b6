//! Every dashboard query, against real Prometheus after a drift, a failover and a lost node.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use netdrift_tests::peers::prometheus::Version;
use netdrift_tests::peers::{Prometheus, shipped_rules};
use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Launch, Node, Run, Switch, Value, eventually, http, json, text};

use super::{dashboard, list};

const CONFIG: &str = r#"
[[network]]
name = "docker"
interface = "docker0"

[[floating]]
name = "ingress"
address = "192.0.2.100"

[require]
cni_plugins = ["no-such-plugin"]
"#;

/// A config for a Nomad agent that is not there, so that the check fails.
const WITH_NOMAD: &str = "[nomad]\naddress = \"http://127.0.0.1:4646\"";

/// What a panel shows: each series' legend, or each table row, with its values over time.
type Shown = BTreeMap<String, Vec<f64>>;

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

/// Queries Prometheus as Grafana would, for the time since `start`.
struct Viewer<'a> {
    prometheus: &'a Prometheus,
    start: f64,
    instance: &'a str,
}

impl Viewer<'_> {
    fn view(&self, dashboard: &Value) -> BTreeMap<String, Shown> {
        let mut panels = BTreeMap::<_, Shown>::new();
        for panel in list(&dashboard["panels"]) {
            let columns = panel["transformations"][0]["options"]["indexByName"].as_object();
            let mut columns: Vec<_> = columns.into_iter().flatten().collect();
            columns.retain(|(name, _)| *name != "Value");
            columns.sort_by_key(|(_, index)| index.as_u64());
            let row: Vec<_> = columns.iter().map(|(name, _)| format!("{{{{{name}}}}}")).collect();
            for target in list(&panel["targets"]) {
                let legend = format!("{}{}", text(&target["legendFormat"]), row.join(" | "));
                let shown = panels.entry(text(&panel["title"]).to_owned()).or_default();
                shown.extend(self.series(target, &legend));
            }
        }
        for annotation in list(&dashboard["annotations"]["list"]) {
            let [title, body] = ["titleFormat", "textFormat"].map(|key| text(&annotation[key]));
            let shown = self.series(annotation, &format!("{title}: {body}"));
            panels.insert(format!("annotation {}", text(&annotation["name"])), shown);
        }
        panels
    }

    fn series(&self, target: &Value, legend: &str) -> Shown {
        let query = text(&target["expr"])
            .replace("$job", "edge")
            .replace("$instance", self.instance)
            .replace("$__rate_interval", "4s")
            .replace("$__interval", "250ms")
            .replace("$__range", "1h");
        let query = http::encode(&query);
        let request = if target["instant"] == true {
            format!("query?query={query}")
        } else {
            let (start, end) = (self.start, now());
            format!("query_range?query={query}&start={start}&end={end}&step=250ms")
        };
        let answer = self.prometheus.api(&request);
        let labelled = |series: &Value| {
            let labels = series["metric"].as_object().unwrap().iter();
            let name = labels.fold(legend.to_owned(), |name, (label, value)| {
                name.replace(&format!("{{{{{label}}}}}"), text(value))
            });
            // Prometheus drops an empty label, and the login is empty unless it is exposed.
            let name = name.replace("{{login}}", "-");
            assert!(!name.contains("{{"), "no such label: {name}");
            let points = series["values"].as_array().cloned();
            let points = points.unwrap_or_else(|| vec![series["value"].clone()]);
            let mut values: Vec<f64> =
                points.iter().map(|p| text(&p[1]).parse().unwrap()).collect();
            values.dedup();
            (name, values)
        };
        list(&answer["result"]).iter().map(labelled).collect()
    }
}

/// The panels that have not been checked yet. Each check removes one, so that none can be
/// forgotten.
struct Unchecked(BTreeMap<String, Shown>);

impl Unchecked {
    #[track_caller]
    fn take(&mut self, title: &str) -> Shown {
        self.0.remove(title).expect(title)
    }

    /// Checks that the panel has exactly these series, each going through exactly these values.
    #[track_caller]
    fn shows(&mut self, title: &str, expected: &[(&str, &[f64])]) {
        let expected = expected.iter().map(|(name, values)| (name.to_string(), values.to_vec()));
        assert_eq!(self.take(title), expected.collect(), "{title}");
    }

    #[track_caller]
    fn lists(&mut self, title: &str, rows: &[&str]) {
        let rows: Vec<_> = rows.iter().map(|row| (*row, &[1.0][..])).collect();
        self.shows(title, &rows);
    }

    /// Checks that the panel has at least these series, each peaking within `range`.
    #[track_caller]
    fn peaks(&mut self, title: &str, names: &[&str], range: std::ops::Range<f64>) {
        let shown = self.take(title);
        for name in names {
            let values = shown.get(*name).into_iter().flatten();
            let peak = values.copied().fold(f64::NAN, f64::max);
            assert!(range.contains(&peak), "{title}, {name}: {shown:?}");
        }
    }

    #[track_caller]
    fn finish(self) {
        assert_eq!(self.0, BTreeMap::new(), "panels without an expectation");
    }
}

#[test]
fn every_query_shows_what_happened_in_prometheus_2() {
    every_query_shows_what_happened(Version::Two);
}

#[test]
fn every_query_shows_what_happened_in_prometheus_3() {
    every_query_shows_what_happened(Version::Three);
}

#[test]
fn groups_and_outliers_show_in_prometheus_2() {
    groups_and_outliers_show(Version::Two);
}

#[test]
fn groups_and_outliers_show_in_prometheus_3() {
    groups_and_outliers_show(Version::Three);
}

/// Prometheus runs on the switch.
fn scraped(node: &Node) -> Launch {
    Daemon::on(node).allow("192.0.2.1")
}

fn target(name: &str, host: u8) -> Value {
    json!({"targets": [format!("192.0.2.{host}:{}", Daemon::PORT)], "labels": {"instance": name}})
}

fn groups_and_outliers_show(version: Version) {
    let switch = Switch::new("192.0.2.1/24");
    let nodes = [("a", "web"), ("b", "web"), ("c", "web"), ("odd", "web"), ("e", "db")];
    let start = |((name, group), host): ((&str, &str), u8)| {
        let (node, _) = switch.add_node(&format!("192.0.2.{host}/24"));
        if name == "odd" {
            node.ip("link set eth0 mtu 1400");
        }
        (scraped(&node).config(&format!("fleet.group = '{group}'")).start(), target(name, host))
    };
    let (_daemons, targets): (Vec<_>, Vec<_>) = nodes.into_iter().zip(11..).map(start).unzip();
    let job = json!({"job_name": "edge", "static_configs": targets});
    let prometheus = Prometheus::of_version(version, &switch.node, &job, &shipped_rules("1s"));
    let ready = "instance:netdrift_shape_outlier:info and on () sum(up) == 5";
    eventually("the outlier", || !prometheus.query(ready).is_empty());
    let viewer = Viewer { prometheus: &prometheus, start: now() - 1.0, instance: ".+" };
    let mut fleet = Unchecked(viewer.view(&dashboard("fleet")));
    fleet.shows("Groups", &[("db", &[1.0]), ("web", &[4.0])]);
    fleet.lists("Outliers", &["web | odd | links"]);
}

#[test]
fn the_first_row_shows_an_outage_and_no_other_drift() {
    let switch = Switch::new("192.0.2.1/24");
    let [(web, _), (other, _)] = [11, 12].map(|n| switch.add_node(&format!("192.0.2.{n}/24")));
    let _server = Server::on(&web, "192.0.2.11:443");
    let _client = Attempt::to("192.0.2.11:443").hold(&switch.node);
    let _daemons =
        [&web, &other].map(|node| scraped(node).config("expose.actors = 'full'").start());
    let job =
        json!({"job_name": "edge", "static_configs": [target("web", 11), target("other", 12)]});
    let prometheus = Prometheus::of_version(Version::Three, &switch.node, &job, "groups: []");

    let start = now();
    other.ip("link set eth0 mtu 1400");
    let mut iptables = web.command_as_login(Some(4242), "iptables-nft");
    iptables.args("-A INPUT -p tcp --dport 443 -j DROP".split(' ')).succeed();
    Attempt::to("192.0.2.11:443").assert_fails(&switch.node);
    let both = "count(netdrift_finding_info{kind=~'link_changed|service_cut_off'}) == 2";
    eventually("both findings", || !prometheus.query(both).is_empty());

    let first_row = |name, instance| {
        let mut dashboard = dashboard(name);
        dashboard["panels"].as_array_mut().unwrap().retain(|panel| panel["gridPos"]["y"] == 0);
        dashboard["annotations"]["list"] = json!([]);
        Unchecked(Viewer { prometheus: &prometheus, start, instance }.view(&dashboard))
    };
    let row = "critical | web | service_cut_off | tcp/443 | tcp/443 | iptables-nft | 4242";
    for (name, instance, count) in
        [("fleet", ".+", "Nodes with an outage"), ("node", "web", "Outages")]
    {
        let mut shown = first_row(name, instance);
        shown.shows(count, &[("", &[1.0])]);
        assert_eq!(shown.0["Cut off now"].len(), 1, "{:?}", shown.0);
        shown.peaks("Cut off now", &[row], (start - 1.0) * 1000.0..now() * 1000.0);
        shown.finish();
    }
    let mut unharmed = first_row("node", "other");
    unharmed.shows("Outages", &[("", &[0.0])]);
    unharmed.lists("Cut off now", &[]);
}

fn every_query_shows_what_happened(version: Version) {
    let start = now();
    let switch = Switch::new("192.0.2.1/24");
    let [(a, _), (b, b_port), (c, _)] =
        [11, 12, 13].map(|n| switch.add_node(&format!("192.0.2.{n}/24")));
    b.ip("route add default via 192.0.2.1");
    a.ip("addr add 192.0.2.100/32 dev eth0");
    let on_a = scraped(&a).config(&format!("{CONFIG}{WITH_NOMAD}")).events("netlink").start();
    let on_b =
        scraped(&b).config(&format!("{CONFIG}[debounce]\nquiet = \"1s\"")).events("ebpf").start();
    let mut on_c =
        scraped(&c).config("[[floating]]\nname = \"mail\"\naddress = \"192.0.2.13\"").start();
    let targets = [("a", 11), ("b", 12), ("c", 13)].map(|(name, host)| target(name, host));
    let job = json!({"job_name": "edge", "static_configs": targets});
    let prometheus = Prometheus::of_version(version, &switch.node, &job, "groups: []");
    // Each step lasts for several scrapes, so that it shows on the timelines.
    let scraped = |query: &str| {
        let lasting = format!("count_over_time(({query})[1m:500ms]) >= 3");
        eventually(query, || !prometheus.query(&lasting).is_empty());
    };
    scraped("sum(up) == 3");
    let all_scraped = now();
    let first_fingerprint = on_b.fingerprint();

    b.batch("link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0\n");
    scraped("netdrift_network_ready == 1");
    let second_fingerprint = on_b.fingerprint();
    b.batch("addr add 203.0.113.5/32 dev eth0\naddr del 203.0.113.5/32 dev eth0\n");
    switch.node.batch(format!("link set {b_port} down\nlink set {b_port} up\n"));
    scraped("netdrift_carrier_changes_total{instance='b',device='eth0'} > 2");
    b.ip("route del default");
    scraped("netdrift_findings{source='path'} == 1");
    let without_default = on_b.fingerprint();
    let lost = Viewer { prometheus: &prometheus, start, instance: ".+" }.view(&dashboard("fleet"));
    let mut lost = Unchecked(lost);
    lost.shows("Nodes with an outage", &[("", &[1.0])]);
    let cut_off: Vec<String> = lost.take("Cut off now").into_keys().collect();
    let row = "critical | b | path_lost | internet ipv4 | the Internet over IPv4";
    assert!(cut_off.len() == 1 && cut_off[0].starts_with(row), "{cut_off:?}");
    b.ip("route add default via 192.0.2.1");
    a.ip("addr del 192.0.2.100/32 dev eth0");
    scraped("sum(netdrift_floating_held{floating='ingress'}) == 0");
    b.ip("addr add 192.0.2.100/32 dev eth0");
    on_c.stop();
    scraped("netdrift_floating_held{instance='b'} == 1 and on () up == 0");

    let view = |name, instance, start| {
        let viewer = Viewer { prometheus: &prometheus, start, instance };
        Unchecked(viewer.view(&dashboard(name)))
    };
    let (mut fleet, mut node) = (view("fleet", ".+", all_scraped), view("node", "b", start));
    let any = f64::MIN_POSITIVE..f64::MAX;
    let during_the_test = (start - 2.0) * 1000.0..now() * 1000.0;

    fleet.shows("Nodes reporting", &[("", &[2.0])]);
    for title in [
        "Nodes down",
        "Nodes drifting",
        "Nodes lacking a network",
        "Addresses without a holder",
        "Nodes without eBPF",
    ] {
        fleet.shows(title, &[("", &[1.0])]);
    }
    fleet.shows("Nodes with an outage", &[("", &[0.0])]);
    fleet.lists("Cut off now", &[]);
    let findings = fleet.take("Open findings");
    for row in
        ["b | baseline | link_added | docker0 | ip", "a | config | network_not_ready | docker"]
    {
        assert!(findings.keys().any(|shown| shown.starts_with(row)), "{findings:?}");
    }
    assert_eq!(fleet.take("Findings by node").keys().collect::<Vec<_>>(), ["a", "b"]);
    fleet.peaks("Busiest nodes", &["a", "b"], any.clone());
    fleet.lists("Floating address holders", &["ingress on a", "ingress on b", "mail on c"]);
    fleet.shows(
        "Holders per address",
        &[("ingress 192.0.2.100", &[1.0, 0.0, 1.0]), ("mail 192.0.2.13", &[1.0])],
    );
    fleet.lists("Networks not ready", &["a | docker"]);
    fleet.lists("Requirements not met", &["a | cni:no-such-plugin", "b | cni:no-such-plugin"]);
    let reasons = on_a.metrics().labels("netdrift_event_source_info", "reason");
    fleet.lists("Why eBPF is off", &[&format!("a | {}", reasons[0])]);
    fleet.lists("Failing checks", &["a | nomad"]);
    fleet.lists("Groups", &[]);
    fleet.lists("Outliers", &[]);
    fleet.finish();

    node.shows("Outages", &[("", &[0.0])]);
    node.lists("Cut off now", &[]);
    node.shows("Open findings", &[("", &[on_b.findings().len() as f64])]);
    node.lists("Baseline", &["accepted"]);
    node.peaks("Last change", &[""], during_the_test.clone());
    node.peaks("Last read", &[""], during_the_test.clone());
    node.lists("Event source", &["ebpf"]);
    let bridge = on_b.status()["snapshot"]["bridge"].take();
    node.lists("Bridge support", &[text(&bridge)]);
    node.peaks("Findings", &["link_added docker0 (ip)"], any.clone());
    let fingerprints = [first_fingerprint, second_fingerprint, without_default, on_b.fingerprint()];
    assert_eq!(BTreeSet::from(fingerprints.clone()).len(), 4);
    node.peaks("Fingerprints", &fingerprints.each_ref().map(String::as_str), any.clone());
    node.peaks("Changes", &["link", "address", "address, transient"], any.clone());
    assert_eq!(node.take("Paths")["internet ipv4"], [1.0, 0.0, 1.0]);
    let dns = format!("dns {}", text(&on_b.view().0["sections"]["dns"]["fingerprint"]));
    node.peaks("Sections", &[&dns], any.clone());
    node.peaks("Links", &["docker0", "eth0"], 1.0..2.0);
    node.lists(
        "Addresses",
        &["docker0 172.17.0.1/16", "eth0 192.0.2.12/24", "eth0 192.0.2.100/32"],
    );
    node.shows("Declared networks", &[("docker", &[0.0, 1.0])]);
    node.shows("Floating addresses", &[("ingress", &[0.0, 1.0])]);
    node.lists("Egress", &["eth0 from 192.0.2.12"]);
    node.peaks("Carrier changes", &["eth0"], any.clone());
    assert_eq!(node.0["Events"]["lost"], [0.0]);
    node.peaks("Events", &["link", "address"], any.clone());
    node.peaks("Daemon CPU", &["b"], 0.0..1.0);
    node.peaks("Daemon memory", &["b"], 1e6..1e8);
    node.peaks("annotation Changes", &["The network changed: b"], during_the_test.clone());
    node.peaks("annotation New findings", &["link_added docker0: on b, by ip"], any);
    node.peaks("annotation Daemon starts", &["netdrift started: b"], during_the_test);
    node.finish();

    for name in ["fleet", "node"] {
        let variables = dashboard(name)["templating"]["list"].take();
        let choices = |variable: &Value| {
            let query = text(&variable["query"]).replace("$job", "edge");
            let arguments = query.strip_prefix("label_values(").unwrap().trim_end_matches(')');
            let (selector, label) = arguments.rsplit_once(", ").unwrap();
            prometheus.api(&format!("label/{label}/values?match[]={}", http::encode(selector)))
        };
        assert_eq!(choices(&variables[1]), json!(["edge"]));
        assert_eq!(choices(&variables[2]), json!(["a", "b", "c"]));
    }
}
