//! The standard `process_*` metrics. The crate's own collector parses every limit of the process
//! for one of them, which was a fifth of a scrape's cost.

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
    /// `None` without `/proc`.
    own: Option<Process>,
    boot_time: u64,
    cpu: Counter,
    gauges: Vec<Gauge>,
}

impl ProcessSeries {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            own: Process::myself().ok(),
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
        let own = self.own.as_ref()?;
        let (stat, ticks) = (own.stat().ok()?, procfs::ticks_per_second());
        let values: [u64; GAUGES.len()] = [
            getrlimit(Resource::Nofile).current.unwrap_or_default(),
            own.fd_count().unwrap_or_default() as u64,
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
