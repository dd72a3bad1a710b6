//! Answers a request for the network as it is, as it was, or as the baseline has it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::protocol::{Reply, When};
use crate::kernel::clock::{boot_time, since_boot};
use crate::model::facts::snapshot::Snapshot;
use crate::store::history::History;
use crate::view::View;

/// This is longer than an event can wait for the daemon's loop, which takes events in batches.
/// After one interval, the loop has therefore seen every event from before the request.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a request waits for a change to settle.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Returns the snapshot for `when`. If a change up to that time is still settling, it waits first,
/// so that the snapshot includes the change.
pub(super) async fn answer(
    when: When,
    views: &watch::Receiver<Arc<View>>,
    history: &History,
) -> io::Result<Reply> {
    let (snapshots, asked_at) = (history.snapshots().clone(), Timestamp::now());
    match when {
        When::Baseline => {}
        When::Now => {
            wait_until(|| snapshots.unsettled_since().is_none_or(|since| since > asked_at)).await
        }
        When::At(time) => {
            let is_known = || snapshots.has_reached(time.min(asked_at), boot_time(), since_boot());
            if time + POLL_INTERVAL > asked_at || !is_known() {
                wait_until(is_known).await;
            }
            let now = since_boot();
            return Ok(
                match tokio::task::spawn_blocking(move || snapshots.at(time, now)).await? {
                    Ok(Ok(snapshot)) => Reply::Snapshot(Box::new(snapshot)),
                    Ok(Err(gap)) => Reply::NotOnRecord(gap),
                    Err(error) => Reply::Error(format!("cannot read the history: {error}")),
                },
            );
        }
    }
    let view = views.borrow().clone();
    Ok(match (when, view.read_error.as_ref(), &view.baseline_network) {
        (_, Some(why), _) => Reply::Error(format!("the daemon cannot read the network: {why}")),
        (When::Baseline, _, None) => {
            Reply::Error("the stored baseline is unreadable; see `netdrift status`".into())
        }
        (When::Baseline, _, Some(baseline)) => Reply::Snapshot(Box::new(
            baseline.comparable_snapshot(&view.network, &view.config.scope),
        )),
        _ => Reply::Snapshot(Box::new(Snapshot::clone(&view.snapshot))),
    })
}

/// Waits for at least one `POLL_INTERVAL`, and then until `is_done` or until `MAX_WAIT` has passed.
async fn wait_until(is_done: impl Fn() -> bool) {
    let deadline = Instant::now() + MAX_WAIT;
    sleep(POLL_INTERVAL).await;
    while !is_done() && Instant::now() < deadline {
        sleep(POLL_INTERVAL).await;
    }
}
