//! Parses times as people type them, such as `1h30m`, `yesterday 03:00` or RFC 3339.

use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::{Timestamp, ZonedDateTime};

use crate::config::values;

const EXPECTED: &str =
    "give a time ago such as 1h30m, or a time such as \"yesterday 03:00\" or \"2026-03-01 03:00\"";

pub(super) fn parse(text: &str) -> Result<Timestamp, String> {
    parse_at(text, &ZonedDateTime::now())
}

fn parse_at(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let (text, lower) = (text.trim(), text.trim().to_lowercase());
    let ago = || {
        let span = lower.trim_start_matches('-').trim_end_matches("ago");
        now.timestamp().checked_sub(values::parse::<Duration>(span).ok()?).ok()
    };
    let words: Vec<&str> =
        lower.split([' ', ',']).filter(|word| !["", "at"].contains(word)).collect();
    let day = |word: &str| match word {
        "today" => Some(now.date()),
        "yesterday" => now.date().yesterday().ok(),
        _ => word.parse::<Date>().ok(),
    };
    let date_and_time = |date: &str, time: &str| Some(day(date)?.to_datetime(time_of_day(time)?));
    let local = || match words[..] {
        // A time of day that is still to come today means yesterday: at 01:00, `23:00` is last
        // night.
        [word] if time_of_day(word).is_some_and(|time| time > now.time()) => {
            date_and_time("yesterday", word)
        }
        [word] => text
            .parse::<DateTime>()
            .ok()
            .or(date_and_time("today", word))
            .or(day(word).map(DateTime::from)),
        [first, second] => date_and_time(first, second).or(date_and_time(second, first)),
        _ => None,
    };
    // The status page and the alerts write times with the suffix `UTC`.
    let utc = || {
        format!("{}Z", text.strip_suffix("UTC")?.trim_end().trim_end_matches(" +0000")).parse().ok()
    };
    (text.parse().ok().or_else(utc))
        .or_else(|| (lower == "now").then(|| now.timestamp()))
        .or_else(|| now.time_zone().to_timestamp(local()?).ok())
        .or_else(ago)
        .ok_or(EXPECTED.into())
}

/// Parses a time such as `03:00` or `3:00:07`.
fn time_of_day(word: &str) -> Option<Time> {
    let (hour, rest) = word.split_once(':').filter(|(hour, _)| hour.len() <= 2)?;
    format!("{hour:0>2}:{rest}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_people_type_it() {
        let now: ZonedDateTime = "2026-03-01T01:00:00+02:00[+02:00]".parse().unwrap();
        for (typed, meant) in [
            ("1h30m", "2026-02-28T21:30:00Z"),
            ("-1h", "2026-02-28T22:00:00Z"),
            ("2 days ago", "2026-02-26T23:00:00Z"),
            ("2026-02-01T00:00:00Z", "2026-02-01T00:00:00Z"),
            ("2026-02-01 03:12", "2026-02-01T01:12:00Z"),
            ("2026-02-01T03:12:05.5", "2026-02-01T01:12:05.5Z"),
            ("2026-02-01", "2026-01-31T22:00:00Z"),
            ("2026-02-01 03:12:05 UTC", "2026-02-01T03:12:05Z"),
            ("2026-02-01 03:12:05 +0000 UTC", "2026-02-01T03:12:05Z"),
            ("today", "2026-02-28T22:00:00Z"),
            ("now", "2026-02-28T23:00:00Z"),
            ("23:00", "2026-02-28T21:00:00Z"),
            ("0:30", "2026-02-28T22:30:00Z"),
            ("yesterday 03:00", "2026-02-28T01:00:00Z"),
            ("Yesterday at 3:00", "2026-02-28T01:00:00Z"),
            ("03:00:07 yesterday", "2026-02-28T01:00:07Z"),
            ("today 00:15", "2026-02-28T22:15:00Z"),
        ] {
            assert_eq!(parse_at(typed, &now), Ok(meant.parse().unwrap()), "{typed}");
        }
        for typed in ["10", "yesterday 25:00", "yesterday 3", ""] {
            assert!(parse_at(typed, &now).is_err(), "{typed}");
        }
    }
}
