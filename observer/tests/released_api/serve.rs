//! What `netdrift::serve` held in the release.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use netdrift::model::actor::Actor;
use netdrift::model::declared::{FloatingState, NetworkState};
use netdrift::model::entry::Entry;
use netdrift::model::finding::{Finding, Source};
use netdrift::model::snapshot::Snapshot;
use netdrift::serve::control::{self, AcceptRequest, Control};
use netdrift::serve::counters::Counters;
use netdrift::serve::protocol::{CheckStatus, Reply, Request, Status};
use netdrift::serve::web::{self, Listeners, WebConfig};
use netdrift::serve::{metrics, page};
use netdrift::store::history::History;
use netdrift::view::{BaselineSummary, EventStatus, View};
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Registry};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot, watch};

module!(netdrift::serve);

module!(netdrift::serve::control);
traits! {
    AcceptRequest: Send, Sync;
    Control: Send, Sync;
}
fields! {
    AcceptRequest { fingerprint: Option<String> }
    AcceptRequest { actor: Actor }
    AcceptRequest { reply: oneshot::Sender<Reply> }
    Control { views: watch::Receiver<Arc<View>> }
    Control { accepts: mpsc::Sender<AcceptRequest> }
    Control { history: History }
    Control { history_grew: watch::Receiver<()> }
}
functions! { control::bind: fn(&Path) -> anyhow::Result<std::os::unix::net::UnixListener>; }
async_calls! { Control::serve(this: Control, listener: tokio::net::UnixListener); }

module!(netdrift::serve::counters);
traits! { Counters: Clone, Send, Sync; }
fields! {
    Counters { registry: Registry }
    Counters { events: IntCounterVec }
    Counters { events_lost: IntCounter }
    Counters { changes: IntCounterVec }
    Counters { transient_changes: IntCounterVec }
    Counters { reads: IntCounter }
    Counters { read_failures: IntCounter }
    Counters { dump_retries: IntCounter }
    Counters { decode_errors: IntCounter }
    Counters { store_success: IntGaugeVec }
    Counters { reload_success: IntGauge }
    Counters { action_runs: IntCounterVec }
    Counters { action_success: IntGaugeVec }
    Counters { nomad_repairs: IntCounterVec }
}
functions! { Counters::new: fn() -> prometheus::Result<Counters>; }

module!(netdrift::serve::metrics);
functions! {
    metrics::render: fn(&Registry, &View) -> Vec<u8>;
    metrics::is_capped: fn(&View) -> bool;
}

module!(netdrift::serve::page);
functions! { page::render: fn(&View) -> String; }

module!(netdrift::serve::protocol);
traits! {
    Request: Debug, DeserializeOwned, Send, Serialize, Sync;
    Reply: Clone, Debug, DeserializeOwned, Send, Serialize, Sync;
    Status: Clone, Debug, DeserializeOwned, Send, Serialize, Sync;
    CheckStatus: Clone, Debug, DeserializeOwned, Send, Serialize, Sync;
}
fields! {
    Status { fingerprint: String }
    Status { findings: Vec<Finding> }
    Status { omitted_findings: usize }
    Status { baseline: Option<BaselineSummary> }
    Status { checks: BTreeMap<Source, CheckStatus> }
    Status { networks: Vec<NetworkState> }
    Status { floating: Vec<FloatingState> }
    Status { events: EventStatus }
    Status { last_read: Timestamp }
    Status { last_change: Option<Timestamp> }
    Status { snapshot: Snapshot }
    CheckStatus { success: bool }
    CheckStatus { error: Option<String> }
}
variants! {
    Request::Status;
    Request::Accept { fingerprint: Option<String> };
    Request::Log { since: Option<Timestamp>, device: Option<String>, follow: bool };
    Reply::Status(Box<Status>);
    Reply::Accepted(BaselineSummary);
    Reply::Moved(String);
    Reply::Entry(Box<Entry>);
    Reply::End;
    Reply::Error(String);
}
functions! { Status::of: fn(&View) -> Status; }

module!(netdrift::serve::site);
traits! { netdrift::serve::site::Site: Send, Sync, web::Site; }
fields! {
    netdrift::serve::site::Site { views: watch::Receiver<Arc<View>> }
    netdrift::serve::site::Site { counters: Registry }
}

module!(netdrift::serve::web);
traits! {
    WebConfig: Default, Send, Sync;
    Listeners: Debug, Send, Sync;
}
functions! {
    WebConfig::load: fn(Option<&Path>) -> anyhow::Result<WebConfig>;
    Listeners::addresses: fn(&Listeners) -> Vec<SocketAddr>;
    web::bind: fn(&str) -> anyhow::Result<Listeners>;
}
async_calls! { web::serve(listeners: Listeners, config: WebConfig, site: Arc<dyn web::Site>); }

/// Stops compiling if the trait changes, or gains an item without a default.
#[expect(dead_code, reason = "it only has to compile")]
struct OwnSite;

impl web::Site for OwnSite {
    fn metrics(&self) -> Vec<u8> {
        Vec::new()
    }

    fn page(&self) -> String {
        String::new()
    }

    fn ready(&self) -> bool {
        true
    }

    fn healthy(&self) -> bool {
        true
    }
}
