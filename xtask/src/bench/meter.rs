//! What a process has used, and the nodes that it is measured on.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use netdrift_tests::{Daemon, Node, Process, bgp_routes, lines};

pub const SOURCES: [&str; 2] = ["ebpf", "netlink"];
pub const GATEWAY: &str = "192.0.2.1";
pub const QUIET: Duration = Duration::from_millis(250);

/// Starts a daemon with the default debounce, which the harness would otherwise shorten.
pub fn daemon(node: &Node, events: &str) -> Daemon {
    Daemon::on(node).config("[debounce]").events(events).start()
}

/// A node with two uplinks, and veths that are up until it has `links` links.
pub fn node_with_links(links: usize) -> Node {
    let node = Node::with_uplinks();
    // No router answers, so each link would go on asking. With thousands, the kernel's work for that
    // comes in waves that hold any process up for tens of milliseconds.
    node.sysctl("ipv6/conf/default/router_solicitations", "0");
    let pair = |n: usize| format!("link add va{n} up type veth peer name vb{n}\nlink set vb{n} up");
    node.batch(lines(0..links.saturating_sub(5).div_ceil(2), pair));
    // The kernel passes carrier on at a limited rate, and only then gives out IPv6 addresses.
    let at_rest = || {
        node.ip("-brief link").stdout.matches(" UP ").count() + 1 >= links
            && node.ip("-6 address show tentative").stdout.is_empty()
    };
    netdrift_tests::eventually_within(Duration::from_secs(180), "the links to come up", at_rest);
    node
}

/// A node with two uplinks, and a million BGP routes through the first.
pub fn router() -> Node {
    let node = Node::with_uplinks();
    node.batch(bgp_routes(0..1_000_000, GATEWAY));
    node
}

/// Sums a field of the scheduler's statistics over the threads of the process and of its children.
fn scheduled(process: &Process, field: usize) -> Result<u64> {
    let mut total = 0;
    let pids = process.children().into_iter().chain([process.pid()]);
    for thread in pids.flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task"))).flatten() {
        let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
        total += statistics
            .split_whitespace()
            .nth(field)
            .context("no scheduler statistics")?
            .parse::<u64>()?;
    }
    Ok(total)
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
    for _ in 0..120 {
        let before = Ticks::now()?;
        std::thread::sleep(Duration::from_secs(2));
        let after = Ticks::now()?;
        if after.busy - before.busy < (after.all - before.all) / 30.0 {
            return Ok(());
        }
    }
    bail!("the machine is busy with something else")
}

/// A size from `/proc/PID/status`, such as `VmRSS`.
/// Adds up a size in the status of the process and of its children. A page that they share counts twice.
pub fn memory_mib(process: &Process, field: &str) -> Result<f64> {
    let of_one = |pid| -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(line.context("no such size")?.trim_end_matches(" kB").trim().parse::<f64>()? / 1024.0)
    };
    process.children().into_iter().chain([process.pid()]).map(of_one).sum()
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
