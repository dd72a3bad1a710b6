//! `netdrift log`.

use std::time::Duration;

use anyhow::Result;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::client;
use super::options::{JsonOption, SocketOption};
use super::outcome::Outcome;
use super::terminal::{Tone, line, local_time, plain, sign};
use crate::config::values;
use crate::model::facts::diff::Values;
use crate::model::facts::key::Key;
use crate::model::facts::text::subject_of;
use crate::model::history::{Entry, Repeats};
use crate::serve::protocol::{Reply, Request};

/// Fixed, since entries are printed as they come.
const WIDTHS: [usize; 6] = [19, 1, 8, 10, 32, 0];

#[derive(clap::Args)]
pub struct Options {
    /// Start here: a time ago ("1h30m"), a local time ("2026-03-01 03:00", "03:00") or RFC 3339
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| parse_since(text, &ZonedDateTime::now()))]
    since: Option<Timestamp>,
    /// Only changes to this device, its addresses and its routes
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// Keep printing changes as they settle
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    socket: SocketOption,
    #[command(flatten)]
    output: JsonOption,
}

pub fn run(options: Options) -> Result<Outcome> {
    let Options { since, device, follow, socket, output } = options;
    let mut replies = socket.ask(&Request::Log { since, device, follow })?;
    loop {
        match replies.next()? {
            Reply::Entry(entry) if output.print(&*entry, text)? => {}
            Reply::Entry(_) | Reply::End => return Ok(Outcome::Fine),
            _ => return Err(client::unexpected()),
        }
    }
}

fn text(entry: &Entry) -> String {
    let time = plain(local_time(entry.time));
    if entry.is_note() {
        let by =
            if entry.actor.is_process() { format!(" by {}", entry.actor) } else { String::new() };
        return line(
            &[
                time,
                Tone::Bold.cell("*"),
                plain(entry.object_name()),
                plain(format!("{}{by}", entry.value)),
            ],
            &WIDTHS,
        );
    }
    let (mark, tone) = sign(entry.action);
    let tone = if entry.transient { Tone::Dim } else { tone };
    let value = match (&entry.key, &entry.values, &entry.old) {
        // These names are long, and would be there twice.
        (
            Some(key @ (Key::Path(_) | Key::Sysctl(_))),
            Some(Values { old: Some(old), new: Some(new), .. }),
            _,
        ) => {
            format!("{}: {old} -> {new}", subject_of(key))
        }
        (.., Some(old)) => format!("{old} -> {}", entry.value),
        _ => entry.value.clone(),
    };
    let by = match entry.repeats {
        Some(Repeats { count, until }) => {
            format!("{} [transient, {count} times until {}]", entry.actor, local_time(until))
        }
        None if entry.transient => format!("{} [transient]", entry.actor),
        None => entry.actor.to_string(),
    };
    line(
        &[
            time,
            tone.cell(mark),
            plain(entry.object_name()),
            plain(entry.device.as_deref().unwrap_or("-")),
            tone.cell(value),
            plain(by),
        ],
        &WIDTHS,
    )
}

fn parse_since(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let text = text.trim();
    let zone: &TimeZone = now.time_zone();
    let ago = || {
        now.timestamp()
            .checked_sub(
                values::parse::<Duration>(text.trim_start_matches('-').trim_end_matches("ago"))
                    .ok()?,
            )
            .ok()
    };
    let day = || match text {
        "today" => Some(now.date().into()),
        "yesterday" => now.date().yesterday().ok().map(DateTime::from),
        _ => text.parse::<DateTime>().ok(),
    };
    // At one in the morning, 23:00 is last night.
    let clock = || {
        let time: Time = text.parse().ok().filter(|_| text.contains(':'))?;
        Some(
            if time <= now.time() { now.date() } else { now.date().yesterday().ok()? }
                .to_datetime(time),
        )
    };
    let local = || zone.to_timestamp(day().or_else(clock)?).ok();
    text.parse()
        .ok()
        .or_else(local)
        .or_else(ago)
        .ok_or("give a time ago such as 1h30m, or a time such as \"2026-03-01 03:00\"".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_read_as_people_type_it() {
        let now: ZonedDateTime = "2026-03-01T01:00:00+02:00[+02:00]".parse().unwrap();
        for (typed, meant) in [
            ("1h30m", "2026-02-28T21:30:00Z"),
            ("-1h", "2026-02-28T22:00:00Z"),
            ("2 days ago", "2026-02-26T23:00:00Z"),
            ("2026-02-01T00:00:00Z", "2026-02-01T00:00:00Z"),
            ("2026-02-01 03:12", "2026-02-01T01:12:00Z"),
            ("2026-02-01", "2026-01-31T22:00:00Z"),
            ("today", "2026-02-28T22:00:00Z"),
            ("23:00", "2026-02-28T21:00:00Z"),
        ] {
            assert_eq!(parse_since(typed, &now), Ok(meant.parse().unwrap()), "{typed}");
        }
        assert!(parse_since("10", &now).is_err());
    }
}
