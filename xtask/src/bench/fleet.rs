//! The shipped rules in a real Prometheus that scrapes 1,000 copies of one real scrape.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use netdrift_tests::peers::Prometheus;
use netdrift_tests::{Daemon, Node, Value, http, json, paths, text};

use super::meter::{median, percentile};
use super::report::Report;

const NODES: usize = 1000;
const SCRAPE_SECONDS: u64 = 15;
/// The rules look back 15 minutes. Their samples are gathered faster, to save waiting.
const SAMPLES: u64 = 15 * 60 / SCRAPE_SECONDS;
const FILL_SECONDS: u64 = 2;
const PASSES: usize = 7;
const CONFIG: &str = r#"
[fleet]
group = "web"
[require]
bridge = true
[[network]]
name = "wan"
interface = "wan0"
[[floating]]
name = "ingress"
address = "192.0.2.100"
"#;

pub fn run(report: &mut Report) -> Result<()> {
    report
        .heading("1,000 nodes in Prometheus, every tenth drifting and every hundredth an outlier");
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).config(CONFIG).start();
    let healthy = daemon.metrics();
    node.ip("addr add 192.0.2.11/24 dev wan0");
    daemon.wait_for_drift(&["address_added wan0 192.0.2.11/24"]);
    let drifting = daemon.metrics();
    node.batch("link set wan0 mtu 1400\nroute replace default via 192.0.2.254");
    daemon.accept();
    let scrapes = [healthy.text, drifting.text, daemon.metrics().text];
    drop(daemon);
    report.figure("series per node", healthy.samples.len() as f64, "");

    // Every address in 127.0.0.0/8 is the node's own, and makes an instance.
    let listener = node.enter(|| TcpListener::bind(("0.0.0.0", Daemon::PORT)))?;
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(answer(&stream, &scrapes)))
    });
    let targets: Vec<String> =
        (0..NODES).map(|n| format!("127.1.{}.{}:{}", n / 250, n % 250 + 1, Daemon::PORT)).collect();
    let shipped = fs::read_to_string(paths::workspace().join("dashboards/alerts.yml"))?;
    let rules: Vec<&str> = shipped.lines().filter(|line| !line.contains(" interval: ")).collect();
    let rules = rules
        .join("\n")
        .replace("\n    rules:", &format!("\n    interval: {SCRAPE_SECONDS}s\n    rules:"));
    let scrape = |seconds: u64, times: u64| {
        let job = json!({
            "job_name": "netdrift",
            "scrape_interval": format!("{seconds}s"),
            "static_configs": [{"targets": targets}],
        });
        let prometheus = Prometheus::with_job(&node, &job, &rules);
        sleep(Duration::from_secs(seconds * times));
        prometheus
    };
    // The second Prometheus finds the data that the first has gathered.
    drop(scrape(FILL_SECONDS, SAMPLES));
    let prometheus = scrape(SCRAPE_SECONDS, 1);
    ensure!(prometheus.query("up == 1").len() == NODES, "Prometheus did not reach every node");

    let evaluation = || {
        sleep(Duration::from_secs(SCRAPE_SECONDS));
        let groups = prometheus.api("rules")["groups"].take();
        groups
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|group| group["evaluationTime"].as_f64())
            .sum::<f64>()
            * 1e3
    };
    // These are wall times, so a group that runs beside other work of Prometheus can take thrice as long.
    let passes: Vec<f64> = (0..PASSES).map(|_| evaluation()).collect();
    report.at_most("all rules evaluated: median", median(passes.clone()), "ms", 500.0);
    report.figure("all rules evaluated: slowest", percentile(passes, 100), "ms");
    let outliers = prometheus.query(r#"ALERTS{alertname="NetdriftOutlier"}"#).len();
    ensure!(outliers == NODES / 100, "the rules found {outliers} outliers");
    let samples = prometheus.query("min(count_over_time(up[15m]))")[0]["value"][1].take();
    report.figure("samples of each series, at least", text(&samples).parse()?, "");
    let head: Value = prometheus.api("status/tsdb")["headStats"].take();
    report.figure(
        "series in Prometheus",
        head["numSeries"].as_f64().context("no series count")?,
        "",
    );
    let own = netdrift_tests::Metrics::parse(http::get(&node, 9090, "/metrics")?.body);
    report.figure(
        "Prometheus, resident",
        own.value("process_resident_memory_bytes") / f64::from(1 << 20),
        "MiB",
    );
    Ok(())
}

fn answer(mut stream: &TcpStream, [healthy, drifting, odd]: &[String; 3]) -> Result<()> {
    BufReader::new(stream).lines().map_while(Result::ok).find(String::is_empty);
    let IpAddr::V4(address) = stream.local_addr()?.ip() else { bail!("not a node's address") };
    let [.., block, host] = address.octets().map(usize::from);
    let body = match block * 250 + host {
        node if node % 10 == 0 => drifting,
        node if node % 100 == 1 => odd,
        _ => healthy,
    };
    Ok(stream.write_all(
        format!("HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n{body}").as_bytes(),
    )?)
}
