//! Waits for an optional deadline, as a branch of `select!`.

use std::future::pending;
use std::time::Instant;

use tokio::time::sleep_until;

/// Sleeps until the deadline, or for ever if there is none.
pub(super) async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline.into()).await,
        None => pending().await,
    }
}
