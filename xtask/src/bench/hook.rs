//! What the notifier hook adds to each callback of a chain.
//!
//! Setting a link's queue length runs the netdevice chain and little else. The tracepoint fires
//! for each of the chain's callbacks; the hook reports one, and only in its own namespace.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use netdrift_tests::{Daemon, Node};

use super::meter::{elapsed_ms, percentile};
use super::report::Report;

const SETTING: &str = "/sys/class/net/idle0/tx_queue_len";
/// The number of changes in a round. They all fit in the ring buffer, in case the daemon falls
/// behind.
const WRITES: u32 = 5000;
const ROUNDS: usize = 40;

pub fn run(report: &mut Report) -> Result<()> {
    report.heading("The notifier hook");
    let (node, elsewhere) = (Node::empty(), Node::empty());
    node.ip("link add idle0 type bridge");
    let callbacks = callbacks_per_change(&node)?;
    let (mut bare, mut ignored, mut reported) = (f64::MAX, f64::MAX, f64::MAX);
    for _ in 0..5 {
        let with_daemon_on = |home: &Node| {
            let _daemon = Daemon::on(home).events("notifier").start();
            ns_per_change(&node)
        };
        bare = bare.min(ns_per_change(&node)?);
        ignored = ignored.min(with_daemon_on(&elsewhere)?);
        reported = reported.min(with_daemon_on(&node)?);
    }
    report.figure("a change that runs the netdevice chain, with no hook", bare, "ns");
    report.figure("callbacks on that chain", callbacks, "");
    report.figure("added to a callback that the hook ignores", (ignored - bare) / callbacks, "ns");
    report.figure("added to the callback that it reports", reported - ignored, "ns");
    Ok(())
}

/// Returns the cost of a change in the fastest round, which is the one that nothing else disturbed.
fn ns_per_change(node: &Node) -> Result<f64> {
    let setting = File::options().write(true).open(node.inside(SETTING))?;
    let round = || {
        let mut written = Ok(());
        let elapsed = elapsed_ms(|| {
            written = (0..WRITES)
                .try_for_each(|n| setting.write_all_at(if n % 2 == 0 { b"10" } else { b"20" }, 0))
        });
        written.map(|()| elapsed * 1e6 / f64::from(WRITES))
    };
    Ok(percentile(node.enter(|| (0..ROUNDS).map(|_| round()).collect::<Result<_, _>>())?, 0))
}

fn callbacks_per_change(node: &Node) -> Result<f64> {
    let counted = node.sh(&format!(
        "mount -t tracefs tracefs /sys/kernel/tracing; perf stat -x, -e notifier:notifier_run sh \
         -c 'echo 30 > {SETTING}'"
    ));
    let line = counted.stderr.lines().find(|line| line.contains("notifier_run"));
    Ok(line.and_then(|line| line.split(',').next()).context("perf counted nothing")?.parse()?)
}
