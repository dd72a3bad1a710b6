//! Reads a date, a time of day and a zone.
//!
//! Programs print the same few parts in many orders, as in `Wed Dec 30 03:00:00 CET 2026` and
//! `2026-12-30 03:00:00 +0100 CET`. So each word is read by itself, and may give a part only once.

use std::collections::BTreeSet;

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::fmt::strtime::{self, Meridiem};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{self, Offset, TimeZone};
use jiff::{Timestamp, ToSpan};

/// The parts of a time that were typed.
#[derive(Default)]
pub(super) struct Fields {
    year: Option<i16>,
    month: Option<i8>,
    day: Option<i8>,
    weekday: Option<Weekday>,
    /// This is 0 for `today`, and 1 for `yesterday`.
    days_ago: Option<i8>,
    time: Option<Time>,
    meridiem: Option<Meridiem>,
    offset: Option<Offset>,
    zone: Option<TimeZone>,
    abbreviation: Option<String>,
}

/// Fills a field. Returns `None` if it was filled already.
fn set<T>(field: &mut Option<T>, value: T) -> Option<()> {
    field.replace(value).is_none().then_some(())
}

impl Fields {
    /// Returns `None` unless the text gives a day, a time of day or both.
    pub(super) fn read(text: &str) -> Option<Self> {
        let mut fields = Self::default();
        let words = text.split(|c: char| c.is_whitespace() || "()[]".contains(c));
        for word in words.map(|word| word.trim_end_matches([',', '.'])) {
            fields.add(word)?;
        }
        if let Some(meridiem) = fields.meridiem {
            let time = fields.time.filter(|time| (1..=12).contains(&time.hour()))?;
            let hour = time.hour() % 12 + if meridiem == Meridiem::PM { 12 } else { 0 };
            fields.time = time.with().hour(hour).build().ok();
        }
        let is_whole = match (fields.month, fields.day) {
            (Some(_), Some(_)) => fields.days_ago.is_none(),
            (None, None) if fields.year.is_some() || fields.weekday.is_some() => false,
            (None, None) => fields.days_ago.is_some() || fields.time.is_some(),
            _ => false,
        };
        is_whole.then_some(fields)
    }

