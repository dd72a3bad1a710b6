//! A scrape of a container host, beside node_exporter's network collectors.

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Metrics, Node, Process, Run, eventually, http};

use super::meter::{self, SOURCES, cpu_ms_during, resident_in_use_mib, resident_mib};
use super::nodes;
use super::report::Report;

const EXPORTER_PORT: u16 = 9100;
const ROUNDS: u32 = 10;

#[derive(Clone, Copy, Default)]
struct Cost {
    cpu_ms: f64,
    series: f64,
}

#[derive(Clone, Copy)]
struct Target<'a> {
    process: &'a Process,
    port: u16,
    path: &'a str,
    /// The number of requests in each round.
    requests: u32,
}

impl<'a> Target<'a> {
    fn of(daemon: &'a Daemon, path: &'a str) -> Self {
        Self { process: &daemon.process, port: Daemon::PORT, path, requests: 100 }
    }
}

/// The targets take turns, so that the machine's changing speed affects all alike.
fn costs<const N: usize>(node: &Node, targets: [Target; N]) -> Result<[Cost; N]> {
    let mut costs = [Cost::default(); N];
    for _ in 0..ROUNDS {
        for (Target { process, port, path, requests }, cost) in targets.into_iter().zip(&mut costs)
        {
            let cpu_ms = cpu_ms_during(process, || {
                (0..requests).try_for_each(|_| {
                    ensure!(http::is_ok(node, port, path), "a request for {path} failed");
                    Ok(())
                })
            })?;
            cost.cpu_ms += cpu_ms / f64::from(requests * ROUNDS);
        }
    }
    for (Target { port, .. }, cost) in targets.into_iter().zip(&mut costs) {
        cost.series = Metrics::parse(http::get(node, port, "/metrics")?.body).samples.len() as f64;
    }
    Ok(costs)
}

fn node_exporter(node: &Node) -> Process {
    let collectors = ["disable-defaults", "netclass", "netclass.netlink", "netdev"]
        .map(|name| format!("--collector.{name}"));
    let process = node
        .command("prometheus-node-exporter")
        .args(collectors)
        .arg(format!("--web.listen-address=127.0.0.1:{EXPORTER_PORT}"))
        .start();
    eventually("node_exporter", || http::is_ok(node, EXPORTER_PORT, "/"));
    process
}

pub fn run(report: &mut Report) -> Result<()> {
    report.heading("A scrape with 1,000 container veths");
    let (small, large) = (nodes::with_links(10), nodes::with_links(1005));
    let exporter = node_exporter(&large);
    let exporter =
        Target { process: &exporter, port: EXPORTER_PORT, path: "/metrics", requests: 3 };
    for events in SOURCES {
        let [few] = costs(&small, [Target::of(&meter::daemon(&small, events), "/metrics")])?;
        let daemon = meter::daemon(&large, events);
        let [scrape, ready] = ["/metrics", "/-/ready"].map(|path| Target::of(&daemon, path));
        let [many, empty, peer] = costs(&large, [scrape, ready, exporter])?;
        let (own_mib, peer_mib) = (resident_in_use_mib(&daemon)?, resident_mib(exporter.process)?);
        report.figure("node_exporter: CPU", peer.cpu_ms, "ms");
        report.figure("node_exporter: resident", peer_mib, "MiB");
        report.figure("node_exporter: series", peer.series, "");
        report.figure(&format!("{events}: CPU"), many.cpu_ms, "ms");
        report.figure(&format!("{events}: CPU for /-/ready"), empty.cpu_ms, "ms");
        report.figure(&format!("{events}: resident"), own_mib, "MiB");
        report.at_most(
            &format!("{events}: CPU / node_exporter's"),
            many.cpu_ms / peer.cpu_ms,
            "",
            0.001,
        );
        report.at_most(
            &format!("{events}: resident / node_exporter's"),
            own_mib / peer_mib,
            "",
            1.0 / 3.0,
        );
        report.at_most(
            &format!("{events}: series, against those with ten links"),
            many.series,
            "",
            few.series,
        );
    }
    Ok(())
}
