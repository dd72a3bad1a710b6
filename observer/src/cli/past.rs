//! Gets the history and earlier snapshots for `snapshot --at`, `diff` and `log`. They come from the
//! daemon if it is running, and otherwise from its state folder.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;

use super::options::{ConfigOption, SocketOption, StateOption};
use super::time::zone::exact_local_time;
use super::{client, time};
use crate::kernel::clock;
use crate::model::facts::basis::Basis;
use crate::model::facts::snapshot::Snapshot;
use crate::reader::Reader;
use crate::serve::protocol::{Reply, Request, When};
use crate::store::history::History;
use crate::store::history::snapshots::GapReason;
use crate::store::history::snapshots::search::NotOnRecord;
use crate::store::{Loaded, baseline};

#[derive(clap::Args)]
pub(super) struct PastOptions {
    #[command(flatten)]
    pub(super) socket: SocketOption,
    #[command(flatten)]
    state: StateOption,
}

pub(super) fn parse_when(text: &str) -> Result<When, String> {
    match text.trim().to_lowercase().as_str() {
        "baseline" => Ok(When::Baseline),
        "now" => Ok(When::Now),
        _ => time::parse(text).map(When::At),
    }
}

/// Reads the present network from the kernel. It needs no daemon.
pub(super) fn read_snapshot(config: &ConfigOption, socket: &SocketOption) -> Result<Snapshot> {
    let mut scope = config.load()?.scope;
    scope.learnt = socket.learnt();
    let network = Reader::default().read(&scope)?.into_complete()?;
    Ok(Snapshot::new(Basis::new(&network, &scope)))
}

impl PastOptions {
    /// Opens the history in the state folder, for use while the daemon is down.
    pub(super) fn stored_history(&self) -> Result<History> {
        let folder = &self.state.state_dir;
        let why = match fs::read_dir(folder).and_then(|_| fs::metadata(folder.join("lock"))) {
            Ok(_) => return Ok(History::in_folder(folder)),
            Err(error) if error.kind() == ErrorKind::NotFound => "holds no state".to_owned(),
            Err(error) => format!("cannot be read: {error}"),
        };
        bail!("{} And {} {why}", self.socket.unreachable_message(), folder.display())
    }

    /// Returns the snapshot for `when`. A running daemon answers by its own config, so `config` is
    /// used only while the daemon is down.
    pub(super) fn snapshot(&self, when: When, config: &ConfigOption) -> Result<Snapshot> {
        if let When::At(time) = when {
            ensure!(time <= Timestamp::now(), "{} is in the future", exact_local_time(time));
        }
        let reply =
            self.socket.ask_if_running(&Request::Snapshot(when))?.map(|mut replies| replies.next());
        match (reply.transpose()?, when) {
            (Some(Reply::Snapshot(snapshot)), _) => Ok(*snapshot),
            (Some(Reply::NotOnRecord(gap)), When::At(time)) => Err(not_on_record(time, &gap)),
            (Some(_), _) => Err(client::other_version()),
            (None, When::Now) => read_snapshot(config, &self.socket),
            (None, When::Baseline) => self.stored_baseline(config),
            (None, When::At(time)) => {
                let history = self.stored_history()?;
                let found = history.snapshots().at(time, clock::since_boot());
                found.context("cannot read the history")?.map_err(|gap| not_on_record(time, &gap))
            }
        }
    }

    fn stored_baseline(&self, config: &ConfigOption) -> Result<Snapshot> {
        // This call only checks that the state folder exists and can be read.
        self.stored_history()?;
        let baseline = match baseline::load(&self.state.state_dir) {
            Loaded::Found((baseline, _)) => baseline,
            Loaded::Absent => bail!("{} holds no baseline", self.state.state_dir.display()),
            Loaded::Unreadable(why) => bail!(why),
        };
        let scope = config.load()?.scope;
        Ok(baseline.comparable_snapshot(&Reader::default().read(&scope)?.into_complete()?, &scope))
    }
}

/// Builds the error for a time at which the network is not known. It names the nearest times at
/// which the network is known.
fn not_on_record(time: Timestamp, gap: &NotOnRecord) -> anyhow::Error {
    // Times are shown in milliseconds. `until` is rounded down and `from` is rounded up, so that
    // the network is known at both and the user can pass either to the next command.
    let until = gap.known_until.map(exact_local_time);
    let from = gap
        .known_from
        .map(|from| exact_local_time(from + jiff::SignedDuration::from_nanos(999_999)));
    let why = gap.why.map(|why| match why {
        GapReason::Changing => "it changed in between",
        GapReason::Stopped => "netdrift was not running in between",
        GapReason::Unread => "it could not be read in between",
        GapReason::Dropped => "that part of the record is lost",
        GapReason::ClockSet => "the clock was set around then",
    });
    let known = match (until, from) {
        (Some(until), Some(from)) => format!("it is known until {until} and from {from}, and "),
        (Some(until), None) => format!("the record ends at {until}"),
        (None, Some(from)) => format!("the record starts at {from}"),
        (None, None) if why.is_none() => "there is no record".to_owned(),
        (None, None) => String::new(),
    };
    anyhow!(
        "the network at {} is not known: {known}{}",
        exact_local_time(time),
        why.unwrap_or_default()
    )
}
