//! Tests the history through rotation, noise and damage.

use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::TempDir;

use super::files::{Age, FileId};
use super::{Cursor, History, Pins, Writer};
use crate::model::attribution::actor::Cause;
use crate::model::facts::diff::Change;
use crate::model::facts::key::{Key, Object, Property};
use crate::model::facts::value::Value;
use crate::model::findings::kind::{Severity, Source};
use crate::model::findings::{Finding, FindingKey};
use crate::model::fixture::at;
use crate::model::history::Entry;
use crate::model::pair::Pair;

fn empty() -> (TempDir, History) {
    let folder = tempfile::tempdir().unwrap();
    let history = History::with_small_files(folder.path());
    (folder, history)
}

/// An entry that changes a link's MTU. `number` is both the new MTU and the time in seconds.
fn entry(link: &str, number: i64, transient: bool) -> Entry {
    let key = Key::Property(link.into(), Property::Mtu);
    let change = Change::between(
        &key,
        Pair::new(Some(&Value::Mtu(65_535)), Some(&Value::Mtu(number as u32))),
    )
    .unwrap();
    Entry::from_change(change, Cause::unknown(at(number)), transient)
}

fn append(writer: &mut Writer, numbers: std::ops::Range<i64>) {
    let entries = numbers.map(|number| entry(&format!("eth{number}"), number, false));
    writer.append(&mut entries.collect()).unwrap();
}

/// Reads to the end, and returns each entry's number, or `None` for a gap.
fn read(cursor: &mut Cursor) -> Vec<Option<i64>> {
    let batches =
        std::iter::from_fn(|| Some(cursor.next_batch().unwrap()).filter(|batch| !batch.is_empty()));
    let number = |entry: Entry| {
        (entry.object != Object::Gap).then(|| entry.time.duration_since(at(0)).as_secs())
    };
    batches.flatten().map(number).collect()
}

fn recent(history: &History, number: u64) -> std::path::PathBuf {
    history.folders.path(FileId { age: Age::Recent, number })
}

/// Whether `shown` has each entry of `0..end` at most once, and a gap wherever some are missing.
fn holes_have_gaps(shown: &[Option<i64>], end: i64) -> bool {
    let (mut next, mut has_gap) = (0, false);
    shown.iter().chain([&Some(end)]).all(|entry| match entry {
        Some(number) => {
            let is_explained = *number == next || (*number > next && has_gap);
            (next, has_gap) = (number + 1, false);
            is_explained
        }
        None => {
            has_gap = true;
            true
        }
    })
}

#[test]
fn the_oldest_entries_go_behind_a_gap_and_a_follower_misses_none() {
    let (_folder, history) = empty();
    let (mut writer, mut follower) = (history.writer(), history.cursor());
    for start in (0..300).step_by(10) {
        append(&mut writer, start..start + 10);
        assert_eq!(read(&mut follower), (start..start + 10).map(Some).collect::<Vec<_>>());
    }
    let files = history.folders.list().unwrap().into_iter();
    let bytes: u64 = files.map(|id| fs::metadata(history.folders.path(id)).unwrap().len()).sum();
    assert!(bytes < 34_000, "{bytes}");
    let left = read(&mut history.cursor());
    assert!(
        left.iter().filter(|entry| entry.is_none()).count() == 1 && holes_have_gaps(&left, 300)
    );

    // The gap has the oldest entry's time, so `--since` shows it exactly when it goes back that
    // far.
    let first = history.cursor().next_batch().unwrap();
    assert_eq!((first[0].object.clone(), first[0].time), (Object::Gap, first[1].time));
}

#[test]
fn a_lapped_follower_gets_what_is_left_once_and_a_gap_for_the_rest() {
    for (end, gaps) in [(60, 0), (300, 1)] {
        let (_folder, history) = empty();
        let (mut writer, mut follower) = (history.writer(), history.cursor());
        append(&mut writer, 0..5);
        let mut shown = read(&mut follower);
        append(&mut writer, 5..end);
        assert!(!recent(&history, 1).exists());
        shown.extend(read(&mut follower));
        assert!(holes_have_gaps(&shown, end), "{shown:?}");
        assert_eq!(shown.iter().filter(|entry| entry.is_none()).count(), gaps);
    }
}

