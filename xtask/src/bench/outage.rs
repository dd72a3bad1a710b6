//! Measures the daemon's memory when a large node loses its network, and people come to look.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Node, Process, Run, bgp_routes, eventually};

use super::meter::{self, CHART_LIMIT_MIB, cpu_ms_during, peak_mib, resident_mib};
use super::nodes::{self, GROUP, WATCH_BGP_ROUTES};
use super::report::Report;

const USERS: usize = 8;
const CROWD: usize = 3000;
const MAX_PEAK_MIB: f64 = 64.0;
/// How much more may stay resident after clients, or after a second outage.
const MAX_LEFT_MIB: f64 = 4.0;
/// The share of its rise to the peak that a first outage may leave resident. That is the code which it ran,
/// and the pages on which anything still lives.
const MAX_LEFT_SHARE: f64 = 0.25;

/// The limit on memory that `docs/reference/limits.md` advises for a node of this size.
fn advised_mib(objects: usize, covered_links: usize) -> f64 {
    40.0 + (4.0 * objects as f64 + 24.0 * covered_links as f64) / 1024.0
}

pub fn run(report: &mut Report) -> Result<()> {
    uplink_goes_down(report)?;
    let mut case = |title: &str, config: &str, [lose, kind, restore]: [&str; 3], limit: f64| {
        report.heading(&format!("A node loses and regains {title}, with eBPF"));
        let peak = worst_peak_mib(config, lose, kind, restore)?;
        report.at_most("at the peak", peak, "MiB", limit);
        meter::wait_until_idle()
    };
    let down = "link set wan1 down";
    let up_with = |routes: String| format!("link set wan1 up\n{routes}");
    let restore = up_with(nodes::static_routes(15_000));
    case("15,000 static routes", "", [down, "route_removed", &restore], advised_mib(15_000, 0))?;
    let restore = up_with(bgp_routes(0..90_000, "198.51.100.1"));
    case(
        "90,000 watched routes",
        WATCH_BGP_ROUTES,
        [down, "route_removed", &restore],
        advised_mib(90_000, 0),
    )?;
    let delete = format!("link del group {GROUP}");
    case(
        "20,000 addresses",
        "",
        [&delete, "link_removed", &nodes::addresses(20_000)],
        advised_mib(20_000, 0),
    )?;
    case(
        "3,000 macvlans",
        "",
        [&delete, "link_removed", &nodes::macvlans(3000)],
        advised_mib(0, 3000),
    )
}

/// Returns the peak of memory while a node loses all that `restore` adds, users run `status`, the daemon restarts,
/// and all comes back. The command `lose` causes findings of this `kind`.
fn worst_peak_mib(config: &str, lose: &str, kind: &str, restore: &str) -> Result<f64> {
    let node = nodes::with_more_links(restore);
    let mut daemon = meter::daemon_with(&node, "ebpf", config);
    let findings = |daemon: &Daemon| daemon.metric("netdrift_findings");
    node.batch(lose);
    eventually("the outage", || findings(&daemon) > 0.0);
    meter::wait_until_asleep(&daemon.process)?;
    ask_at_once(&daemon, kind)?;
    let first = peak_mib(&daemon.process)?;
    daemon.restart();
    ask_at_once(&daemon, kind)?;
    let open = findings(&daemon);
    node.batch(restore);
    eventually("the end of the outage", || findings(&daemon) < open);
    // The first read to find fewer findings need not be the last.
    at_rest_mib(&daemon.process)?;
    Ok(first.max(peak_mib(&daemon.process)?))
}

fn uplink_goes_down(report: &mut Report) -> Result<()> {
    for routes in [1500, 15_000] {
        report.heading(&format!("The uplink of {routes} static routes goes down, with eBPF"));
        let node = Node::with_uplinks();
        node.batch(nodes::static_routes(routes));
        let daemon = meter::daemon(&node, "ebpf");
        let (process, findings) = (&daemon.process, || daemon.metric("netdrift_findings"));
        let before = at_rest_mib(process)?;
        report.figure("resident before", before, "MiB");

        let outage = || {
            node.ip("link set wan1 down");
            eventually("the outage", || findings() > 0.0);
            meter::wait_until_asleep(process)
        };
        let cpu = cpu_ms_during(process, outage)?;
        report.figure("the outage: CPU", cpu, "ms");
        report.figure("the outage: at the peak", peak_mib(process)?, "MiB");
        let during = at_rest_mib(process)?;
        report.figure("the outage: resident", during, "MiB");

        let cpu = cpu_ms_during(process, || ask_at_once(&daemon, "route_removed"))?;
        report.figure("eight `status` at once: CPU", cpu, "ms");
        report.at_most(
            "eight `status` at once: at the peak",
            peak_mib(process)?,
            "MiB",
            MAX_PEAK_MIB,
        );

        let cpu = cpu_ms_during(process, || come_and_go(&daemon))?;
        report.figure("3,000 clients: CPU", cpu, "ms");
        report.at_most("3,000 clients: at the peak", peak_mib(process)?, "MiB", MAX_PEAK_MIB);
        report.at_most("resident after them", at_rest_mib(process)?, "MiB", during + MAX_LEFT_MIB);

        let undo = || {
            node.ip("link set wan1 up");
            node.batch(nodes::static_routes(routes));
            eventually("the end of the outage", || findings() == 0.0);
            at_rest_mib(process)
        };
        let (after, peak) = (undo()?, peak_mib(process)?);
        report.at_most("the undo: at the peak", peak, "MiB", CHART_LIMIT_MIB);
        let target = before + (peak - before) * MAX_LEFT_SHARE;
        report.at_most("resident after the undo", after, "MiB", target);
        outage()?;
        report.at_most("resident after a second outage", undo()?, "MiB", after + MAX_LEFT_MIB);
    }
    Ok(())
}

/// The daemon gives memory back a moment after it has done its work.
fn at_rest_mib(process: &Process) -> Result<f64> {
    meter::wait_until_asleep(process)?;
    sleep(Duration::from_secs(3));
    resident_mib(process)
}

/// Each user must see a finding of this `kind`.
fn ask_at_once(daemon: &Daemon, kind: &str) -> Result<()> {
    for mut user in [(); USERS].map(|()| daemon.cli("status").start()) {
        let outcome = user.wait();
        ensure!(outcome.stdout.contains(kind), "`status` failed: {}", outcome.stderr);
    }
    Ok(())
}

/// The clients all ask for the status before any reads. Each leaves after the start of its answer.
fn come_and_go(daemon: &Daemon) -> Result<()> {
    let ask = |_| -> Result<UnixStream> {
        let mut client = UnixStream::connect(daemon.socket())?;
        client.set_read_timeout(Some(netdrift_tests::timeout()))?;
        client.write_all(b"\"status\"\n")?;
        Ok(client)
    };
    for mut client in (0..CROWD).map(ask).collect::<Result<Vec<UnixStream>>>()? {
        let mut start = [0; 9];
        client.read_exact(&mut start)?;
        ensure!(start == *b"{\"status\"", "a client got no status");
    }
    Ok(())
}
