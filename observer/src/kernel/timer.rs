//! A timer that a waker can give as its descriptor.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

pub struct Timer(OwnedFd);

impl Timer {
    pub fn new() -> io::Result<Self> {
        Ok(Self(timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
        )?))
    }

    /// Makes the timer ring once, after this wait. An earlier setting is forgotten.
    pub fn set(&self, wait: Duration) {
        // A wait of zero would stop the timer.
        let it_value = wait.max(Duration::from_nanos(1)).try_into().unwrap_or_default();
        let setting = Itimerspec { it_interval: Default::default(), it_value };
        // This fails only for a bad descriptor or time.
        let _ = timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &setting);
    }

    /// Whether the timer has rung since the last call.
    pub fn has_rung(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 8]).is_ok()
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
