//! Measures what one change costs on each large node, beside the same change on a small node.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Node};

use super::latency::Changer;
use super::meter::{self, CHART_LIMIT_MIB, QUIET, cpu_ms, peak_mib, resident_mib};
use super::nodes::{self, Shared, WATCH_BGP_ROUTES};
use super::report::Report;

/// Each kind of change, with the command that makes it and the command that takes it back. The last
/// kind is only for nodes with watched routes.
const KINDS: [(&str, [&str; 2]); 5] = [
    ("an MTU", ["link set wan0 mtu 1400", "link set wan0 mtu 1500"]),
    ("an address", ["addr add 203.0.113.7/24 dev wan0", "addr del 203.0.113.7/24 dev wan0"]),
    ("a static route", ["route add 172.30.0.0/16 via 192.0.2.2", "route del 172.30.0.0/16"]),
    ("a policy rule", ["rule add pref 50 to 172.31.0.0/16 lookup 7", "rule del pref 50"]),
    (
        "a watched route",
        [
            "route replace 11.0.0.0/24 via 192.0.2.2 proto bgp",
            "route replace 11.0.0.0/24 via 192.0.2.1 proto bgp",
        ],
    ),
];
/// How many changes of each kind are made on each node.
const CHANGES: usize = 4;
/// The least time from one change on a node to the next. The daemon's last write about a change
/// comes a second after it is published.
const INTERVAL: Duration = Duration::from_millis(1400);
/// The most that a change may cost, as a multiple of its cost on the small node.
const MAX_FACTOR: f64 = 10.0;
/// The most that ten times the size may take, as a multiple. It leaves room for tables that grow in
/// steps.
const LINEAR: f64 = 15.0;

pub fn run(report: &mut Report, shared: &mut Shared) -> Result<()> {
    report.heading("One change on a small node, with eBPF");
    let mut plain = start(&Node::with_uplinks(), "")?;
    let watching = start(&nodes::with_bgp_routes(1), WATCH_BGP_ROUTES)?;
    let mut small: Vec<f64> = Vec::new();
    for (kind, commands) in KINDS {
        let daemon = if small.len() + 1 < KINDS.len() { &plain } else { &watching };
        let [cost] = cpu_ms_each([daemon], commands)?;
        report.figure(kind, cost, "ms");
        small.push(cost);
    }
    memory(report, "small", &mut plain)?;
    drop((plain, watching));

    let mut compare = |title: &str, nodes: [Node; 2], config: &str| -> Result<()> {
        report.heading(&format!("One change on a node with {title}"));
        let [mut tenth, mut whole] = [start(&nodes[0], config)?, start(&nodes[1], config)?];
        let kinds = KINDS.len() - usize::from(config != WATCH_BGP_ROUTES);
        for ((kind, commands), small) in KINDS.into_iter().zip(&small).take(kinds) {
            let costs = cpu_ms_each([&tenth, &whole], commands)?;
            for (size, cost) in ["a tenth", "whole"].into_iter().zip(costs) {
                report.at_most(&format!("{size}: {kind}"), cost, "ms", small * MAX_FACTOR);
            }
        }
        let at_a_tenth = memory(report, "a tenth", &mut tenth)?;
        let growth = memory(report, "whole", &mut whole)? / at_a_tenth;
        report.at_most("heap at rest, against a tenth's", growth, "times", LINEAR);
        Ok(())
    };
    compare("3,000 macvlans", [300, 3000].map(nodes::with_macvlans), "")?;
    let title = "15,000 static routes and 5,000 rules";
    compare(title, [1500, 15_000].map(nodes::with_routes_and_rules), "")?;
    compare("90,000 watched routes", [9000, 90_000].map(nodes::with_bgp_routes), WATCH_BGP_ROUTES)?;
    compare("20,000 addresses", [2000, 20_000].map(nodes::with_addresses), "")?;
    compare("5,000 veths", [nodes::with_links(500), shared.veths.clone()], "")?;
    compare("everything", shared.everything()?.each_ref().map(|each| each.node.clone()), "")
}

/// Starts a daemon, and waits until it has stored its baseline and the machine is idle.
fn start(node: &Node, config: &str) -> Result<Daemon> {
    let daemon = meter::daemon_with(node, "ebpf", config);
    meter::wait_until_idle()?;
    Ok(daemon)
}

/// Returns each daemon's mean CPU time for a change, with its writes and with one scrape. Nothing
/// else asks the daemon anything meanwhile. The daemons take turns, which saves waiting.
fn cpu_ms_each<const N: usize>(daemons: [&Daemon; N], commands: [&str; 2]) -> Result<[f64; N]> {
    let published = |daemon: &Daemon| daemon.metric("netdrift_changes_total");
    let mut counts = daemons.map(published);
    let mut changers: Vec<Changer> =
        daemons.iter().map(|daemon| Changer::new(daemon.node())).collect::<Result<_>>()?;
    let mut costs = [0.0; N];
    for (cost, daemon) in costs.iter_mut().zip(daemons) {
        *cost -= cpu_ms(&daemon.process)?;
    }
    for (round, command) in commands.into_iter().cycle().take(CHANGES).enumerate() {
        let (first, mut last) = (Instant::now(), Instant::now());
        for ((daemon, changer), count) in daemons.iter().zip(&mut changers).zip(&mut counts) {
            last = Instant::now();
            changer.send(command)?;
            sleep(QUIET);
            meter::wait_until_asleep(&daemon.process)?;
            let before = std::mem::replace(count, published(daemon));
            ensure!(*count > before, "`{command}` was not published");
        }
        let start = if round + 1 < CHANGES { first } else { last };
        sleep(INTERVAL.saturating_sub(start.elapsed()));
    }
    for (cost, daemon) in costs.iter_mut().zip(daemons) {
        meter::wait_until_asleep(&daemon.process)?;
        *cost = (*cost + cpu_ms(&daemon.process)?) / CHANGES as f64;
    }
    Ok(costs)
}

/// Reports the memory at rest, and its peak over the run so far and over a restart, which also loads
/// the stored network. Returns the heap at rest.
fn memory(report: &mut Report, size: &str, daemon: &mut Daemon) -> Result<f64> {
    report.figure(&format!("{size}: resident at rest"), resident_mib(&daemon.process)?, "MiB");
    let (heap, first) = (meter::heap_mib(&daemon.process)?, peak_mib(&daemon.process)?);
    report.at_most(&format!("{size}: at the peak"), first, "MiB", CHART_LIMIT_MIB);
    daemon.restart();
    meter::wait_until_asleep(&daemon.process)?;
    let restarted = peak_mib(&daemon.process)?;
    report.at_most(&format!("{size}: at the peak of a restart"), restarted, "MiB", CHART_LIMIT_MIB);
    Ok(heap)
}
