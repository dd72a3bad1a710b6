//! A scrape of a container host, beside node_exporter's network collectors.

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Metrics, Node, Process, Run, eventually, http};

use super::meter::{self, SOURCES, cpu_ms_during, memory_mib};
use super::report::Report;

const EXPORTER_PORT: u16 = 9100;

struct Cost {
    cpu_ms: f64,
    memory_mib: f64,
    series: f64,
}

fn cost(node: &Node, process: &Process, port: u16, scrapes: u32) -> Result<Cost> {
    let series = Metrics::parse(http::get(node, port, "/metrics")?.body).samples.len() as f64;
    let cpu_ms = cpu_ms_during(process, || {
        (0..scrapes).try_for_each(|_| {
            ensure!(http::is_ok(node, port, "/metrics"), "a scrape failed");
            Ok(())
        })
    })?;
    Ok(Cost {
        cpu_ms: cpu_ms / f64::from(scrapes),
        memory_mib: memory_mib(process, "VmRSS")?,
        series,
    })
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
    let (small, large) = (meter::node_with_links(10), meter::node_with_links(1005));
    let peer = cost(&large, &node_exporter(&large), EXPORTER_PORT, 30)?;
    report.figure("node_exporter: CPU", peer.cpu_ms, "ms");
    report.figure("node_exporter: resident", peer.memory_mib, "MiB");
    report.figure("node_exporter: series", peer.series, "");
    for events in SOURCES {
        let measure =
            |node: &Node| cost(node, &meter::daemon(node, events).process, Daemon::PORT, 1000);
        let (few, many) = (measure(&small)?, measure(&large)?);
        report.figure(&format!("{events}: CPU"), many.cpu_ms, "ms");
        report.figure(&format!("{events}: resident"), many.memory_mib, "MiB");
        report.at_most(
            &format!("{events}: CPU / node_exporter's"),
            many.cpu_ms / peer.cpu_ms,
            "",
            0.01,
        );
        report.at_most(
            &format!("{events}: resident / node_exporter's"),
            many.memory_mib / peer.memory_mib,
            "",
            1.0 / 3.0,
        );
        report.at_most(
            &format!("{events}: series, against those with ten links"),
            many.series,
            "",
            few.series,
        );
        report.at_most(&format!("{events}: resident with ten links"), few.memory_mib, "MiB", 12.0);
    }
    Ok(())
}
