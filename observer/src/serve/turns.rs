//! Bounds the memory that the control socket's replies take, however many clients ask.
//!
//! A reply can have many megabytes, and takes a multiple of that to make. So clients take turns: the
//! next reply is made only when the last has been sent. Clients that want the same reply share it.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Instant;

use serde::Serialize;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, watch};

use crate::view::View;

/// The queue for one kind of reply.
pub(super) struct Turns {
    free: Arc<Semaphore>,
    shared: Mutex<Option<Shared>>,
}

/// The last reply that was made to be shared. It is gone once its last client has been served.
struct Shared {
    line: Weak<Line>,
    view: Weak<View>,
    /// When that view was still the latest.
    taken: Instant,
}

/// The right to make a reply.
pub(super) struct Turn(OwnedSemaphorePermit);

/// A reply as it is sent. Its turn ends when it is dropped.
pub(super) struct Line {
    pub(super) bytes: Vec<u8>,
    _turn: OwnedSemaphorePermit,
}

/// Returns a reply as one line of JSON.
pub(super) fn encode(reply: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(reply)?;
    bytes.push(b'\n');
    Ok(bytes)
}

impl Default for Turns {
    fn default() -> Self {
        Self { free: Semaphore::new(1).into(), shared: Mutex::default() }
    }
}

impl Turns {
    pub(super) async fn wait(&self) -> io::Result<Turn> {
        self.free.clone().acquire_owned().await.map(Turn).map_err(io::Error::other)
    }

    /// Returns a reply about a view that is no older than this call. `make` is called only if no
    /// other client is being sent such a reply.
    pub(super) async fn share(
        &self,
        views: &watch::Receiver<Arc<View>>,
        make: impl FnOnce(&Arc<View>) -> io::Result<Vec<u8>> + Send + 'static,
    ) -> io::Result<Arc<Line>> {
        let asked = Instant::now();
        let mut shared = self.shared.lock().await;
        let is_fresh = |last: &&Shared| {
            last.taken > asked || last.view.as_ptr() == Arc::as_ptr(&views.borrow())
        };
        if let Some(line) = shared.as_ref().filter(is_fresh).and_then(|last| last.line.upgrade()) {
            return Ok(line);
        }
        let turn = self.wait().await?;
        let (taken, latest) = (Instant::now(), views.borrow().clone());
        let view = Arc::downgrade(&latest);
        let line = turn.make(move || make(&latest)).await?;
        *shared = Some(Shared { line: Arc::downgrade(&line), view, taken });
        Ok(line)
    }
}

impl Turn {
    /// Makes the reply on another thread, since that can take long enough to delay a scrape. The
    /// turn lasts until `make` has ended, even if its client has left.
    pub(super) async fn make(
        self,
        make: impl FnOnce() -> io::Result<Vec<u8>> + Send + 'static,
    ) -> io::Result<Arc<Line>> {
        tokio::task::spawn_blocking(move || Ok(Arc::new(Line { bytes: make()?, _turn: self.0 })))
            .await?
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn clients_share_a_reply_and_a_newer_one_waits_until_it_is_sent() {
        let (turns, (publish, views)) = (Turns::default(), watch::channel(Arc::<View>::default()));
        let ask = || turns.share(&views, |view| encode(&view.drift_changes));
        let (first, second) = (ask().await.unwrap(), ask().await.unwrap());
        assert!(Arc::ptr_eq(&first, &second));

        publish.send_replace(Arc::new(View { drift_changes: 7, ..View::default() }));
        let mut third = std::pin::pin!(ask());
        drop(first);
        assert!(timeout(Duration::from_millis(50), &mut third).await.is_err());
        drop(second);
        assert_eq!(third.await.unwrap().bytes, b"7\n");
    }
}
