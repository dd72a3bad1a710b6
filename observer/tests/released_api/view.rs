//! What `netdrift::view` held in the release.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use netdrift::config::Config;
use netdrift::model::baseline::BaselineState;
use netdrift::model::coverage::Coverage;
use netdrift::model::declared::Resolved;
use netdrift::model::entry::Entry;
use netdrift::model::finding::{Checks, Finding};
use netdrift::model::limits::Limit;
use netdrift::model::network::Network;
use netdrift::model::snapshot::Snapshot;
use netdrift::model::witness::Causes;
use netdrift::view::{
    BaselineSummary, EventSource, EventStatus, Hook, HookStatus, NomadReport, Reason, View,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

module!(netdrift::view);
traits! {
    View: Clone, Debug, Default, Send, Sync;
    BaselineSummary: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    Hook: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd, Send,
        Serialize, Sync;
    EventSource: Clone, Copy, Debug, Default, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    Reason: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    HookStatus: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    EventStatus: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    NomadReport: Debug, Send, Sync;
}
fields! {
    View { config: Arc<Config> }
    View { network: Arc<Network> }
    View { coverage: Arc<Coverage> }
    View { snapshot: Arc<Snapshot> }
    View { resolved: Arc<Resolved> }
    View { causes: Arc<Causes> }
    View { baseline: Option<BaselineSummary> }
    View { checks: Checks }
    View { events: EventStatus }
    View { limits_exceeded: BTreeSet<Limit> }
    View { last_read: Timestamp }
    View { last_change: Option<Timestamp> }
    View { fingerprint_changes: u64 }
    View { last_attempt: Option<Instant> }
    BaselineSummary { fingerprint: String }
    BaselineSummary { state: BaselineState }
    BaselineSummary { taken: Timestamp }
    HookStatus { attached: bool }
    HookStatus { detail: String }
    EventStatus { source: EventSource }
    EventStatus { reason: Option<Reason> }
    EventStatus { hooks: BTreeMap<Hook, HookStatus> }
}
struct_updates! {
    View;
    EventStatus;
}
variants! {
    Hook::Filter;
    Hook::Netdevice;
    Hook::Inetaddr;
    Hook::Inet6addr;
    EventSource::Ebpf;
    EventSource::Netlink;
    EventSource::Notifier;
    Reason::Configured;
    Reason::NoCapability;
    Reason::NoBtf;
    Reason::Lockdown;
    Reason::Refused;
    NomadReport::Checked(Result<Vec<Finding>, String>);
    NomadReport::Repair(Entry);
}
constants! {
    Hook::ALL: &[Hook];
    EventSource::ALL: &[EventSource];
    Reason::ALL: &[Reason];
}
functions! {
    View::has_network: fn(&View) -> bool;
    Hook::as_str: fn(Hook) -> &'static str;
    EventSource::as_str: fn(EventSource) -> &'static str;
    Reason::as_str: fn(Reason) -> &'static str;
}
