//! Sources of change that rtnetlink does not announce.

use std::os::fd::BorrowedFd;

/// Wakes the daemon's loop when something may have changed, so that a read follows soon.
pub trait Waker: Send {
    /// The descriptor that becomes readable. A timer's descriptor gives a waker that polls.
    fn fd(&self) -> BorrowedFd<'_>;

    /// Takes all waiting events without blocking, and returns whether any of them calls for a read.
    fn take_events(&mut self) -> bool;
}
