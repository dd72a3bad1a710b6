//! Lends the firewall to walks, on the reader's thread and for `netdrift why`.

use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;

use super::watcher::Shared;
use crate::kernel::netfilter::channel::SharedChannel;
use crate::kernel::netfilter::live_rules::{Freshness, LiveRules, RuleCache};
use crate::model::attribution::actor::Cause;
use crate::model::firewall::subject::{BackEnd, Subject};
use crate::model::firewall::writers::Window;
use crate::model::pair::Pair;

pub const LACKS_CAPABILITY: &str = "The firewall is not watched: netdrift lacks CAP_NET_ADMIN";

pub struct Access {
    channel: SharedChannel,
    cache: Mutex<RuleCache>,
    shared: Arc<Shared>,
}

impl Access {
    pub(super) fn new(channel: SharedChannel, shared: Arc<Shared>) -> Self {
        Self { channel, cache: Mutex::default(), shared }
    }

    pub fn with_rules<T>(&self, freshness: Freshness, work: impl FnOnce(&LiveRules) -> T) -> T {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        work(&LiveRules::open(&self.channel, &mut cache, freshness))
    }

    /// Whether changes are being held back, as in the middle of a reload, or have yet to reach the loop.
    pub fn is_settling(&self) -> bool {
        let state = self.shared.lock();
        state.settling.unsettled_since().or(state.untaken_since).is_some()
    }

    /// Who has written to a chain or a set between two times, if only one writer can have.
    pub fn writer_of(
        &self,
        subject: &Subject,
        times: Pair<Timestamp>,
        generations: Pair<Option<u32>>,
    ) -> Option<Cause> {
        let generations = generations
            .old
            .zip(generations.new)
            .filter(|_| subject.back_end() == BackEnd::Nftables);
        let window =
            Window { times, generations: generations.map(|(old, new)| Pair::new(old, new)) };
        self.shared.lock().settling.writers.behind(subject, window).cloned()
    }
}
