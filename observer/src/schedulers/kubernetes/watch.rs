//! Follows the objects of one kind that belong to this node.
//!
//! However a watch ends, they are listed again. So no version is ever resumed from, and each new
//! watch proves the credentials and the rights anew.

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
use crate::schedulers::http::quotable;
use crate::view::View;

/// Each wait is lengthened by up to a half, so that a cluster's nodes do not act together.
const MAX_WATCH: Duration = Duration::from_secs(300);
const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(20);
/// The server sends a bookmark about once a minute.
const MAX_SILENCE: Duration = Duration::from_secs(75);
/// Above the largest object that the server stores.
const MAX_LINE_BYTES: usize = 8 << 20;

pub(super) enum Update<T> {
    /// All that there are. They are being watched from here on.
    Listed(Vec<T>),
    Changed(T),
    Deleted(T),
    Failed(String),
}

/// Never returns.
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
        sleep(spread(pause)).await;
    }
}

fn spread(wait: Duration) -> Duration {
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
    let address_is_lost = async {
        for is_held in [true, false] {
            let is_so = |view: &Arc<View>| view.network.holds(connection.local_address) == is_held;
            let _ = views.wait_for(is_so).await;
        }
    };
    tokio::select! {
        outcome = forward(changes, updates) => {
            outcome.with_context(|| format!("cannot watch {}", T::PLURAL))
        }
        () = address_is_lost => Ok(()),
        () = sleep(spread(MAX_WATCH)) => Ok(()),
    }
}

/// A connection that breaks or falls silent is no failure yet: the next list decides.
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
                WatchEvent::Error(failure) => bail!("{}", quotable(&failure.message, None)),
            };
            let _ = updates.send(update).await;
        }
    }
    Ok(())
}