#[test]
fn neither_blips_nor_a_flapping_fact_push_a_settled_change_out() {
    // The noise is four times what both folders hold.
    let sizes = super::Sizes { file: 100_000, older: 500_000 };
    for transient in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let history = History::with_sizes(folder.path(), sizes);
        let mut writer = history.writer();
        append(&mut writer, 0..3);
        let link = |number: i64| if transient { format!("veth{number}") } else { "flapper".into() };
        writer
            .append(
                &mut (3..10_000).map(|number| entry(&link(number), number, transient)).collect(),
            )
            .unwrap();
        let shown = read(&mut history.cursor());
        assert!(shown.starts_with(&[Some(0), Some(1), Some(2)]) && shown.len() < 2000);
        assert!(shown.contains(&None) && shown.ends_with(&[Some(9999)]));
    }
}

/// A finding that was caused at `second`, about the MTU of the link with this number.
fn finding(link: i64, second: i64, severity: Severity) -> Finding {
    let key = FindingKey::Fact(Key::Property(format!("eth{link}").as_str().into(), Property::Mtu));
    let (kind, cause) = ("link_changed".into(), Cause::unknown(at(second)));
    Finding::new(Source::Baseline, kind, severity, String::new(), String::new(), cause)
        .with_key(key, None)
}

#[test]
fn the_entries_behind_a_finding_stay_for_as_long_as_it_is_open() {
    let (_folder, history) = empty();
    let (mut writer, mut follower) = (history.writer(), history.cursor());
    append(&mut writer, 0..2);
    let mut followed = read(&mut follower);
    // The second finding is about another fact than its cause.
    let open = [finding(3, -1, Severity::Warning), finding(-1, 150, Severity::Warning)];
    writer.pins = Pins::new(&open);
    append(&mut writer, 2..400);
    followed.extend(read(&mut follower));
    assert!(followed.contains(&Some(3)) && holes_have_gaps(&followed, 400), "{followed:?}");
    let shown = read(&mut history.cursor());
    assert!(shown.starts_with(&[None, Some(3), None, Some(150), None]), "{shown:?}");

    writer.pins = Pins::new(&open[1..]);
    append(&mut writer, 400..450);
    let shown = read(&mut history.cursor());
    assert!(shown.starts_with(&[None, Some(150), None]) && holes_have_gaps(&shown, 450));
}

#[test]
fn pinned_entries_fill_one_file_at_most_and_the_worst_come_first() {
    let (_folder, history) = empty();
    let mut writer = history.writer();
    let flood = (0..200).map(|number| finding(number, number, Severity::Info));
    let open: Vec<_> = [finding(200, 200, Severity::Critical)].into_iter().chain(flood).collect();
    writer.pins = Pins::new(&open);
    append(&mut writer, 0..400);
    let shown = read(&mut history.cursor());
    assert!(shown[0] == Some(0) && shown.contains(&Some(200)) && holes_have_gaps(&shown, 400));
    let [pinned] = history.folders.list_of(Age::Pinned).unwrap()[..] else { panic!() };
    assert!(fs::metadata(history.folders.path(pinned)).unwrap().len() < 5000);
}

#[test]
fn a_move_that_was_cut_short_shows_and_stores_nothing_twice() {
    let (_folder, history) = empty();
    let mut writer = history.writer();
    append(&mut writer, 0..20);
    let first = fs::read(recent(&history, 1)).unwrap();
    append(&mut writer, 20..40);
    assert!(!recent(&history, 1).exists() && recent(&history, 2).exists());
    fs::write(recent(&history, 1), first).unwrap();
    assert_eq!(read(&mut history.cursor()), (0..40).map(Some).collect::<Vec<_>>());
    append(&mut writer, 40..55);
    assert_eq!(read(&mut history.cursor()), (0..55).map(Some).collect::<Vec<_>>());
}

