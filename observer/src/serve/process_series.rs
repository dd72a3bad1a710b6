//! The standard `process_*` metrics. The `prometheus` crate's collector is not used, since it
//! parses all of the process's limits to get one, which takes a fifth of a scrape's time.

use procfs::process::Process;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{Counter, Gauge, Result};
use rustix::process::{Resource, getrlimit};

const GAUGES: [(&str, &str); 6] = [
    ("process_max_fds", "Maximum number of open file descriptors."),
    ("process_open_fds", "Number of open file descriptors."),
    ("process_resident_memory_bytes", "Resident memory size in bytes."),
    ("process_start_time_seconds", "Start time of the process since unix epoch in seconds."),
    ("process_threads", "Number of OS threads in the process."),
    ("process_virtual_memory_bytes", "Virtual memory size in bytes."),
];

pub(super) struct ProcessSeries {
    /// The daemon's own process, or `None` if `/proc` is not available.
    process: Option<Process>,
    boot_time: u64,
    cpu: Counter,
    /// One gauge for each entry of `GAUGES`, in the same order.
    gauges: Vec<Gauge>,
}

impl ProcessSeries {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            process: Process::myself().ok(),
            boot_time: procfs::boot_time_secs().unwrap_or_default(),
            cpu: Counter::new(
                "process_cpu_seconds_total",
                "Total user and system CPU time spent in seconds.",
            )?,
            gauges: GAUGES
                .iter()
                .map(|(name, help)| Gauge::new(*name, *help))
                .collect::<Result<_>>()?,
        })
    }

    fn update(&self) -> Option<()> {
        let process = self.process.as_ref()?;
        let (stat, ticks) = (process.stat().ok()?, procfs::ticks_per_second());
        let values: [u64; GAUGES.len()] = [
            getrlimit(Resource::Nofile).current.unwrap_or_default(),
            process.fd_count().unwrap_or_default() as u64,
            stat.rss * procfs::page_size(),
            self.boot_time + stat.starttime / ticks,
            stat.num_threads as u64,
            stat.vsize,
        ];
        self.gauges.iter().zip(values).for_each(|(gauge, value)| gauge.set(value as f64));
        self.cpu.reset();
        self.cpu.inc_by((stat.utime + stat.stime) as f64 / ticks as f64);
        Some(())
    }
}

impl Collector for ProcessSeries {
    fn desc(&self) -> Vec<&Desc> {
        self.gauges.iter().flat_map(Collector::desc).chain(self.cpu.desc()).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let all = |()| self.gauges.iter().flat_map(Collector::collect).chain(self.cpu.collect());
        self.update().into_iter().flat_map(all).collect()
    }
}
