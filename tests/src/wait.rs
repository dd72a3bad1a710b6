//! Waiting for conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a condition may take. Only a failing test waits this long, so it is generous.
pub fn patience() -> Duration {
    Duration::from_secs(if crate::vm::inside() { 180 } else { 45 })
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
    eventually_within(patience(), what, probe)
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
    if poll(patience(), || probe() == expected).is_none() {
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
