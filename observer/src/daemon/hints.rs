//! Waits for hints: signs that something changed, which do not say what or who. They come from
//! wakers, such as an inotify watch.

use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::task::Poll;

use jiff::Timestamp;
use tokio::io::unix::AsyncFd;

use crate::kernel::sys;
use crate::kernel::waker::Waker;
use crate::model::event::Event;

/// Every waker, with its file descriptor as registered with the runtime.
pub(super) struct Hints(Vec<(Box<dyn Waker>, AsyncFd<OwnedFd>)>);

impl Hints {
    pub(super) fn new(wakers: impl IntoIterator<Item = Box<dyn Waker>>) -> io::Result<Self> {
        let register =
            |waker: Box<dyn Waker>| sys::readiness(waker.fd()).map(|ready| (waker, ready));
        wakers.into_iter().map(register).collect::<io::Result<_>>().map(Self)
    }

    /// Waits until a waker is readable. `take` then says whether anything changed.
    pub(super) async fn wait(&self) {
        poll_fn(|context| {
            for (_, ready) in &self.0 {
                if let Poll::Ready(guard) = ready.poll_read_ready(context) {
                    guard.into_iter().for_each(|mut guard| guard.clear_ready());
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        })
        .await
    }

    pub(super) fn note_event(&mut self, event: &Event) {
        self.0.iter_mut().for_each(|(waker, _)| waker.note_event(event));
    }

    pub(super) fn unsettled_since(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|(waker, _)| waker.unsettled_since()).min()
    }

    pub(super) fn need_restart(&self) -> bool {
        self.0.iter().any(|(waker, _)| waker.needs_restart())
    }

    pub(super) fn take_churn(&mut self) -> bool {
        self.0.iter_mut().fold(false, |any, (waker, _)| waker.take_churn() | any)
    }

    /// Empties every waker, and returns whether anything has changed since the last call.
    pub(super) fn take(&mut self) -> bool {
        self.0.iter_mut().fold(false, |any, (waker, _)| waker.take_events() | any)
    }
}
