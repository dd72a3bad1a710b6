//! How the status page writes times. It has no script, so it cannot know the reader's time zone.

use jiff::Timestamp;

pub(super) fn utc(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

/// Says how long before `now` something happened. A clock that was set back gives "just now".
pub(super) fn age(time: Timestamp, now: Timestamp) -> String {
    let minutes = now.duration_since(time).as_mins();
    match (minutes, minutes / 60) {
        (..1, _) => "just now".into(),
        (_, 0) => format!("{minutes} min ago"),
        (_, hours @ ..48) => format!("{hours} h {} min ago", minutes % 60),
        (_, hours) => format!("{} days ago", hours / 24),
    }
}

#[cfg(test)]
mod tests {
    use super::age;
    use crate::model::fixture::at;

    #[test]
    fn an_age_is_rounded_down_to_a_unit_that_suits_it() {
        for (seconds, text) in [
            (-600, "just now"),
            (59, "just now"),
            (299, "4 min ago"),
            (3600, "1 h 0 min ago"),
            (172_799, "47 h 59 min ago"),
            (172_800, "2 days ago"),
        ] {
            assert_eq!(age(at(1000), at(1000 + seconds)), text);
        }
    }
}
