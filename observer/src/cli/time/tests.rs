//! Tests which spellings of a time are read, and which are refused as ambiguous.

use super::*;

const NOW: &str = "2027-01-01T00:00:00Z";

fn parse_in(zone: &str, now: &str, text: &str) -> Result<Timestamp, String> {
    parse_at(text, now.parse().unwrap(), Ok(TimeZone::get(zone).unwrap()))
}

fn in_berlin(text: &str) -> Result<Timestamp, String> {
    parse_in("Europe/Berlin", NOW, text)
}

#[test]
fn a_time_is_read_as_people_type_it() {
    for (typed, meant) in [
        ("now", NOW),
        ("1h30m", "2026-12-31T22:30:00Z"),
        ("1H30M", "2026-12-31T22:30:00Z"),
        ("-1h", "2026-12-31T23:00:00Z"),
        ("now-1h", "2026-12-31T23:00:00Z"),
        ("now - 1w", "2026-12-25T00:00:00Z"),
        ("2 days ago", "2026-12-30T00:00:00Z"),
        ("2026-07-01 03:12", "2026-07-01T01:12:00Z"),
        ("2026-02-01T03:12:05.5", "2026-02-01T02:12:05.5Z"),
        ("2026-02-01", "2026-01-31T23:00:00Z"),
        ("today", "2026-12-31T23:00:00Z"),
        ("23:00", "2026-12-31T22:00:00Z"),
        ("0:30", "2026-12-31T23:30:00Z"),
        ("Yesterday at 3:00", "2026-12-31T02:00:00Z"),
        ("03:00:07 yesterday", "2026-12-31T02:00:07Z"),
        ("today 00:15", "2026-12-31T23:15:00Z"),
        ("03:00 UTC", "2026-12-31T03:00:00Z"),
        ("yesterday 3am", "2026-12-31T02:00:00Z"),
        ("3:30PM", "2026-12-31T14:30:00Z"),
        ("03:00Z", "2026-12-31T03:00:00Z"),
        ("03:00+05:30", "2026-12-31T21:30:00Z"),
        ("yesterday 03:00 -05:00", "2026-12-30T08:00:00Z"),
        ("08:00 Asia/Tokyo", "2026-12-31T23:00:00Z"),
        ("08:00 JST", "2026-12-31T23:00:00Z"),
        ("12:30 am", "2026-12-31T23:30:00Z"),
        ("Feb 29", "2024-02-28T23:00:00Z"),
    ] {
        assert_eq!(in_berlin(typed), Ok(meant.parse().unwrap()), "{typed}");
    }
}

#[test]
fn a_time_is_read_as_other_programs_print_it() {
    let meant: Timestamp = "2026-12-30T03:06:40Z".parse().unwrap();
    for printed in [
        // journalctl, systemctl and dmesg
        "Dec 30 04:06:40",
        "Dec 30 04:06:40.000000",
        "Wed 2026-12-30 03:06:40 UTC",
        "Wed 2026-12-30 04:06:40 CET",
        "2026-12-30T04:06:40+0100",
        "[Wed Dec 30 04:06:40 2026]",
        // date
        "@1798600000",
        "Wed Dec 30 04:06:40 CET 2026",
        "Tue Dec 29 10:06:40 PM EST 2026",
        "Wed 30 Dec 2026 12:06:40 AM -03",
        "Wed, 30 Dec 2026 08:36:40 +0530",
        "2026-12-30 08:36:40 +0530",
        "2026-12-30T04:06:40,000000000+01:00",
        // Prometheus, Alertmanager, Grafana and other programs in Go
        "1798600000.000",
        "1798600000000",
        "2026-12-30T03:06:40.000Z",
        "at 2026-12-30 03:06:40 +0000 UTC.",
        "2026-12-30 08:36:40.000 +0530 IST",
        "03:06:40, 2026-12-30 (UTC)",
        "2026/12/30 04:06:40",
        "December 30, 2026 at 4:06:40\u{202f}AM",
        // The names of netdrift's kept files, and RFC 9557
        "20261230T030640Z",
        "2026-12-30T12:06:40+09:00[Asia/Tokyo]",
    ] {
        assert_eq!(in_berlin(printed), Ok(meant), "{printed}");
    }
}

