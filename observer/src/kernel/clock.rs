//! Time since boot, and processor time.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use procfs::{Current, Uptime};
use rustix::time::{ClockId, clock_gettime};

/// The time since boot. `/proc/uptime` is preferred, because in a system container it counts from
/// the container's start.
pub fn uptime() -> Duration {
    Uptime::current().map_or_else(|_| boot_clock(), |uptime| uptime.uptime_duration())
}

fn boot_clock() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

/// The processor time that this thread has used, including its time in the kernel.
pub fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// The wall-clock time at which the kernel's boot clock was zero. It moves only when the wall clock
/// is set.
pub fn boot_time() -> Timestamp {
    // A pause between reading the two clocks makes the result too early, so the later of two wins.
    let measure = || Timestamp::now() - since_boot();
    measure().max(measure())
}

/// The kernel's boot clock, from which eBPF programs take their timestamps.
pub fn since_boot() -> SignedDuration {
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
    SignedDuration::try_from(boot_clock()).unwrap_or_default() - *SHIFT
}