    fn add(&mut self, word: &str) -> Option<()> {
        let named = |formats: [&str; 2]| {
            formats.into_iter().find_map(|format| strtime::parse(format, word).ok())
        };
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        let lower = word.to_lowercase();
        match lower.as_str() {
            "" | "at" => Some(()),
            "today" => set(&mut self.days_ago, 0),
            "yesterday" => set(&mut self.days_ago, 1),
            "am" => set(&mut self.meridiem, Meridiem::AM),
            "pm" => set(&mut self.meridiem, Meridiem::PM),
            "utc" | "gmt" | "z" => set(&mut self.zone, TimeZone::UTC),
            _ if let Some(time) = lower.strip_suffix("am").or(lower.strip_suffix("pm"))
                && time.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                let minutes = if time.contains(':') { "" } else { ":00" };
                self.add_numeric(&format!("{time}{minutes}"))?;
                self.add(&lower[time.len()..])
            }
            _ if is_number && word.len() <= 2 => set(&mut self.day, word.parse().ok()?),
            _ if is_number && word.len() == 4 => set(&mut self.year, word.parse().ok()?),
            _ if word.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
                self.add_numeric(word)
            }
            _ if let Some(name) = named(["%b", "%B"]) => set(&mut self.month, name.month()?),
            _ if let Some(name) = named(["%a", "%A"]) => set(&mut self.weekday, name.weekday()?),
            _ if word.contains('/') => set(&mut self.zone, TimeZone::get(word).ok()?),
            _ if (3..=5).contains(&word.len()) && word.bytes().all(|c| c.is_ascii_uppercase()) => {
                set(&mut self.abbreviation, word.to_owned())
            }
            _ => None,
        }
    }

    /// Reads a word that is a part of an ISO 8601 time. The parts before it are made up, so that
    /// the library's parser takes it.
    fn add_numeric(&mut self, word: &str) -> Option<()> {
        let is_offset = word.starts_with(['+', '-']);
        let hour_digits = word.find(':').filter(|digits| *digits <= 2);
        let whole = match hour_digits {
            _ if is_offset => format!("2000-01-01T00:00{word}"),
            Some(digits) => format!("2000-01-01T{}{word}", "0".repeat(2 - digits)),
            None => word.replace('/', "-"),
        };
        let pieces = Pieces::parse(&whole).ok()?;
        if !is_offset && hour_digits.is_none() {
            set(&mut self.year, pieces.date().year())?;
            set(&mut self.month, pieces.date().month())?;
            set(&mut self.day, pieces.date().day())?;
        }
        if let Some(time) = pieces.time().filter(|_| !is_offset) {
            set(&mut self.time, time)?;
        }
        pieces.to_numeric_offset().map_or(Some(()), |offset| set(&mut self.offset, offset))
    }

    /// Finds the one instant that the fields mean. `local` counts only if they give no zone.
    pub(super) fn resolve(
        &self,
        now: Timestamp,
        local: Result<TimeZone, String>,
    ) -> Result<Timestamp, String> {
        let zone = self.offset.map(TimeZone::fixed).or(self.zone.clone()).map_or(local, Ok)?;
        let date = self.date(now, &zone).ok_or("there is no such date")?;
        if self.weekday.is_some_and(|weekday| weekday != date.weekday()) {
            return Err(format!("{date} is a {}", date.strftime("%A")));
        }
        let Some(time) = self.time else {
            // A day has a start even where the clocks change at midnight.
            return zone.to_timestamp(date.into()).map_err(|error| error.to_string());
        };
        let civil = date.to_datetime(time);
        let shown = civil.strftime("%F %T");
        match (&self.instants(civil, &zone)[..], &self.abbreviation) {
            ([instant], _) => Ok(*instant),
            ([], Some(name)) => Err(format!(
                "no time zone is on {name} at {shown}; give an offset such as +01:00 instead"
            )),
            ([], None) => Err(format!("the clocks skipped {shown}, as they were put forward")),
            (several, _) => {
                let offset = |instant: &Timestamp| {
                    let ahead = civil.duration_since(TimeZone::UTC.to_datetime(*instant));
                    let zone = TimeZone::fixed(Offset::try_from(ahead).ok()?);
                    Some(instant.to_zoned_datetime(zone).strftime("%:z").to_string())
                };
                let offsets: Vec<String> = several.iter().filter_map(offset).collect();
                Err(format!("{shown} is ambiguous; give its offset, {}", offsets.join(" or ")))
            }
        }
    }

    /// Returns the date. What was left out is filled in so that the time is the latest one that has
    /// passed: at 01:00, `23:00` is last night, and in January, `Dec 30` is last year.
    fn date(&self, now: Timestamp, zone: &TimeZone) -> Option<Date> {
        let present = zone.to_datetime(now);
        // It may be tomorrow already where the time was printed.
        let tomorrow = present.date().tomorrow().ok()?;
        match (self.year, self.month.zip(self.day), self.days_ago) {
            (Some(year), Some((month, day)), _) => Date::new(year, month, day).ok(),
            (None, Some((month, day)), _) => (0..=4)
                .filter_map(|years| Date::new(tomorrow.year() - years, month, day).ok())
                .find(|date| *date <= tomorrow),
            (.., Some(days)) => present.date().checked_sub(days.days()).ok(),
            _ => tomorrow.series(-1.day()).find(|date| {
                let civil = date.to_datetime(self.time.unwrap_or_default());
                self.instants(civil, zone).first().map_or(civil <= present, |first| *first <= now)
            }),
        }
    }

    /// Returns the instants at which the clocks showed `civil`, in order. An abbreviation that
    /// `zone` does not use then is looked for in all other zones.
    fn instants(&self, civil: DateTime, zone: &TimeZone) -> Vec<Timestamp> {
        let abbreviation = self.abbreviation.as_deref().filter(|_| self.offset.is_none());
        let in_zone = |zone: &TimeZone| -> BTreeSet<Timestamp> {
            let ambiguous = zone.to_ambiguous_timestamp(civil);
            let is_shown = |instant: &Timestamp| {
                let info = zone.to_offset_info(*instant);
                zone.to_datetime(*instant) == civil
                    && abbreviation.is_none_or(|name| name == info.abbreviation())
            };
            let both = [ambiguous.earlier(), ambiguous.later()];
            both.into_iter().flatten().filter(is_shown).collect()
        };
        let mut instants = in_zone(zone);
        if instants.is_empty() && abbreviation.is_some() {
            let zones = tz::db().available().filter_map(|name| TimeZone::get(name.as_str()).ok());
            instants.extend(zones.flat_map(|zone| in_zone(&zone)));
        }
        instants.into_iter().collect()
    }
}
