//! Time since boot, and processor time.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use procfs::{Current, Uptime};
use rustix::time::{ClockId, clock_gettime};

/// From `/proc/uptime` where there is one: in a system container that counts from its own start.
pub fn uptime() -> Duration {
    Uptime::current().map_or_else(|_| boot_clock(), |uptime| uptime.uptime_duration())
}

fn boot_clock() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

/// What this thread has used, in the kernel too.
pub fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// When the kernel's own boot clock, which eBPF programs read, was zero.
pub fn boot_time() -> Timestamp {
    // A time namespace shifts the clock for its processes.
    static SHIFT: LazyLock<SignedDuration> = LazyLock::new(|| {
        let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let mut numbers = offsets
            .split_whitespace()
            .skip_while(|word| *word != "boottime")
            .skip(1)
            .map(|word| word.parse().unwrap_or(0));
        SignedDuration::from_secs(numbers.next().unwrap_or(0))
            + SignedDuration::from_nanos(numbers.next().unwrap_or(0))
    });
    Timestamp::now() - boot_clock() + *SHIFT
}
