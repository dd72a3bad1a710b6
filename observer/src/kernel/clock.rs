//! Time since boot.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

/// From `/proc/uptime` where there is one: in a system container that counts from its own start.
pub fn uptime() -> Duration {
    let text = fs::read_to_string("/proc/uptime").unwrap_or_default();
    let seconds = text.split(' ').next().and_then(|seconds| seconds.parse().ok());
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or_else(boot_clock)
}

fn boot_clock() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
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
