//! Waiting for a time that may never come.

use std::future::pending;
use std::time::Instant;

use tokio::time::sleep_until;

pub(super) async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline.into()).await,
        None => pending().await,
    }
}