#[test]
fn an_ambiguous_or_impossible_time_is_refused_with_the_reason() {
    for (typed, reason) in [
        ("2026-10-25 02:30", "+02:00 or +01:00"),
        ("2026-03-29 02:30", "skipped"),
        ("2026-12-30 03:00 IST", "+05:30 or +02:00"),
        ("2026-12-30 03:00 CEST", "no time zone is on CEST"),
        ("Thu 2026-12-30 03:00", "is a Wednesday"),
        ("Feb 30", "no such date"),
        ("now-1M", "minutes or months"),
        ("01/02/2026", "the year first"),
    ] {
        let refusal = in_berlin(typed).unwrap_err();
        assert!(refusal.contains(reason), "{typed}: {refusal}");
    }
    for typed in ["", "10", "yesterday 3", "25:00:00", "+1h", "now+1h", "Wed 03:00", "13:00 pm"] {
        assert_eq!(in_berlin(typed), Err(EXPECTED.into()), "{typed}");
    }
}

#[test]
fn the_hour_that_is_repeated_is_told_apart_by_its_zone() {
    let parse = |text| parse_in("Europe/Berlin", "2026-10-25T01:10:00Z", text);
    assert_eq!(parse("Oct 25 02:05 CEST"), Ok("2026-10-25T00:05:00Z".parse().unwrap()));
    assert_eq!(parse("02:05 CET"), Ok("2026-10-25T01:05:00Z".parse().unwrap()));
    assert!(parse("02:30").unwrap_err().contains("ambiguous"));
    let at_home = parse_in("Asia/Kolkata", NOW, "2026-12-30 05:30 IST");
    assert_eq!(at_home, Ok("2026-12-30T00:00:00Z".parse().unwrap()));
}

#[test]
fn an_unknown_local_zone_fails_only_the_times_that_need_it() {
    let parse = |text| parse_at(text, NOW.parse().unwrap(), Err("unknown".into()));
    assert_eq!(parse("03:00"), Err("unknown".into()));
    assert!(["1h", "03:00 UTC", "@0"].iter().all(|text| parse(text).is_ok()));
}

#[test]
fn a_time_ends_with_the_last_instant_that_is_printed_as_it() {
    for (typed, last) in [
        ("2026-12-30 03:06:40 UTC", "40.999999999"),
        ("Dec. 30, 2026 03:06:40.120 UTC", "40.120999999"),
        ("2026-12-30T03:06:40.123456789Z", "40.123456789"),
        ("@1798600000", "40.999999999"),
        ("1798600000123", "40.123999999"),
    ] {
        assert_eq!(parse_end(typed), Ok(format!("2026-12-30T03:06:{last}Z").parse().unwrap()));
    }
}

#[test]
fn the_words_after_a_flag_are_one_time() {
    let typed = "netdrift log --since Dec 30 03:00 -05:00 --until=1 hour ago -f --by 1001";
    let joined = unquoted::join(typed.split(' ').map(Into::into));
    let meant = ["--since", "Dec 30 03:00 -05:00", "--until=1 hour ago", "-f", "--by", "1001"];
    assert_eq!(joined[2..], meant);
}

#[test]
fn the_words_of_diff_are_divided_in_the_only_way_that_makes_sense() {
    let sides = |typed: &str| {
        let words: Vec<String> = typed.replace('|', " ").split(' ').map(Into::into).collect();
        unquoted::sides(&words).map(|sides| sides.join("|")).map_err(|error| error.to_string())
    };
    for meant in [
        "2026-12-31 05:48:07",
        "2026-12-31 05:48:07 UTC",
        "yesterday 03:00",
        "2 days ago",
        "1h ago",
        "2026-12-30 03:00:00 +01:00|2026-12-31 05:48:07 -05:00",
        "Dec 30 03:00:00|Dec 31 03:00:00",
        "baseline|2026-12-31 05:48:07 UTC",
        "2026-12-31 05:48:07|before.json",
        "2026-12-30|2026-12-31",
        "03:00|04:00",
        "1h|30m",
        "2 days ago|now",
        "a.json|-",
    ] {
        assert_eq!(sides(meant).as_deref(), Ok(meant));
    }
    assert!(sides("03:00 yesterday 04:00").unwrap_err().contains("in quotes"));
    assert!(sides("a.json b.json c.json").unwrap_err().contains("not one or two"));
}
