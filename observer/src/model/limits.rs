//! The largest number of each kind of thing that netdrift holds. `docs/reference/limits.md` says what happens
//! past each limit.

use std::fmt;

use super::words::words;

words! {
    Limit {
        Links = "links",
        Addresses = "addresses",
        Routes = "routes",
        Rules = "rules",
        Nexthops = "nexthops",
        Findings = "findings",
        Series = "series",
        History = "history",
        StaticRoutes = "static_routes",
        Paths = "paths",
    }
}

impl Limit {
    pub const fn maximum(self) -> usize {
        match self {
            Self::Links | Self::Routes | Self::Rules | Self::Nexthops => 100_000,
            Self::Addresses => 250_000,
            Self::Findings => 10_000,
            Self::Series => 250,
            Self::History => 100_000,
            Self::StaticRoutes => 20_000,
            Self::Paths => 25_000,
        }
    }

    /// Names what the limit counts, for an error message.
    fn counted_things(self) -> &'static str {
        match self {
            Self::Routes => "default, local and watched routes",
            Self::StaticRoutes => "static and subnet routes",
            Self::Findings => "findings from one source",
            Self::Series => "series in one metric",
            Self::History => "history entries waiting for the disk",
            other => other.as_str(),
        }
    }

    /// Whether a read of the kernel fails when this limit is exceeded.
    pub fn fails_reads(self) -> bool {
        matches!(self, Self::Links | Self::Addresses | Self::Routes | Self::Rules | Self::Nexthops)
    }

    pub fn check(self, count: usize) -> Result<(), LimitExceeded> {
        if count > self.maximum() { Err(LimitExceeded(self)) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitExceeded(pub Limit);

impl fmt::Display for LimitExceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "past the limit of {} {}", self.0.maximum(), self.0.counted_things())
    }
}

impl std::error::Error for LimitExceeded {}
