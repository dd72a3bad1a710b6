//! Puts a timeout on calls that may never return, such as a read from a dead network mount.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

/// Runs each call on a thread of its own, which is left behind if the call takes too long.
pub struct TimedCalls {
    limit: Duration,
    /// While this many threads are left behind, further calls fail at once.
    max_stuck: usize,
    stuck: Vec<JoinHandle<()>>,
}

impl TimedCalls {
    pub fn new(limit: Duration, max_stuck: usize) -> Self {
        Self { limit, max_stuck, stuck: Vec::new() }
    }

    pub fn run<T: Send + 'static>(
        &mut self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let limit = self.limit;
        let timed_out = || anyhow!("there was no answer within {limit:?}");
        ensure!(self.count_stuck() < self.max_stuck, timed_out());
        let (sender, answer) = mpsc::channel();
        let thread =
            thread::Builder::new().name("call".into()).spawn(move || drop(sender.send(call())))?;
        let result = answer.recv_timeout(limit);
        match result {
            Ok(_) => drop(thread.join()),
            Err(_) => self.stuck.push(thread),
        }
        result.map_err(|_| timed_out())
    }

    pub fn count_stuck(&mut self) -> usize {
        self.stuck.retain(|thread| !thread.is_finished());
        self.stuck.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stuck_calls_are_bounded_and_stop_counting_when_they_end() {
        let mut calls = TimedCalls::new(Duration::from_millis(1), 1);
        let (release, wait) = mpsc::channel::<()>();
        assert!(calls.run(move || wait.recv()).is_err());
        calls.limit = Duration::from_secs(60);
        assert!(calls.run(|| 1).is_err());
        drop(release);
        while calls.count_stuck() > 0 {
            thread::yield_now();
        }
        assert_eq!(calls.run(|| 1).unwrap(), 1);
    }
}
