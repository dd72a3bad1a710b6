//! What reaches the loop, apart from the kernel's events.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::finished_read::FinishedRead;
use crate::config::Config;
use crate::model::findings::kind::Source;
use crate::model::network::name::Name;
use crate::schedulers::interface::Report;
use crate::serve::control::AcceptRequest;

pub enum Input {
    Read(Box<FinishedRead>),
    /// SIGHUP, or a change of the file.
    Reload,
    /// `None` if the file could not be used.
    Config(Option<Arc<Config>>),
    Accept(AcceptRequest),
    BaselineSaved(io::Result<()>),
    LoginName(u32, Option<Name>),
    Scheduler(Source, Box<Report>),
}

#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub time: Timestamp,
    pub uptime: Duration,
}
