//! Finds calls of a kernel notifier chain that no netlink message explains. Such a call means that
//! a change may have been missed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How close in time a message must be to explain a call. The kernel runs a chain just before or
/// just after it sends the message, in the same system call.
const EXPLAINED_WITHIN: Duration = Duration::from_millis(500);
const MAX_PROCESSES: usize = 4096;

#[derive(Debug, Default)]
pub struct NotifierCalls {
    /// When each process last caused a message.
    last_message: HashMap<u32, Instant>,
    /// When each process made its first call that no message has explained yet.
    unexplained: HashMap<u32, Instant>,
}

impl NotifierCalls {
    pub fn note_message(&mut self, process: u32, now: Instant) {
        if self.last_message.len() >= MAX_PROCESSES {
            self.last_message.clear();
        }
        self.last_message.insert(process, now);
        self.unexplained.remove(&process);
    }

    pub fn note_call(&mut self, process: u32, now: Instant) {
        let explained = self
            .last_message
            .get(&process)
            .is_some_and(|at| now.saturating_duration_since(*at) < EXPLAINED_WITHIN);
        if !explained && self.unexplained.len() < MAX_PROCESSES {
            self.unexplained.entry(process).or_insert(now);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.unexplained.values().min().map(|at| *at + EXPLAINED_WITHIN)
    }

    /// Returns whether any call is past its deadline for a message, and forgets those calls.
    pub fn take_unexplained(&mut self, now: Instant) -> bool {
        let waiting = self.unexplained.len();
        self.unexplained.retain(|_, at| now < *at + EXPLAINED_WITHIN);
        self.unexplained.len() < waiting
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_message_from_the_same_process_explains_a_call() {
        let (mut calls, now) = (NotifierCalls::default(), Instant::now());
        calls.note_call(1, now);
        calls.note_message(1, now);
        calls.note_call(1, now);
        assert_eq!(calls.next_deadline(), None);
        calls.note_call(2, now);
        calls.note_message(1, now);
        assert!(!calls.take_unexplained(now));
        assert!(calls.take_unexplained(now + EXPLAINED_WITHIN));
    }
}
