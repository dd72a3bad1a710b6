//! Measures the time from a change until a scrape sees the new fingerprint.

use std::io::Write;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use netdrift_tests::{Daemon, Node};

use super::meter::{self, QUIET, SOURCES, ms, percentile};
use super::report::Report;
use super::{nodes, raw_dump};

const CHANGES: usize = 100;
const POLL: Duration = Duration::from_millis(1);

/// An `ip` that is already running, so that its start is not measured.
pub struct Changer(Child);

impl Changer {
    pub fn new(node: &Node) -> Result<Self> {
        Ok(Self(node.command("ip").args(["-batch", "-"]).stdin(Stdio::piped()).spawn()?))
    }

    pub fn send(&mut self, line: &str) -> Result<()> {
        Ok(self
            .0
            .stdin
            .as_ref()
            .context("no pipe to ip")?
            .write_all(format!("{line}\n").as_bytes())?)
    }

    /// Alternates between two changes, and returns how long each took to be published.
    pub fn toggle(
        &mut self,
        daemon: &Daemon,
        changes: [&str; 2],
        count: usize,
    ) -> Result<Vec<f64>> {
        changes.into_iter().cycle().take(count).map(|change| self.time(daemon, change)).collect()
    }

    pub fn time(&mut self, daemon: &Daemon, change: &str) -> Result<f64> {
        let before = format!("fingerprint_info{{fingerprint=\"{}\"}}", daemon.fingerprint());
        let start = Instant::now();
        self.send(change)?;
        sleep(QUIET);
        while daemon.get("/metrics").body.contains(&before) {
            ensure!(start.elapsed() < Duration::from_secs(30), "`{change}` was never published");
            // Poll less often during a long read, which would otherwise have to share its core.
            sleep(POLL.max((start.elapsed() - QUIET) / 50));
        }
        Ok(ms(start.elapsed()))
    }

    pub fn toggle_address(&mut self, daemon: &Daemon, count: usize) -> Result<Vec<f64>> {
        self.toggle(
            daemon,
            ["addr add 192.0.2.100/32 dev wan0", "addr del 192.0.2.100/32 dev wan0"],
            count,
        )
    }
}

impl Drop for Changer {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.0.wait();
    }
}

pub fn run(report: &mut Report, veths: &Node) -> Result<()> {
    report.heading("Change to published fingerprint, beyond `quiet`");
    for (links, node) in [(10, nodes::with_links(10)), (5000, veths.clone())] {
        meter::wait_until_idle()?;
        let dump = raw_dump::of_links_ms(&node)?;
        report.figure(&format!("{links} links: a raw link dump"), dump, "ms");
        let floor = percentile(scrapes_after_quiet(&meter::daemon(&node, "netlink")), 100);
        report.figure(&format!("{links} links, the probe alone: slowest of 20"), floor, "ms");
        for events in SOURCES {
            let times =
                Changer::new(&node)?.toggle_address(&meter::daemon(&node, events), CHANGES)?;
            let beyond = |percent: usize| percentile(times.clone(), percent) - ms(QUIET);
            report.figure(&format!("{links} links, {events}: median"), beyond(50), "ms");
            report.at_most(
                &format!("{links} links, {events}: 99th percentile"),
                beyond(99),
                "ms",
                10.0,
            );
        }
    }
    Ok(())
}

/// Measures how long after `quiet` a scrape ends when there is nothing to wait for. That is the
/// delay of the measurement itself.
fn scrapes_after_quiet(daemon: &Daemon) -> Vec<f64> {
    let late = |_| {
        let probe = || {
            sleep(QUIET);
            daemon.get("/metrics")
        };
        meter::elapsed_ms(probe) - ms(QUIET)
    };
    (0..20).map(late).collect()
}
