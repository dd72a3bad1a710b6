//! Signs of a change that rtnetlink does not announce: writes to watched files, and a new link speed.

use std::future::pending;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use tokio::io::unix::AsyncFd;

use crate::kernel::file_watch::FileWatch;
use crate::kernel::netlink::ethtool::Ethtool;
use crate::kernel::sys;

pub(super) struct Hints {
    files: FileWatch,
    ethtool: Option<Ethtool>,
    ready: [Option<AsyncFd<OwnedFd>>; 2],
}

impl Hints {
    pub(super) fn new(files: FileWatch) -> io::Result<Self> {
        let ethtool = Ethtool::subscribe();
        let [of_files, of_ethtool] = [files.fd(), ethtool.as_ref().map(Ethtool::as_fd)]
            .map(|fd| fd.map(sys::readiness).transpose());
        Ok(Self { ready: [of_files?, of_ethtool?], files, ethtool })
    }

    /// Returns when `take` may have something.
    pub(super) async fn wait(&self) {
        let [files, ethtool] = self.ready.each_ref().map(async |source| match source {
            Some(source) => {
                source.readable().await.into_iter().for_each(|mut guard| guard.clear_ready())
            }
            None => pending().await,
        });
        tokio::select! { () = files => {}, () = ethtool => {} }
    }

    /// Returns whether anything has changed since the last call.
    pub(super) fn take(&mut self) -> bool {
        self.files.take_events() | self.ethtool.as_mut().is_some_and(Ethtool::take_notifications)
    }
}
