//! What the controller receives, apart from the kernel's events.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::finished_read::FinishedRead;
use crate::config::Config;
use crate::model::attribution::actor::ActorId;
use crate::model::findings::kind::Source;
use crate::model::network::name::Name;
use crate::schedulers::interface::Report;
use crate::serve::control::AcceptRequest;
use crate::store::baseline::Stored;

pub enum Input {
    Read(Box<FinishedRead>),
    /// SIGHUP arrived, or the config file changed.
    Reload,
    /// The reloaded config, or `None` if the file could not be used.
    Config(Option<Arc<Config>>),
    Accept(AcceptRequest),
    /// The result of storing the baseline of an `accept`.
    BaselineSaved(io::Result<Stored>),
    /// The name of a login or a pod, if one was found.
    Name(ActorId, Option<Name>),
    Scheduler(Source, Box<Report>),
}

/// The present time on three clocks. It is passed in, since the decisions read no clock.
#[derive(Clone, Copy)]
pub struct Now {
    /// The monotonic clock, for deadlines.
    pub instant: Instant,
    /// The wall clock, for what is shown and stored.
    pub time: Timestamp,
    /// The time since boot, for waits that must outlast a restart of the daemon.
    pub uptime: Duration,
}
