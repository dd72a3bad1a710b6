//! What the decisions ask the loop to do, in order.

use std::collections::HashMap;
use std::sync::Arc;

use log::Level;
use tokio::sync::oneshot;

use super::finished_read::ReadCounts;
use crate::config::Config;
use crate::kernel::dump::{Effort, FullDumps};
use crate::model::baseline::lifecycle::BaselineWrite;
use crate::model::facts::key::Object;
use crate::model::facts::scope::Scope;
use crate::model::findings::Finding;
use crate::model::findings::results::FindingEvent;
use crate::model::history::Entry;
use crate::model::pair::Pair;
use crate::model::reads::touched::Reread;
use crate::serve::protocol::Reply;
use crate::store::findings::SavedFindings;
use crate::store::history::snapshots::DatedSnapshot;
use crate::view::View;

pub struct ReadRequest {
    pub scope: Scope,
    pub effort: Effort,
    /// `None` has every table walked.
    pub reread: Option<Reread>,
    /// As of the last read that settled.
    pub full_dumps: FullDumps,
}

pub enum Effect {
    /// Answered with `Input::Read`.
    Read(Box<ReadRequest>),
    /// Answered with `Input::Config`.
    LoadConfig,
    ConfigureActions(Arc<Config>),
    CountRead(ReadCounts),
    CountBlips(HashMap<Object, u64>),
    /// Count and log the settled ones, run actions, and add all to the history.
    Changes {
        entries: Vec<Entry>,
        views: Pair<Arc<View>>,
    },
    /// Add a note to the history.
    Record(Box<Entry>),
    /// Log it, too.
    RecordAccept(Box<Entry>),
    RecordSnapshot(DatedSnapshot),
    LogFindings(Vec<(FindingEvent, Finding)>),
    /// Answered with `Input::LoginName`.
    LookUpLogin(u32),
    SaveBaseline(BaselineWrite),
    /// Unchanged ones are written only if their file gets lost.
    SaveFindings {
        saved: Box<SavedFindings>,
        changed: bool,
    },
    Publish(Arc<View>),
    Reply(oneshot::Sender<Reply>, Reply),
    Log(Level, String),
}
