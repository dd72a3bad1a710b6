//! `netdrift log` prints the history of changes, from the daemon or else from its state folder.
//!
//! This file gets and filters the entries, and `text` formats them.

mod text;

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::client::{self, Closed, Replies};
use super::options::{JsonOption, parse_actor};
use super::outcome::{Outcome, complain};
use super::past::PastOptions;
use super::time;
use crate::model::facts::key::Object;
use crate::model::history::Entry;
use crate::model::network::name::escape_invisible;
use crate::serve::protocol::{Reply, Request};
use crate::store::history::selection::{Position, Wanted};

const RECONNECT_DELAY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Options {
    /// Start here: a time ago ("1h30m"), a local time ("yesterday 03:00", "03:00") or RFC 3339
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = time::parse)]
    since: Option<Timestamp>,
    /// End here, with the entries that are shown with this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = time::parse_end)]
    #[arg(conflicts_with = "follow")]
    until: Option<Timestamp>,
    /// Only changes to this device, its addresses and its routes
    #[arg(long, value_name = "LINK")]
    device: Option<String>,
    /// Only what this login, unit, container, pod or program did
    #[arg(long, value_name = "ACTOR", value_parser = parse_actor)]
    by: Option<String>,
    /// Start after the entry with this `cursor`, from --json
    #[arg(long, value_name = "CURSOR")]
    after_cursor: Option<Position>,
    /// Keep printing changes as they settle, across restarts of the daemon
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    past: PastOptions,
    #[command(flatten)]
    output: JsonOption,
}

struct Printer<'a> {
    options: &'a Options,
    /// The position of the last entry that arrived. After a reconnect, the log resumes from here.
    last_position: Option<Position>,
    /// Whether the last entry was later than `--until`.
    is_past_end: bool,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let is_in_order = options.since.zip(options.until).is_none_or(|(since, until)| since <= until);
    ensure!(is_in_order, "--until is earlier than --since");
    let mut printer = Printer { options, last_position: options.after_cursor, is_past_end: false };
    let (mut is_first_attempt, mut is_waiting) = (true, false);
    loop {
        let request = Request::Log {
            since: options.since,
            device: options.device.clone(),
            follow: options.follow,
            after: printer.last_position,
        };
        let is_done = match options.past.socket.ask_if_running(&request) {
            Ok(Some(replies)) => {
                is_waiting = false;
                printer.print_replies(replies)
            }
            Ok(None) if is_first_attempt => {
                printer.print_stored().map(|is_output_open| !is_output_open || !options.follow)
            }
            Ok(None) => Ok(false),
            Err(error) => Err(error),
        };

        match is_done {
            Ok(true) => return Ok(Outcome::Fine),
            Err(error) if !options.follow || !error.is::<Closed>() => {
                return Err(error);
            }
            _ if is_waiting => {}
            _ => complain("waiting for the daemon"),
        }
        (is_first_attempt, is_waiting) = (false, true);
        sleep(RECONNECT_DELAY);
    }
}

impl Printer<'_> {
    /// Prints the daemon's entries. Returns true when they end or the output is closed.
    fn print_replies(&mut self, mut replies: Replies) -> Result<bool> {
        loop {
            match replies.next()? {
                Reply::Entry(entry) if self.print(&entry)? => {}
                Reply::Entry(_) | Reply::End => return Ok(true),
                _ => return Err(client::other_version()),
            }
        }
    }

    /// Prints the entries in the state folder. Returns false if the output is closed.
    fn print_stored(&mut self) -> Result<bool> {
        let Options { since, device, past, .. } = self.options;
        let device = device.iter().map(|name| escape_invisible(name)).collect();
        let mut entries = past.stored_history()?.select(Wanted {
            since: *since,
            device,
            after: self.last_position,
        });
        while let Some(batch) = entries.next_batch().context("cannot read the history")? {
            for entry in batch {
                if !self.print(&entry)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Prints the entry if it passes `--until` and `--by`. Returns false if the output is closed.
    fn print(&mut self, entry: &Entry) -> Result<bool> {
        let Options { until, by, output, .. } = self.options;
        let cursor = entry.cursor.as_ref().and_then(|cursor| cursor.parse().ok());
        self.last_position = Some(cursor.ok_or_else(client::other_version)?);
        // A gap carries the time of its end, so the first entry after `--until` is still shown if
        // it is a gap. A gap can hide any actor's changes, so `--by` does not apply to it.
        let (is_gap, is_late) =
            (entry.object == Object::Gap, until.is_some_and(|until| entry.time > until));
        let was_past_end = std::mem::replace(&mut self.is_past_end, is_late);
        let is_wanted = match is_gap {
            true => !(is_late && was_past_end),
            false => !is_late && by.as_ref().is_none_or(|by| entry.actor.is_called(by)),
        };
        if is_wanted { output.print(entry, text::entry_line) } else { Ok(true) }
    }
}
