//! Follows the objects of one kind that belong to this node, by listing and then watching them.
//!
//! Whenever a watch ends, the objects are listed again. So a watch never resumes from an old
//! version, and each new watch tests the credentials and permissions again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Incoming;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::connection::{Connection, parse};
use super::objects::{Resource, WatchEvent};
use super::settings::Settings;
use crate::schedulers::http::safe_to_log;
use crate::view::View;

/// A watch is ended after this time, even if it works.
const MAX_WATCH: Duration = Duration::from_secs(300);
/// The pause between two watches. It doubles, up to `MAX_PAUSE`, while watches fail or end early.
const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(20);
/// A watch that is silent for this long is dead: the server sends a bookmark about once a minute.
const MAX_SILENCE: Duration = Duration::from_secs(75);
/// The limit for one line of a watch, which is above the largest object that the server stores.
const MAX_LINE_BYTES: usize = 8 << 20;

pub(super) enum Update<T> {
    /// The full list of objects. The watch on them has started.
    Listed(Vec<T>),
    Changed(T),
    Deleted(T),
    Failed(String),
}

/// Sends updates about the node's objects of type `T`. It retries after any failure, and never
/// returns.
pub(super) async fn follow<T: Resource>(
    settings: &Settings,
    mut views: watch::Receiver<Arc<View>>,
    updates: mpsc::Sender<Update<T>>,
) {
    let mut pause = MIN_PAUSE;
    loop {
        let start = Instant::now();
        let outcome = list_and_watch(settings, &mut views, &updates).await;
        let has_lasted = outcome.is_ok() && start.elapsed() > pause;
        pause = if has_lasted { MIN_PAUSE } else { MAX_PAUSE.min(pause * 2) };
        if let Err(error) = outcome {
            let _ = updates.send(Update::Failed(format!("{error:#}"))).await;
        }
        sleep(with_jitter(pause)).await;
    }
}

/// Lengthens a wait by up to a half, at random, so that a cluster's nodes do not act together.
fn with_jitter(wait: Duration) -> Duration {
    wait.mul_f64(1.0 + fastrand::f64() / 2.0)
}

async fn list_and_watch<T: Resource>(
    settings: &Settings,
    views: &mut watch::Receiver<Arc<View>>,
    updates: &mpsc::Sender<Update<T>>,
) -> Result<()> {
    let (mut connection, node) = (Connection::open(settings).await?, &settings.node_name);
    let list = connection.list::<T>(node).await?;
    let changes = connection.watch::<T>(node, &list.metadata.resource_version).await?;
    let _ = updates.send(Update::Listed(list.items)).await;
    // Waits until a view shows the connection's source address, and then until one lacks it.
    let address_is_lost = async {
        for is_held in [true, false] {
            let has_state =
                |view: &Arc<View>| view.network.holds(connection.local_address) == is_held;
            let _ = views.wait_for(has_state).await;
        }
    };
    tokio::select! {
        outcome = forward(changes, updates) => {
            outcome.with_context(|| format!("cannot watch {}", T::PLURAL))
        }
        () = address_is_lost => Ok(()),
        () = sleep(with_jitter(MAX_WATCH)) => Ok(()),
    }
}

/// Passes a watch's events on until the watch ends. A connection that breaks or falls silent is not
/// an error yet: the next list shows whether the server is reachable.
async fn forward<T: Resource>(mut body: Incoming, updates: &mpsc::Sender<Update<T>>) -> Result<()> {
    let mut line: Vec<u8> = Vec::new();
    while let Ok(Some(Ok(frame))) = timeout(MAX_SILENCE, body.frame()).await {
        let data = frame.into_data().unwrap_or_default();
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece);
            ensure!(line.len() <= MAX_LINE_BYTES, "an object is larger than the limit of 8 MiB");
            if !line.ends_with(b"\n") {
                continue;
            }
            let update = match parse(&std::mem::take(&mut line))? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => Update::Changed(object),
                WatchEvent::Deleted(object) => Update::Deleted(object),
                WatchEvent::Bookmark {} => continue,
                WatchEvent::Error(failure) if failure.code == StatusCode::GONE => return Ok(()),
                WatchEvent::Error(failure) => bail!("{}", safe_to_log(&failure.message, None)),
            };
            let _ = updates.send(update).await;
        }
    }
    Ok(())
}
