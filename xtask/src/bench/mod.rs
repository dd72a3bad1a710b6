//! Measures netdrift beside `ip monitor` and node_exporter, each in a namespace of its own.

mod churn;
mod firewall;
mod fleet;
mod hook;
mod idle;
mod latency;
mod messages;
mod meter;
mod neighbours;
mod raw_dump;
mod report;
mod routes;
mod scaling;
mod scrape;
mod sockets;
mod tables;

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use netdrift_tests::paths;

use self::report::Report;
use crate::{package, shell, tools};

#[derive(clap::Args)]
pub struct Options {
    /// Only these; all of them take about 80 minutes, of which `idle` takes thirty
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Bgp,
    FullTable,
    Watched,
    Scrape,
    Latency,
    Churn,
    Idle,
    Hook,
    Scaling,
    Messages,
    Fleet,
    Firewall,
    Sockets,
    Neighbours,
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
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        meter::wait_until_idle()?;
        let start = meter::Ticks::now()?;
        match part {
            Part::Bgp => routes::bgp(&mut report),
            Part::FullTable => tables::full(&mut report),
            Part::Watched => tables::watched(&mut report),
            Part::Scrape => scrape::run(&mut report),
            Part::Latency => latency::run(&mut report),
            Part::Churn => churn::containers(&mut report),
            Part::Idle => idle::run(&mut report),
            Part::Hook => hook::run(&mut report),
            Part::Scaling => scaling::run(&mut report),
            Part::Messages => messages::run(&mut report),
            Part::Firewall => firewall::run(&mut report),
            Part::Sockets => sockets::run(&mut report),
            Part::Neighbours => neighbours::run(&mut report),
            Part::Fleet => fleet::run(&mut report),
        }?;
        report.figure(
            "time that the hypervisor took meanwhile",
            start.stolen_share()? * 100.0,
            "%",
        );
    }
    report.finish()
}
