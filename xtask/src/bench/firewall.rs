//! Measures the daemon and its child beside 50,000 rules of the kind that kube-proxy writes.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use netdrift_tests::{Daemon, Node, Run, host, lines};

use super::kube_proxy::{self, SERVICES, sync};
use super::meter::{self, cpu_ms_during, elapsed_ms, median, ms, peak_mib, resident_mib};
use super::report::Report;

/// The syncs go on long enough to include one periodic read.
const SYNCS: u32 = 65;
/// This is longer than a change takes to be polled for, to settle and to be read.
const SETTLING: Duration = Duration::from_secs(6);
const ROUNDS: usize = 3;

/// A field of a file in `/proc`, by its position after the text `start`.
fn number_after(file: &str, start: &str, position: usize) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let (_, rest) = text.rsplit_once(start).context("a field is missing")?;
    Ok(rest.split_whitespace().nth(position).context("a field is missing")?.parse()?)
}

/// The processor time of the programs that `work` runs to their end.
fn programs_cpu_ms(work: impl FnOnce()) -> Result<f64> {
    let ticks = || {
        Ok::<f64, anyhow::Error>(
            number_after("/proc/self/stat", ") ", 13)? + number_after("/proc/self/stat", ") ", 14)?,
        )
    };
    let before = ticks()?;
    work();
    Ok((ticks()? - before) * 10.0)
}

/// Returns how long `work` takes, and by how many MiB the kernel's own memory rises at most meanwhile.
fn time_and_kernel_memory(work: impl FnOnce()) -> Result<(f64, f64)> {
    let used = || {
        Ok::<f64, anyhow::Error>(
            (number_after("/proc/meminfo", "SUnreclaim:", 0)?
                + number_after("/proc/meminfo", "VmallocUsed:", 0)?)
                / 1024.0,
        )
    };
    let (before, is_done) = (used()?, AtomicBool::new(false));
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = before;
            while !is_done.load(Ordering::Relaxed) {
                peak = peak.max(used().unwrap_or(0.0));
                sleep(Duration::from_millis(10));
            }
            peak
        });
        let time = elapsed_ms(work);
        is_done.store(true, Ordering::Relaxed);
        Ok((time, sampler.join().ok().context("the sampler failed")? - before))
    })
}

