//! What was directly under `model`.

pub mod actor {
    pub use crate::model::attribution::actor::{Actor, ActorKind};
}

pub mod baseline {
    pub use crate::model::checks::baseline::{Baseline, BaselineState};
}

pub mod change {
    pub use crate::model::facts::diff::{Action, Change, diff, join_replacements};
    pub use crate::model::facts::key::Object;
    pub use crate::model::facts::text::subject_of;
}

pub mod coverage {
    pub use crate::model::facts::coverage::Coverage;
    pub use crate::model::facts::plumbing::is_bulk_device;
}

pub mod debounce {
    pub use crate::model::reads::debounce::{Debounce, PERIODIC_READ, Timing};
}

pub mod declared {
    pub use crate::model::checks::declared::{FloatingState, Holding, NetworkState, Resolved};
    pub use crate::model::facts::declarations::{
        Declared, DeclaredNetwork, Floating, FloatingMode,
    };
}

pub use super::doubt;

pub mod entry {
    pub use crate::model::attribution::cause::Cause;
    pub use crate::model::history::Entry;
}

pub mod event {
    pub use crate::model::attribution::event::{Content, Event, EventKind, Item, Message, Verb};
}

pub mod fact {
    pub use crate::model::facts::extract::{
        address_key, of_address, of_host, of_link, of_route, of_rule,
    };
    pub use crate::model::facts::key::{Fact, Facts, Key, Property, RouteKey};
}

pub mod finding {
    pub use crate::model::checks::finding::{Finding, Severity, Source};
    pub use crate::model::checks::results::{Check, Checks};
}

pub mod hits {
    use std::time::Instant;

    pub use crate::model::reads::notifier_calls::NotifierCalls as Hits;

    #[doc(hidden)]
    impl Hits {
        pub fn note_hit(&mut self, process: u32, now: Instant) {
            self.note_call(process, now);
        }

        pub fn next_verdict(&self) -> Option<Instant> {
            self.next_deadline()
        }
    }
}

pub mod mirror {
    use crate::model::attribution::event::Message;
    use crate::model::attribution::expected::Expected;
    pub use crate::model::attribution::replay::{FactChange as Effect, Origin};
    use crate::model::network::Network;

    pub fn apply(network: &mut Network, message: &Message) -> Vec<Effect> {
        let mut replay = Expected::new(std::mem::take(network).into());
        let effects = replay.apply(message).changes;
        network.clone_from(replay.whole());
        effects
    }
}

pub mod name {
    pub use crate::model::network::name::Name;
}

pub mod relevance {
    pub use crate::model::attribution::relevance::{Relevance, beyond_facts};
}

pub mod requirements {
    pub use crate::model::checks::requirements::{
        bridge_advice, cni_folders, config_findings, duplicate_addresses,
    };
}

pub mod rest {
    pub use crate::model::reads::batching::Batching as Rest;
}

pub mod route {
    pub use crate::model::network::route::{
        DEFAULT_TABLE, Hop, LOCAL_TABLE, MAIN_TABLE, Nexthop, Route, RouteKind, Slot, table_name,
    };
}

pub mod rule {
    pub use crate::model::network::rule::{Rule, RuleAction, is_single};
}

pub mod scope {
    pub use crate::model::facts::pattern::NamePattern;
    pub use crate::model::facts::scope::{Scope, any_contains, route_is_wanted};
}

pub mod snapshot {
    pub use crate::model::facts::fingerprint::{fingerprint, short_digest};
    pub use crate::model::facts::snapshot::{LinkSummary, Snapshot};
}

pub mod story {
    pub use crate::model::attribution::timeline::{Step, Timeline as Story};
}

pub mod witness {
    pub use crate::model::attribution::cause::Causes;
    pub use crate::model::attribution::explanation::SettledChanges as Settlement;
    pub use crate::model::attribution::tracker::ChangeTracker as Witness;
}
