//! Waiting for conditions.
//!
//! The daemon reads the whole network once a minute, and that read mends whatever an event failed
//! to tell it. A wait must give up long before, or a test of a broken event path would still pass.

use std::cell::Cell;
use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The limit for what the manual says happens at once. It is all slack for a busy machine.
pub const AT_ONCE: Duration = Duration::from_secs(5);
/// The limit for a program to start, of which no test promises anything. An emulated kernel takes
/// long to verify the eBPF programs.
pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(180);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
const EXTENDED_TIMEOUT: Duration = Duration::from_secs(45);

thread_local! {
    static TIMEOUT: Cell<Duration> = const { Cell::new(DEFAULT_TIMEOUT) };
}

/// How long the current test waits for a condition, unless it names a limit.
pub fn timeout() -> Duration {
    TIMEOUT.get()
}

/// Lets the rest of the current test wait longer. Peers with slow timers of their own, such as
/// Nomad, call this when they start. Such a test must name the limit for anything that is prompt.
pub fn extend_timeout() {
    TIMEOUT.set(EXTENDED_TIMEOUT);
}

/// What a probe answers: `true`, or `Some` value.
pub trait Answer {
    type Value;
    fn value(self) -> Option<Self::Value>;
}

impl Answer for bool {
    type Value = ();
    fn value(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Answer for Option<T> {
    type Value = T;
    fn value(self) -> Self {
        self
    }
}

/// Repeats `probe` until it gives `true` or `Some`.
#[track_caller]
pub fn eventually<A: Answer>(what: &str, probe: impl FnMut() -> A) -> A::Value {
    eventually_within(timeout(), what, probe)
}

#[track_caller]
pub fn eventually_within<A: Answer>(
    limit: Duration,
    what: &str,
    probe: impl FnMut() -> A,
) -> A::Value {
    match poll(limit, probe) {
        Some(value) => value,
        None => panic!("waited {limit:?} in vain for: {what}"),
    }
}

/// Repeats `probe` until it gives `expected`; a failure shows what it gave instead.
#[track_caller]
pub fn eventually_eq<T, E>(what: &str, expected: E, mut probe: impl FnMut() -> T)
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    if poll(timeout(), || probe() == expected).is_none() {
        assert_eq!(probe(), expected, "waited in vain for: {what}");
    }
}

fn poll<A: Answer>(limit: Duration, mut probe: impl FnMut() -> A) -> Option<A::Value> {
    let start = Instant::now();
    loop {
        let expired = start.elapsed() > limit;
        let value = probe().value();
        if value.is_some() || expired {
            return value;
        }
        // Slows down, to leave the processor to what is being waited for.
        sleep((start.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}