pub fn run(report: &mut Report) -> Result<()> {
    for back_end in ["nft", "legacy"] {
        report.heading(&format!(
            "51,000 of kube-proxy's rules in 18,000 chains, iptables-{back_end}"
        ));
        let (node, iptables) = (Node::with_uplinks(), format!("iptables-{back_end}"));
        let restore = |rules: &str| kube_proxy::restore(&node, &iptables, rules);
        let sync_one = |number: usize| restore(&sync(SERVICES, number..number + 1, number));
        kube_proxy::install(&node, &iptables, SERVICES);
        let everything = sync(SERVICES, 0..SERVICES, 0);
        let alone_mib = writer(report, &node, || restore(&everything))?;

        let daemon = meter::daemon(&node, "ebpf");
        // Reading the kernel's types at start takes more than anything later.
        for pid in daemon.process.children().into_iter().chain([daemon.process.pid()]) {
            fs::write(format!("/proc/{pid}/clear_refs"), "5")?;
        }
        let save = programs_cpu_ms(|| drop(node.command(format!("{iptables}-save")).succeed()))?;
        report.figure("iptables-save: processor time", save, "ms");
        let cpu_until_settled = |command: &str| {
            cpu_ms_during(&daemon.process, || {
                node.sh(command);
                sleep(SETTLING);
                Ok(())
            })
        };
        // The polling in that time would have taken place anyway.
        let polling = cpu_until_settled("true")?;
        let change = |round: usize| {
            let command = format!("{iptables} -A INPUT -s {} -j DROP", host(round));
            Ok(cpu_until_settled(&command)? - polling)
        };
        let costs: Vec<f64> = (0..ROUNDS).map(change).collect::<Result<_>>()?;
        ensure!(daemon.log().len() == ROUNDS, "a changed rule was not found");
        report.at_most("one changed rule: processor time", median(costs), "ms", save / 20.0);

        let start = Instant::now();
        let cpu = cpu_ms_during(&daemon.process, || {
            for round in 1..=SYNCS {
                sync_one(round as usize);
                sleep((Duration::from_secs(1) * round).saturating_sub(start.elapsed()));
            }
            Ok(())
        })?;
        report.figure("syncs a second", f64::from(SYNCS) / start.elapsed().as_secs_f64(), "");
        report.at_most("those syncs: share of a core", cpu / ms(start.elapsed()) * 100.0, "%", 1.0);
        ensure!(daemon.log().len() == ROUNDS, "a sync counted as a change");
        daemon.cli("accept").succeed();
        report.at_most(
            "the daemon and its child: memory",
            resident_mib(&daemon.process)?,
            "MiB",
            32.0,
        );
        // The kernel copies a table of iptables-legacy out in one piece, so no reader can take less.
        let table = if back_end == "legacy" { alone_mib } else { 0.0 };
        report.at_most("at their peak", peak_mib(&daemon.process)?, "MiB", 32.0 + table);

        why(report, &daemon, sync_one)?;

        let own = lines(0..100_000, |number| format!("-A own -s {} -j DROP", host(number)));
        restore(&format!("*raw\n:own -\n{own}COMMIT\n"));
        let time = elapsed_ms(|| drop(daemon.cli("accept --dry-run").outcome()));
        ensure!(
            daemon.status()["checks"]["baseline"]["success"] == false,
            "the limit was not reached"
        );
        report.at_most(
            "with 100,000 other rules: time until the section fails",
            time,
            "ms",
            2000.0,
        );
    }
    Ok(())
}

/// Times the whole command for the last service. A sync comes before each, so that no rule is known yet.
fn why(report: &mut Report, daemon: &Daemon, sync: impl Fn(usize)) -> Result<()> {
    let (command, mut times) = (format!("why {}:80", host(SERVICES - 1)), Vec::new());
    for round in 100..100 + ROUNDS {
        sync(round);
        sleep(Duration::from_secs(1));
        let mut printed = String::new();
        times.push(elapsed_ms(|| printed = daemon.cli(&command).outcome().stdout));
        ensure!(printed.starts_with("Passes") && printed.contains("KUBE-SEP-"), "{printed}");
    }
    report.at_most("`why` for a service", median(times), "ms", 100.0);
    Ok(())
}

/// Compares a full sync with and without a daemon. The two take turns, since the machine's speed drifts.
/// Returns the kernel's memory for a sync, which for iptables-legacy is the size of the table.
fn writer(report: &mut Report, node: &Node, full_sync: impl Fn()) -> Result<f64> {
    let mut results: [Vec<(f64, f64)>; 2] = Default::default();
    for _ in 0..ROUNDS {
        for (results, is_watched) in results.iter_mut().zip([false, true]) {
            let _daemon = is_watched.then(|| Daemon::on(node).named("beside", 10_948).start());
            sleep(Duration::from_secs(2));
            results.push(time_and_kernel_memory(&full_sync)?);
        }
    }
    let [alone, watched] = results.map(|results| {
        let (times, memory): (Vec<f64>, Vec<f64>) = results.into_iter().unzip();
        (median(times), median(memory))
    });
    report.figure("a full sync alone", alone.0, "ms");
    report.at_most("a full sync beside the daemon", watched.0, "ms", alone.0 * 1.05);
    report.figure("a full sync alone: kernel memory", alone.1, "MiB");
    // Sampling misses the very peak by about this much.
    report.at_most("a full sync beside the daemon: kernel memory", watched.1, "MiB", alone.1 + 2.0);
    Ok(alone.1)
}
