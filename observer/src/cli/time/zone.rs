//! The local time zone, and how a time is written in it.

use std::env;
use std::sync::Once;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cli::outcome::complain;

/// Returns the zone that `TZ` names, or else the machine's. A machine that has none is in UTC.
pub(super) fn local() -> Result<TimeZone, String> {
    TimeZone::try_system().or_else(|_| match env::var_os("TZ") {
        Some(name) => Err(format!("TZ={name:?} is not a time zone that this machine knows")),
        None => Ok(TimeZone::UTC),
    })
}

/// Writes a time to the second, such as `2026-12-31 05:48:07 +01:00`.
pub fn local_time(time: Timestamp) -> String {
    write(time, "%F %T")
}

/// Writes a time to the millisecond.
pub fn exact_local_time(time: Timestamp) -> String {
    write(time, "%F %T%.3f")
}

/// The zone is written as its offset, because an abbreviation such as `IST` means another time on
/// another machine.
fn write(time: Timestamp, format: &str) -> String {
    static WARNING: Once = Once::new();
    let zone = local().unwrap_or_else(|why| {
        WARNING.call_once(|| complain(&format!("{why}, so times are shown in UTC")));
        TimeZone::UTC
    });
    let time = time.to_zoned_datetime(zone);
    let suffix = if time.offset().is_zero() { "UTC" } else { "%:z" };
    time.strftime(&format!("{format} {suffix}")).to_string()
}
