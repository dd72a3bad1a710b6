//! Reads times as people type them and as other programs print them, and writes local times.
//!
//! This file reads a time ago and a Unix time, and `calendar` reads a date with a time of day.
//! `unquoted` finds a time that the shell has split into words, and `zone` writes times.

mod calendar;
pub mod unquoted;
pub mod zone;

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use self::calendar::Fields;
use crate::config::values;

const EXPECTED: &str = "give a time ago such as 1h30m, or a time such as \"yesterday 03:00\" or \
                        \"2026-03-01 03:00 +01:00\", with the year first";

/// The digits of a Unix time of these years, in seconds and in milliseconds.
const UNIX_SECONDS_DIGITS: usize = 10;
const UNIX_MILLISECONDS_DIGITS: usize = 13;

/// What a typed time says, before it is held against the clock and the local zone.
enum Typed {
    Ago(Duration),
    Unix(Timestamp),
    Calendar(Fields),
    /// The text has the form of a time, and this is why it cannot be used.
    Unclear(String),
}

/// Whether the text is meant as a time, though it may be an ambiguous one.
pub fn is_time(text: &str) -> bool {
    Typed::read(text).is_some()
}

pub fn parse(text: &str) -> Result<Timestamp, String> {
    parse_at(text, Timestamp::now(), zone::local())
}

/// Returns the last instant that is printed as this time. Printing cuts digits off, so `05:48:07`
/// stands for the whole of that second.
pub fn parse_end(text: &str) -> Result<Timestamp, String> {
    let start = parse(text)?;
    Ok(start.checked_add(precision(text) - SignedDuration::from_nanos(1)).unwrap_or(start))
}

/// Returns what the last digit of a time is worth, which is at most a second.
fn precision(text: &str) -> SignedDuration {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let seconds = text.split_whitespace().find(|word| word.contains(':')).unwrap_or(text.trim());
    let decimals = match seconds.split_once(['.', ',']) {
        Some((_, fraction)) => digits(fraction),
        None if digits(seconds.trim_start_matches('@')) == UNIX_MILLISECONDS_DIGITS => 3,
        None => 0,
    };
    SignedDuration::from_nanos(10_i64.pow(9 - decimals.min(9) as u32))
}

fn parse_at(
    text: &str,
    now: Timestamp,
    local: Result<TimeZone, String>,
) -> Result<Timestamp, String> {
    match Typed::read(text).ok_or(EXPECTED)? {
        Typed::Ago(duration) => now.checked_sub(duration).map_err(|error| error.to_string()),
        Typed::Unix(time) => Ok(time),
        Typed::Calendar(fields) => fields.resolve(now, local),
        Typed::Unclear(why) => Err(why),
    }
}

impl Typed {
    fn read(text: &str) -> Option<Self> {
        let text = text.trim().trim_matches('"');
        unix_time(text)
            .map(Self::Unix)
            .or_else(|| Fields::read(text).map(Self::Calendar))
            .or_else(|| time_ago(text))
    }
}

/// Reads `@1798600000` as date(1) does. The bare number is read too, in seconds as Prometheus shows
/// it, or in milliseconds as in Grafana's links.
fn unix_time(text: &str) -> Option<Timestamp> {
    let number = text.strip_prefix('@').unwrap_or(text);
    number.parse::<f64>().ok()?;
    let unit = match number.split('.').next()?.len() {
        UNIX_MILLISECONDS_DIGITS => "ms",
        digits if digits == UNIX_SECONDS_DIGITS || text.starts_with('@') => "s",
        _ => return None,
    };
    Timestamp::from_duration(format!("{number}{unit}").parse().ok()?).ok()
}

/// Reads `now`, `1h30m`, `2 days ago`, journalctl's `-1h` and Grafana's `now-1h`.
fn time_ago(text: &str) -> Option<Typed> {
    let lower = text.to_lowercase();
    let span = match lower.strip_prefix("now").map(str::trim_start) {
        Some("") => "0",
        Some(rest) => rest.strip_prefix('-')?,
        None => lower.trim_start_matches('-').trim_end_matches("ago"),
    };
    // The parser of durations would take `+1h`, which is a time to come, and `25:00:00`.
    let duration = values::parse(span).ok().filter(|_| !span.contains(['+', ':']))?;
    Some(values::refuse_capital_m(text).map_or_else(Typed::Unclear, |()| Typed::Ago(duration)))
}
