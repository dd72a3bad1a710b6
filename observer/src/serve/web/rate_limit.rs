//! The web config's `rate_limit` section: one limit on the requests of all clients together.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::config::values::Parsed;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RateSection {
    interval: Option<Parsed<Duration>>,
    burst: Option<Parsed<u32>>,
}

/// Allows one request for each `interval`. Up to `burst` unused requests can be saved up.
#[derive(Clone, Copy)]
pub(super) struct Rate {
    interval: Duration,
    burst: u32,
}

impl RateSection {
    pub(super) fn build(self) -> Result<Option<Rate>> {
        let Some(Parsed(interval)) = self.interval.filter(|interval| !interval.0.is_zero()) else {
            return Ok(None);
        };
        let burst = self.burst.map_or(0, |burst| burst.0);
        ensure!(burst > 0, "rate_limit needs a burst of at least 1, or no request would pass");
        Ok(Some(Rate { interval, burst }))
    }
}

/// A token bucket. It holds how many requests have not been earned back yet, and the time at which
/// that number was computed.
#[derive(Default)]
pub(super) struct RateLimiter(Mutex<Option<(f64, Instant)>>);

impl RateLimiter {
    /// Counts a request, or returns how long until one would pass.
    pub(super) fn take(&self, rate: Rate, now: Instant) -> Result<(), Duration> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (used, since) = state.unwrap_or((0.0, now));
        let earned = (now - since).div_duration_f64(rate.interval);
        // A reload may have lowered the burst.
        let used = (used.min(rate.burst.into()) - earned).max(0.0) + 1.0;
        if used > rate.burst.into() {
            return Err(rate.interval.mul_f64(used - f64::from(rate.burst)));
        }
        *state = Some((used, now));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_one_request_for_each_interval() {
        let (limiter, start) = (RateLimiter::default(), Instant::now());
        let rate = Rate { interval: Duration::from_secs(8), burst: 2 };
        let take = |seconds| limiter.take(rate, start + Duration::from_secs(seconds));
        let wait = |seconds| Err(Duration::from_secs(seconds));
        let answers = [0, 0, 0, 6, 8, 8, 800, 800, 800].map(take);
        assert_eq!(
            answers,
            [Ok(()), Ok(()), wait(8), wait(2), Ok(()), wait(8), Ok(()), Ok(()), wait(8)]
        );
    }
}
