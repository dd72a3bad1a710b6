//! Sources of change that rtnetlink does not announce.

use std::os::fd::BorrowedFd;

use jiff::Timestamp;

use crate::model::event::Event;

/// Wakes the daemon's loop when something may have changed, so that a read follows soon.
pub trait Waker: Send {
    /// The descriptor that becomes readable. A timer's descriptor gives a waker that polls.
    fn fd(&self) -> BorrowedFd<'_>;

    /// Takes all waiting events without blocking, and returns whether any of them calls for a read.
    fn take_events(&mut self) -> bool;

    /// Whether something has changed that is not compared, but may do harm.
    fn take_churn(&mut self) -> bool {
        false
    }

    /// Is shown each event, for a source whose writers eBPF names. Lost events come as one that is
    /// `Unreadable`.
    fn note_event(&mut self, _: &Event) {}

    /// When a change began that the source is still holding back, or that `take_events` has yet to
    /// report.
    fn unsettled_since(&self) -> Option<Timestamp> {
        None
    }

    /// Whether the source has lost something that only a new start of the daemon brings back.
    fn needs_restart(&self) -> bool {
        false
    }
}
