//! Starts daemons, and measures what a process has used.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use netdrift_tests::{Daemon, Node, Process, Run};

pub const SOURCES: [&str; 2] = ["ebpf", "netlink"];
/// The chart's limit on memory.
pub const CHART_LIMIT_MIB: f64 = 128.0;
pub const QUIET: Duration = Duration::from_millis(250);

/// Starts a daemon with the default debounce, which the harness would otherwise shorten.
pub fn daemon(node: &Node, events: &str) -> Daemon {
    daemon_with(node, events, "")
}

pub fn daemon_with(node: &Node, events: &str, config: &str) -> Daemon {
    launch(node, events, config, Daemon::PORT)
}

/// Starts a daemon for each of the `SOURCES` on one node.
pub fn side_by_side(node: &Node) -> [Daemon; 2] {
    [0, 1].map(|at| launch(node, SOURCES[at], "", Daemon::PORT + at as u16))
}

/// Each daemon has a new state folder, so that it finds nothing of an earlier one on the same node.
fn launch(node: &Node, events: &str, config: &str, port: u16) -> Daemon {
    let name = (0..).map(|n| format!("daemon{n}")).find(|name| !node.path(name).exists());
    let launch = Daemon::on(node).named(&name.unwrap_or_default(), port).events(events);
    launch.config(&format!("[debounce]\n{config}")).start()
}

/// The ids of the process and of its children.
fn family(process: &Process) -> impl Iterator<Item = u32> {
    process.children().into_iter().chain([process.pid()])
}

/// The folder in `/proc` of each thread of the process and of its children.
fn threads(process: &Process) -> impl Iterator<Item = PathBuf> {
    let lists = family(process).flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")));
    lists.flatten().flatten().map(|thread| thread.path())
}

/// Sums a field of the scheduler's statistics over the threads of the process and of its children.
fn scheduled(process: &Process, field: usize) -> Result<u64> {
    // A thread may end before its file is read.
    let files = threads(process).flat_map(|thread| fs::read_to_string(thread.join("schedstat")));
    let number = |statistics: String| -> Result<u64> {
        Ok(statistics.split_whitespace().nth(field).context("no scheduler statistics")?.parse()?)
    };
    files.map(number).sum()
}

/// Waits until the process and its children have not run for a tenth of a second, and neither want to
/// run nor wait for the disk. It asks only the kernel, so it costs them nothing.
pub fn wait_until_asleep(process: &Process) -> Result<()> {
    let is_asleep = |thread: PathBuf| {
        fs::read_to_string(thread.join("stat")).is_ok_and(|stat| stat.contains(") S "))
    };
    for _ in 0..600 {
        let before = scheduled(process, 0)?;
        std::thread::sleep(Duration::from_millis(100));
        if threads(process).all(is_asleep) && scheduled(process, 0)? == before {
            return Ok(());
        }
    }
    bail!("the daemon has been busy for a minute")
}

pub fn cpu_ms(process: &Process) -> Result<f64> {
    Ok(scheduled(process, 0)? as f64 / 1e6)
}

pub fn wakeups(process: &Process) -> Result<u64> {
    scheduled(process, 2)
}

/// The processor time that `process` uses while `work` runs.
pub fn cpu_ms_during(process: &Process, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let before = cpu_ms(process)?;
    work()?;
    Ok(cpu_ms(process)? - before)
}

/// The whole machine's processor time, in ticks.
#[derive(Clone, Copy)]
pub struct Ticks {
    all: f64,
    busy: f64,
    stolen: f64,
}

impl Ticks {
    pub fn now() -> Result<Self> {
        let stat = fs::read_to_string("/proc/stat")?;
        let fields: Vec<f64> =
            stat.split_whitespace().skip(1).take(8).flat_map(str::parse).collect();
        let [_, _, _, idle, waiting, _, _, stolen] = fields[..] else {
            bail!("/proc/stat has too few fields");
        };
        let all = fields.iter().sum();
        Ok(Self { all, busy: all - idle - waiting - stolen, stolen })
    }

    /// Returns the share of processor time that a hypervisor has given to others since this
    /// reading.
    pub fn stolen_share(self) -> Result<f64> {
        Self::now().map(|now| (now.stolen - self.stolen) / (now.all - self.all))
    }
}

/// Waits until the machine is idle. The kernel goes on tearing down a large namespace for a minute
/// after its last process has ended.
pub fn wait_until_idle() -> Result<()> {
    for _ in 0..240 {
        let before = Ticks::now()?;
        std::thread::sleep(Duration::from_secs(1));
        let after = Ticks::now()?;
        if after.busy - before.busy < (after.all - before.all) / 30.0 {
            return Ok(());
        }
    }
    bail!("the machine is busy with something else")
}

/// The resident memory of the process and its children, in which a page that they share counts once.
///
/// It counts the distinct physical pages in their page tables. Unlike in PSS, a page therefore counts
/// in full however many other processes map it, as they do with libc and the binary.
pub fn resident_mib(process: &Process) -> Result<f64> {
    const PRESENT: u64 = 1 << 63;
    const FRAME_NUMBER: u64 = (1 << 55) - 1;
    const ENTRY_BYTES: u64 = 8;
    let page: u64 = Command::new("getconf").arg("PAGESIZE").succeed().stdout.trim().parse()?;
    let mut frames: HashSet<u64> = HashSet::new();
    for pid in family(process) {
        let page_map = File::open(format!("/proc/{pid}/pagemap"))?;
        let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
        for line in maps.lines().filter(|line| !line.ends_with("[vsyscall]")) {
            let mut bounds = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16));
            let (Some(Ok(start)), Some(Ok(end))) = (bounds.next(), bounds.next()) else {
                bail!("a mapping has no addresses: {line}");
            };
            let mut entries = vec![0; ((end - start) / page * ENTRY_BYTES) as usize];
            page_map.read_exact_at(&mut entries, start / page * ENTRY_BYTES)?;
            let entries = entries.as_chunks().0.iter().map(|entry| u64::from_ne_bytes(*entry));
            frames.extend(
                entries.filter(|entry| entry & PRESENT != 0).map(|entry| entry & FRAME_NUMBER),
            );
        }
    }
    ensure!(frames.len() > 1, "the kernel hides the pages' numbers");
    Ok((frames.len() as u64 * page) as f64 / f64::from(1 << 20))
}

/// The resident memory of a daemon that has published a change and has been scraped. One that has done
/// neither has less of its code in memory.
pub fn resident_in_use_mib(daemon: &Daemon) -> Result<f64> {
    for change in ["link add used0 type bridge", "link del used0"] {
        daemon.node().ip(change);
        std::thread::sleep(QUIET * 2);
        wait_until_asleep(&daemon.process)?;
        daemon.metrics();
    }
    resident_mib(&daemon.process)
}

/// The sum of the peaks of the process and its children. The kernel keeps only a total for each, so
/// a page that they share counts twice here.
pub fn peak_mib(process: &Process) -> Result<f64> {
    status_mib(process, "VmHWM")
}

pub fn heap_mib(process: &Process) -> Result<f64> {
    status_mib(process, "RssAnon")
}

/// Adds up a size in `/proc/PID/status` over the process and its children.
fn status_mib(process: &Process, field: &str) -> Result<f64> {
    let of_one = |pid| -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(line.context("no such size")?.trim_end_matches(" kB").trim().parse::<f64>()? / 1024.0)
    };
    family(process).map(of_one).sum()
}

pub fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub fn elapsed_ms<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    ms(start.elapsed())
}

pub fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100).max(1) - 1]
}

pub fn median(values: Vec<f64>) -> f64 {
    percentile(values, 50)
}