#[test]
fn entries_without_serials_move_to_the_older_files_with_a_gap_for_earlier_ones() {
    let (_folder, history) = empty();
    fs::create_dir(recent(&history, 1).parent().unwrap()).unwrap();
    let line = serde_json::to_string(&entry("eth0", 7, false)).unwrap();
    fs::write(recent(&history, 4), format!("{{\"format\":1}}\n{line}\n")).unwrap();
    assert_eq!(read(&mut history.cursor()), [None, Some(7)]);
    append(&mut history.writer(), 8..60);
    assert!(!recent(&history, 4).exists());
    let expected: Vec<_> = std::iter::once(None).chain((7..60).map(Some)).collect();
    assert_eq!(read(&mut history.cursor()), expected);
}

#[test]
fn numbering_goes_on_after_many_entries_without_serials() {
    let folder = tempfile::tempdir().unwrap();
    let history = History::in_folder(folder.path());
    append(&mut history.writer(), 0..3);
    let unnumbered = serde_json::to_string(&entry("eth0", 3, false)).unwrap() + "\n";
    let text = fs::read_to_string(recent(&history, 1)).unwrap() + &unnumbered.repeat(2000);
    fs::write(recent(&history, 1), text).unwrap();
    let mut writer = history.writer();
    append(&mut writer, 4..5);
    assert_eq!(writer.serial(), 4);
}

#[test]
fn a_newer_format_is_left_alone_and_shown_as_a_gap() {
    let (_folder, history) = empty();
    fs::create_dir(recent(&history, 1).parent().unwrap()).unwrap();
    fs::write(recent(&history, 1), "{\"format\":2}\nanything\n").unwrap();
    append(&mut history.writer(), 0..1);
    let values: Vec<_> =
        history.cursor().next_batch().unwrap().into_iter().map(|entry| entry.value).collect();
    assert_eq!(values, ["entries of format 2, from a newer netdrift, are not shown", "mtu 0"]);
    assert_eq!(fs::read_to_string(recent(&history, 1)).unwrap(), "{\"format\":2}\nanything\n");
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn damage_never_costs_later_entries(edits in prop::collection::vec(any::<(Index, u8)>(), 0..6), cut in any::<Index>()) {
        let (_folder, history) = empty();
        append(&mut history.writer(), 0..4);
        let mut bytes = fs::read(recent(&history, 1)).unwrap();
        edits.iter().for_each(|(at, value)| *at.get_mut(&mut bytes) = *value);
        fs::write(recent(&history, 1), &bytes[..cut.index(bytes.len() + 1)]).unwrap();
        append(&mut history.writer(), 100..102);
        prop_assert!(read(&mut history.cursor()).ends_with(&[Some(100), Some(101)]));
    }

    #[test]
    fn every_hole_has_a_gap(steps in prop::collection::vec((0..8_u8, any::<Index>(), any::<Index>()), 1..30)) {
        let (_folder, history) = empty();
        let (mut writer, mut follower) = (history.writer(), history.cursor());
        let (mut followed, mut end) = (Vec::new(), 0);
        for (step, which, amount) in steps {
            let files = history.folders.list().unwrap();
            let path = (!files.is_empty()).then(|| history.folders.path(*which.get(&files)));
            match (step, path) {
                (0, Some(path)) => fs::remove_file(path).unwrap(),
                (1, Some(path)) => {
                    let bytes = fs::read(&path).unwrap();
                    fs::write(path, &bytes[..amount.index(bytes.len() + 1)]).unwrap();
                }
                (2, _) => followed.extend(read(&mut follower)),
                (3, _) => writer = history.writer().continuing(writer.serial()),
                _ => {
                    let start = end;
                    let open = [2, 9, 30].map(|link| finding(link, link, Severity::Info));
                    writer.pins = Pins::new(&open[which.index(4)..]);
                    end += 1 + amount.index(40) as i64;
                    append(&mut writer, start..end);
                    prop_assert!(read(&mut history.cursor()).ends_with(&[Some(end - 1)]));
                }
            }
            let shown = read(&mut history.cursor());
            prop_assert!(holes_have_gaps(&shown, end), "{shown:?}");
        }
        followed.extend(read(&mut follower));
        prop_assert!(holes_have_gaps(&followed, end), "{followed:?}");
    }
}
