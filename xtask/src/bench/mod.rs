//! Measures netdrift beside `ip monitor` and node_exporter, each in a namespace of its own.

mod changes;
mod churn;
mod firewall;
mod fleet;
mod full_table;
mod hook;
mod idle;
mod kube_proxy;
mod latency;
mod messages;
mod meter;
mod neighbours;
mod nodes;
mod outage;
mod raw_dump;
mod report;
mod routes;
mod scrape;
mod sockets;

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use netdrift_tests::paths;

use self::nodes::Shared;
use self::report::Report;
use crate::{package, shell, tools};

#[derive(clap::Args)]
pub struct Options {
    /// Only these; all of them take about 30 minutes
    parts: Vec<Part>,
}

/// The parts run in this order, since the last two keep connections that would disturb the others.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Hook,
    Messages,
    Scrape,
    Outage,
    Bgp,
    Firewall,
    Fleet,
    FullTable,
    Latency,
    Changes,
    Idle,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(shell::is_root(), "the benchmark makes namespaces and loads eBPF, so it needs root");
    // The harness takes its binary from the environment.
    if env::var_os(paths::BINARY_VARIABLE).is_none() {
        tools::fetch(&["iproute2", "iptables", "prometheus", "node-exporter", "perf"])?;
        let mut again = Command::new(env::current_exe()?);
        again
            .args(env::args_os().skip(1))
            .env(paths::BINARY_VARIABLE, package::binaries::native()?);
        return shell::run(&mut again);
    }
    // A slow result should be reported as a figure, and not end the run.
    netdrift_tests::extend_timeout();
    let mut report = Report::start()?;
    let mut shared = Shared::new();
    let is_wanted = |part: &&Part| options.parts.is_empty() || options.parts.contains(part);
    for part in Part::value_variants().iter().filter(is_wanted) {
        meter::wait_until_idle()?;
        let (start, began) = (meter::Ticks::now()?, Instant::now());
        match part {
            Part::Hook => hook::run(&mut report),
            Part::Messages => messages::run(&mut report),
            Part::Scrape => scrape::run(&mut report),
            Part::Outage => outage::run(&mut report),
            Part::Bgp => routes::bgp(&mut report),
            Part::Firewall => firewall::run(&mut report),
            Part::Fleet => fleet::run(&mut report),
            Part::FullTable => full_table::run(&mut report, &shared.router),
            Part::Latency => latency::run(&mut report, &shared.veths),
            Part::Changes => changes::run(&mut report, &mut shared),
            Part::Idle => idle::run(&mut report, &mut shared),
        }?;
        report.figure("time that this part took", began.elapsed().as_secs() as f64, "s");
        report.figure(
            "time that the hypervisor took meanwhile",
            start.stolen_share()? * 100.0,
            "%",
        );
    }
    report.finish()
}
