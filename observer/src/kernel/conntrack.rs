//! Reads the size and the counters of this namespace's connection tracking.

use std::fs;
use std::path::Path;

use super::file_watch::read_sysctl;

pub struct Conntrack {
    pub entries: u64,
    pub max: u64,
    /// The packets that were dropped, and the entries that were given up to make room. Not every kernel shows them.
    pub drops_and_evictions: Option<(u64, u64)>,
}

/// Returns `None` if the module is not loaded.
pub fn read() -> Option<Conntrack> {
    let number = |name: &str| {
        read_sysctl(&Path::new("/proc/sys/net/netfilter").join(name)).ok()?.parse().ok()
    };
    let (entries, max) = (number("nf_conntrack_count")?, number("nf_conntrack_max")?);
    let table = fs::read_to_string("/proc/net/stat/nf_conntrack").unwrap_or_default();
    // The first line names the columns, and each other has one processor's counts.
    let sum = |column: &str| {
        let mut lines = table.lines().map(str::split_whitespace);
        let at = lines.next()?.position(|name| name == column)?;
        lines.map(|mut counts| u64::from_str_radix(counts.nth(at)?, 16).ok()).sum::<Option<u64>>()
    };
    Some(Conntrack { entries, max, drops_and_evictions: sum("drop").zip(sum("early_drop")) })
}
