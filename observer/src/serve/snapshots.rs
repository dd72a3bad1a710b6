//! Answers a request for the network as it is, as it was, or as the baseline has it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::protocol::{Reply, When};
use crate::model::facts::snapshot::Snapshot;
use crate::store::history::History;
use crate::view::View;

/// Longer than events wait for the loop, which takes them in batches.
const POLL: Duration = Duration::from_millis(50);
/// For a change to settle and be stored.
const MAX_WAIT: Duration = Duration::from_secs(5);

pub(super) async fn answer(
    when: When,
    views: &watch::Receiver<Arc<View>>,
    history: &History,
) -> io::Result<Reply> {
    let (snapshots, asked) = (history.snapshots().clone(), Timestamp::now());
    match when {
        When::Baseline => {}
        When::Now => {
            wait_until(|| snapshots.unsettled_since().is_none_or(|since| since > asked)).await
        }
        When::At(time) => {
            let held = || snapshots.held(Timestamp::now());
            let is_known = || held().is_some_and(|held| held.until >= time.min(asked));
            if time + POLL > asked || !is_known() {
                wait_until(is_known).await;
            }
            let held = held();
            return Ok(
                match tokio::task::spawn_blocking(move || snapshots.at(time, held)).await? {
                    Ok(Ok(snapshot)) => Reply::Snapshot(Box::new(snapshot)),
                    Ok(Err(stretch)) => Reply::NotOnRecord(stretch),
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
        (When::Baseline, _, Some(baseline)) => {
            Reply::Snapshot(Box::new(baseline.snapshot_beside(&view.network, &view.config.scope)))
        }
        _ => Reply::Snapshot(Box::new(Snapshot::clone(&view.snapshot))),
    })
}

async fn wait_until(is_done: impl Fn() -> bool) {
    let end = Instant::now() + MAX_WAIT;
    sleep(POLL).await;
    while !is_done() && Instant::now() < end {
        sleep(POLL).await;
    }
}
