//! Answers a request for the network as it is, as it was, or as the baseline has it.

use std::time::Duration;

use jiff::Timestamp;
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

/// If a change up to `when` is still settling, this waits for it, so that the snapshot includes it.
pub(super) async fn wait_until_settled(when: When, history: &History) {
    let (snapshots, asked_at) = (history.snapshots(), Timestamp::now());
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
        }
    }
}

/// Returns the snapshot for `when`. Whoever may not read the history gets no firewall rule.
pub(super) fn reply(when: When, view: &View, history: &History, may_read_history: bool) -> Reply {
    let snapshot = match (when, view.read_error.as_ref(), &view.baseline_network) {
        (When::At(time), ..) => match history.snapshots().at(time, since_boot()) {
            Ok(Ok(snapshot)) => snapshot,
            Ok(Err(gap)) => return Reply::NotOnRecord(gap),
            Err(error) => return Reply::Error(format!("cannot read the history: {error}")),
        },
        (_, Some(why), _) => {
            return Reply::Error(format!("the daemon cannot read the network: {why}"));
        }
        (When::Baseline, _, None) => {
            return Reply::Error("the stored baseline is unreadable; see `netdrift status`".into());
        }
        (When::Baseline, _, Some(baseline)) => {
            baseline.comparable_snapshot(&view.network, &view.config.scope)
        }
        (When::Now, ..) => Snapshot::clone(&view.snapshot),
    };
    Reply::Snapshot(Box::new(if may_read_history { snapshot } else { snapshot.without_listings() }))
}

/// Waits for at least one `POLL_INTERVAL`, and then until `is_done` or until `MAX_WAIT` has passed.
async fn wait_until(is_done: impl Fn() -> bool) {
    let deadline = Instant::now() + MAX_WAIT;
    sleep(POLL_INTERVAL).await;
    while !is_done() && Instant::now() < deadline {
        sleep(POLL_INTERVAL).await;
    }
}
