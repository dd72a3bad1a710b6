//! Measures the daemon while nothing happens, on a small node and on a router.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use netdrift_tests::Daemon;

use super::meter::{self, SOURCES, cpu_ms, ms, wakeups};
use super::report::Report;

const MINUTES: u32 = 30;
const WALKS: &str = "netdrift_table_walks_total";

pub fn run(report: &mut Report) -> Result<()> {
    report.heading("Idle for half an hour");
    let mut daemons: Vec<(String, f64, Daemon)> = Vec::new();
    for events in SOURCES {
        let small = meter::daemon(&meter::node_with_links(10), events);
        daemons.push((format!("ten links, {events}"), 0.02, small));
        let router = meter::daemon(&meter::router(), events);
        daemons.push((format!("1,000,000 routes, {events}"), 0.05, router));
    }
    let walks: Vec<f64> = daemons.iter().map(|(.., daemon)| daemon.metric(WALKS)).collect();
    sleep(Duration::from_secs(5));
    let sample = || -> Result<Vec<(f64, u64)>> {
        let processes = daemons.iter().map(|(.., daemon)| &daemon.process);
        processes.map(|process| Ok((cpu_ms(process)?, wakeups(process)?))).collect()
    };
    let (before, span) = (sample()?, Duration::from_secs(60) * MINUTES);
    sleep(span);
    let after = sample()?;
    for (at, (name, target, daemon)) in daemons.iter().enumerate() {
        let (cpu, woken) = (after[at].0 - before[at].0, after[at].1 - before[at].1);
        report.at_most(&format!("{name}: share of a core"), cpu / ms(span) * 100.0, "%", *target);
        report.figure(&format!("{name}: wake-ups a minute"), woken as f64 / f64::from(MINUTES), "");
        report.figure(&format!("{name}: walks"), daemon.metric(WALKS) - walks[at], "");
    }
    Ok(())
}
