//! Measures the daemon while nothing happens: on the node with everything, and then on a small node
//! and a router. The two groups cannot run side by side, since every daemon pays for the
//! connections and the links of all namespaces.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use netdrift_tests::Daemon;

use super::meter::{self, SOURCES, cpu_ms, ms, resident_in_use_mib, wakeups};
use super::nodes::{self, Shared};
use super::report::Report;
use super::{churn, neighbours};

/// For its first minute the daemon polls more often. A span of whole minutes after that has one
/// periodic read in each minute.
const WARM_UP: Duration = Duration::from_secs(70);
/// Two kinds of work can be too rare to fall into a span. The daemon holds each to a share of a core,
/// and that whole share is added, in per cent, whether or not the work fell into the span too. The
/// first is the full dump of large tables, which gets 1/4,000.
const FULL_DUMPS: f64 = 0.025;
/// The second is each family's sample of the connections. It gets 1/10,000, and 5 ms more each time.
const SOCKET_SAMPLES: f64 = 2.0 * (0.01 + 0.002);

/// What an idle daemon uses.
struct Usage {
    /// The share of a core, in per cent.
    share: f64,
    wakeups_a_minute: f64,
    resident_mib: f64,
}

/// The first warm-up is used for a measurement that counts no idle time.
pub fn run(report: &mut Report, shared: &mut Shared) -> Result<()> {
    let [tenth, whole] = shared.everything()?;
    let daemons =
        [&tenth.node, &whole.node, &whole.gateway].map(|node| meter::daemon(node, "ebpf"));
    // The span includes the fifth minute, in which the daemon reads its large chains again.
    let [tenth, whole, sockets] = measure(daemons, 4, || neighbours::run(report))?;
    report.heading("Idle with everything, with eBPF");
    for (size, usage) in [("a tenth", tenth), ("whole", whole)] {
        usage.report(report, size, FULL_DUMPS + SOCKET_SAMPLES, 0.2);
        report.figure(&format!("{size}: resident"), usage.resident_mib, "MiB");
    }
    churn::run(report, &shared.veths)?;

    shared.end_all_but_router();
    let router = &*shared.router;
    let small = SOURCES.map(|_| nodes::with_links(10));
    meter::wait_until_idle()?;
    let [ebpf, netlink] = [0, 1].map(|at| meter::daemon(&small[at], SOURCES[at]));
    let [ebpf_router, netlink_router] = meter::side_by_side(router);
    let daemons = [ebpf, ebpf_router, netlink, netlink_router];
    let usages = measure(daemons, 2, || Ok(()))?;
    report.heading("Idle with ten links, and with 1,000,000 routes");
    for (events, [small, router]) in SOURCES.into_iter().zip(usages.as_chunks().0) {
        small.report(report, &format!("ten links, {events}"), 0.0, 0.02);
        report.at_most(&format!("ten links, {events}: resident"), small.resident_mib, "MiB", 12.0);
        router.report(report, &format!("1,000,000 routes, {events}"), FULL_DUMPS, 0.05);
    }
    let added = sockets.share + SOCKET_SAMPLES - usages[0].share;
    report.at_most("what 200,000 connections add: share of a core", added, "%", 0.05);
    let added = sockets.resident_mib - usages[0].resident_mib;
    report.figure("what 200,000 connections add: resident", added, "MiB");
    Ok(())
}

/// Measures daemons that have just started, for `minutes` after their warm-up. `meanwhile` runs
/// during the warm-up.
fn measure<const N: usize>(
    daemons: [Daemon; N],
    minutes: u32,
    meanwhile: impl FnOnce() -> Result<()>,
) -> Result<[Usage; N]> {
    let start = Instant::now();
    meanwhile()?;
    sleep(WARM_UP.saturating_sub(start.elapsed()));
    let sample = |daemon: &Daemon| Ok((cpu_ms(&daemon.process)?, wakeups(&daemon.process)?));
    let before: Vec<(f64, u64)> = daemons.iter().map(sample).collect::<Result<_>>()?;
    let span = Duration::from_secs(60) * minutes;
    sleep(span);
    let after: Vec<(f64, u64)> = daemons.iter().map(sample).collect::<Result<_>>()?;
    let mut usages: Vec<Usage> = Vec::new();
    for ((daemon, before), after) in daemons.iter().zip(before).zip(after) {
        ensure!(daemon.drift().is_empty(), "an idle node drifted: {:?}", daemon.drift());
        usages.push(Usage {
            share: (after.0 - before.0) / ms(span) * 100.0,
            wakeups_a_minute: (after.1 - before.1) as f64 / f64::from(minutes),
            resident_mib: resident_in_use_mib(daemon)?,
        });
    }
    usages.try_into().map_err(|_| anyhow::anyhow!("a daemon was not measured"))
}

impl Usage {
    /// `rare_work` is the share of a core to add for work that the span may have missed.
    fn report(&self, report: &mut Report, name: &str, rare_work: f64, target: f64) {
        if rare_work > 0.0 {
            report.figure(&format!("{name}: share of a core in the span"), self.share, "%");
        }
        report.at_most(&format!("{name}: share of a core"), self.share + rare_work, "%", target);
        report.figure(&format!("{name}: wake-ups a minute"), self.wakeups_a_minute, "");
    }
}
