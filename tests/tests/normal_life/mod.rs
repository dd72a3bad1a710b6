//! What happens on a healthy node is no finding.

mod numbers;
mod recipes;
mod workloads;

use netdrift_tests::{Daemon, Value};

/// Does `work`, which may leave entries in the history but must cause no drift. Returns those
/// entries.
#[track_caller]
fn assert_no_drift_after(daemon: &Daemon, work: impl FnOnce()) -> Vec<Value> {
    let entries = daemon.entries_from(work);
    daemon.wait_for_drift(&[]);
    entries
}
