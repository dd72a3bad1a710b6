//! What the controller asks the event loop to do. Effects are carried out in order.

use std::collections::HashMap;
use std::sync::Arc;

use log::Level;
use tokio::sync::oneshot;

use super::finished_read::ReadCounts;
use crate::config::Config;
use crate::kernel::dump::Effort;
use crate::model::attribution::actor::ActorId;
use crate::model::baseline::Baseline;
use crate::model::baseline::acceptance::Acceptor;
use crate::model::facts::key::Object;
use crate::model::facts::scope::Scope;
use crate::model::facts::summary::Summary;
use crate::model::findings::Finding;
use crate::model::findings::results::SourceResults;
use crate::model::harm::watchlist::{Deed, Watchlist};
use crate::model::history::Entry;
use crate::model::pair::Pair;
use crate::reader::Earlier;
use crate::serve::protocol::Reply;
use crate::store::baseline::{AcceptWrite, Stored};
use crate::store::findings::SavedFindings;
use crate::store::history::snapshots::DatedSnapshot;
use crate::view::View;

pub struct ReadRequest {
    pub scope: Scope,
    /// The baseline, whose destinations are looked up even if their route or address has gone.
    pub baseline: Option<Arc<Baseline>>,
    pub effort: Effort,
    pub earlier: Earlier,
    /// The summaries of the baseline and of the last read. The new snapshot is made from one of them.
    pub summaries: Pair<Arc<Summary>>,
    /// Whether the read is for an accept or a stop, so that it cannot wait for a change to settle.
    pub is_final: bool,
    pub watchlist: Arc<Watchlist>,
    /// The changes to plumbing that no read has judged yet.
    pub plumbing: Vec<Deed>,
    /// The open findings of the health checks, and those about harm.
    pub open_faults: Vec<Finding>,
}

pub enum Effect {
    /// Read the network, and answer with `Input::Read`.
    Read(Box<ReadRequest>),
    /// Load the config, and answer with `Input::Config`.
    LoadConfig,
    ConfigureActions(Arc<Config>),
    CountRead(ReadCounts),
    CountBlips(HashMap<Object, u64>),
    /// Add the entries to the history. Also count and log the settled entries, and run the actions
    /// for them.
    Changes {
        entries: Vec<Entry>,
        views: Pair<Arc<View>>,
    },
    /// Add a note to the history.
    Record(Box<Entry>),
    /// Count an accept, log it, and add its note to the history.
    RecordAccept(Acceptor, Box<Entry>),
    RecordSnapshot(DatedSnapshot),
    /// Log the findings that have opened, changed or closed.
    LogFindings(Pair<SourceResults>),
    /// Look up the name of a login or a pod, and answer with `Input::Name`.
    LookUpName(ActorId),
    /// Store a baseline that is in force already, and keep trying until that succeeds.
    SaveBaseline(Arc<Baseline>),
    /// Try once to store what an `accept` asks for, and answer with `Input::BaselineSaved`.
    StoreAccept(AcceptWrite),
    /// Store this with the next baseline, for `accept --revert` to bring back.
    KeepForRevert(Stored),
    /// Store the findings. If they have not `changed`, they are written only if their file is lost.
    SaveFindings {
        saved: Box<SavedFindings>,
        changed: bool,
    },
    Publish(Arc<View>),
    Reply(oneshot::Sender<Reply>, Reply),
    Log(Level, String),
}
