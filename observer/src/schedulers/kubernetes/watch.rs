//! Follows this node's Node object, by listing and then watching it.
//!
//! Whenever a watch ends, the Node is listed again. So a watch never resumes from an old version,
//! and each new watch tests the credentials and permissions again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Incoming;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::api::{Api, SERVER};
use super::objects::{Node, WatchEvent};
use super::settings::Settings;
use crate::schedulers::back_off::BackOff;
use crate::schedulers::connection::{parse, safe_to_log};
use crate::view::View;

/// netdrift ends a watch after this time, and after up to half as much again, even if it works.
const MAX_WATCH: Duration = Duration::from_secs(300);
/// The limits of the pause after the server has ended a watch or failed. A server that restarts ends
/// every node's watch at once, so even the first pause is spread over seconds.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LAST_PAUSE: Duration = Duration::from_secs(30);
/// A watch that has lasted this long counts as a success.
const MIN_WATCH: Duration = Duration::from_secs(1);
/// A watch that is silent for this long is dead: the server sends a bookmark about once a minute.
const MAX_SILENCE: Duration = Duration::from_secs(75);
/// The limit for one line of a watch, which is above the largest object that the server stores.
const MAX_LINE_BYTES: usize = 8 << 20;

/// The Node as it is now, `None` if the cluster has none, or why that is not known.
pub(super) type Update = Result<Option<Node>, String>;

/// Who ended a watch that had started well.
enum EndedBy {
    Server,
    Netdrift,
}

/// Sends updates about the Node. It retries after any failure, and never returns.
pub(super) async fn follow(
    settings: &Settings,
    mut views: watch::Receiver<Arc<View>>,
    updates: mpsc::Sender<Update>,
) {
    let mut back_off = BackOff::new(FIRST_PAUSE, LAST_PAUSE);
    loop {
        let start = Instant::now();
        let outcome = list_and_watch(settings, &mut views, &updates).await;
        if outcome.is_ok() && start.elapsed() > MIN_WATCH {
            back_off.reset();
        }
        match outcome {
            Ok(EndedBy::Netdrift) => {}
            Ok(EndedBy::Server) => sleep(back_off.pause(None)).await,
            Err(error) => {
                let _ = updates.send(Err(format!("{error:#}"))).await;
                sleep(back_off.pause(Some(&error))).await;
            }
        }
    }
}

async fn list_and_watch(
    settings: &Settings,
    views: &mut watch::Receiver<Arc<View>>,
    updates: &mpsc::Sender<Update>,
) -> Result<EndedBy> {
    let (mut api, node) = (Api::open(settings).await?, &settings.node_name);
    let list = api.list(node).await?;
    let changes = api.watch(node, &list.metadata.resource_version).await?;
    let _ = updates.send(Ok(list.items.into_iter().next())).await;
    // Waits until a view shows the connection's source address, and then until one lacks it.
    let address_is_lost = async {
        for is_held in [true, false] {
            let has_state = |view: &Arc<View>| {
                api.local_address().is_some_and(|ip| view.network.holds(ip)) == is_held
            };
            if views.wait_for(has_state).await.is_err() {
                // The daemon is stopping, and must not begin another watch.
                std::future::pending::<()>().await;
            }
        }
    };
    tokio::select! {
        outcome = forward(changes, updates) => {
            outcome.map(|()| EndedBy::Server).context("cannot watch nodes")
        }
        () = address_is_lost => Ok(EndedBy::Netdrift),
        () = sleep(MAX_WATCH.mul_f64(1.0 + fastrand::f64() / 2.0)) => Ok(EndedBy::Netdrift),
    }
}

/// Passes a watch's events on until the watch ends. A connection that breaks or falls silent is not
/// an error yet: the next list shows whether the server is reachable.
async fn forward(mut body: Incoming, updates: &mpsc::Sender<Update>) -> Result<()> {
    let mut line: Vec<u8> = Vec::new();
    while let Ok(Some(Ok(frame))) = timeout(MAX_SILENCE, body.frame()).await {
        let data = frame.into_data().unwrap_or_default();
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece);
            ensure!(line.len() <= MAX_LINE_BYTES, "an object is larger than the limit of 8 MiB");
            if !line.ends_with(b"\n") {
                continue;
            }
            let node = match parse(&std::mem::take(&mut line), SERVER)? {
                WatchEvent::Added(node) | WatchEvent::Modified(node) => Some(node),
                WatchEvent::Deleted {} => None,
                WatchEvent::Bookmark {} => continue,
                WatchEvent::Error(failure) if failure.code == StatusCode::GONE => return Ok(()),
                WatchEvent::Error(failure) => bail!("{}", safe_to_log(&failure.message, None)),
            };
            let _ = updates.send(Ok(node)).await;
        }
    }
    Ok(())
}
