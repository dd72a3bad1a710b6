//! Tests the snapshots through restarts, rotation and damage.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use jiff::SignedDuration;

use super::search::NotOnRecord;
use super::writer::SnapshotWriter;
use super::{DatedSnapshot, GapReason, Snapshots};
use crate::model::facts::basis::Basis;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::Snapshot;
use crate::model::fixture::{WAN, address, at, node};
use crate::store::history::History;

fn snapshot(number: i64) -> Snapshot {
    let network = node(&[], &[address(WAN, &format!("10.0.{}.{}/32", number / 200, number % 200))]);
    Snapshot::new(Basis::new(&network, &Scope::default()))
}

/// Simulates one run of the daemon. Snapshot N is valid from second 10 N to 10 N + 8, except that
/// the last is valid until 10 N + 5.
fn run(folder: &Path, numbers: std::ops::Range<i64>) -> Snapshots {
    run_with_clock_ahead(folder, numbers, 0)
}

/// Like `run`, with a clock that is wrong by `seconds`. Returns a later reader's handle.
fn run_with_clock_ahead(folder: &Path, numbers: std::ops::Range<i64>, seconds: i64) -> Snapshots {
    let shared = open(folder);
    let mut writer = SnapshotWriter::new(shared.clone());
    for number in numbers.clone() {
        shared.queue(dated(number, number == numbers.start, seconds));
        assert!(writer.flush(SignedDuration::from_secs(10 * number + 5)).unwrap());
    }
    open(folder)
}

fn open(folder: &Path) -> Snapshots {
    History::with_small_files(folder).snapshots().clone()
}

fn dated(number: i64, is_first: bool, clock_ahead: i64) -> DatedSnapshot {
    DatedSnapshot {
        from: (!is_first).then(|| at(clock_ahead + 10 * number - 2)),
        time: at(clock_ahead + 10 * number),
        boot_time: at(clock_ahead),
        why: if is_first { GapReason::Stopped } else { GapReason::Changing },
        snapshot: Arc::new(snapshot(number)),
    }
}

/// Asks for a second, 100 s after boot.
fn find(shared: &Snapshots, second: i64) -> Result<Snapshot, NotOnRecord> {
    shared.at(at(second), SignedDuration::from_secs(100)).unwrap()
}

fn unknown(until: Option<i64>, from: Option<i64>, why: Option<GapReason>) -> NotOnRecord {
    NotOnRecord { known_until: until.map(at), known_from: from.map(at), why }
}

#[test]
fn a_time_has_its_snapshot_or_the_reason_why_none_is_known() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), 1..3);
    let shared = run(folder.path(), 3..5);
    for (second, number) in [(10, 1), (18, 1), (20, 2), (25, 2), (30, 3), (45, 4)] {
        assert_eq!(find(&shared, second), Ok(snapshot(number)), "{second}");
    }
    assert_eq!(find(&shared, 9), Err(unknown(None, Some(10), None)));
    assert_eq!(find(&shared, 19), Err(unknown(Some(18), Some(20), Some(GapReason::Changing))));
    assert_eq!(find(&shared, 26), Err(unknown(Some(25), Some(30), Some(GapReason::Stopped))));
    assert_eq!(find(&shared, 46), Err(unknown(Some(45), None, None)));
}

#[test]
fn the_oldest_go_to_make_room_and_all_the_others_stay_right() {
    let folder = tempfile::tempdir().unwrap();
    let shared = run(folder.path(), 1..200);
    let Err(NotOnRecord { known_from: Some(first), .. }) = find(&shared, 10) else {
        panic!("nothing was dropped");
    };
    let first = first.duration_since(at(0)).as_secs() / 10;
    assert!(first < 185, "{first}");
    (first..200)
        .for_each(|number| assert_eq!(find(&shared, 10 * number + 3), Ok(snapshot(number))));
    let files = fs::read_dir(folder.path().join("snapshots")).unwrap();
    assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() < 30_000);
}

#[test]
fn whatever_line_or_file_is_lost_no_answer_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let shared = run(folder.path(), 1..20);
    for file in glob::glob(&format!("{}/snapshots/*.jsonl", folder.path().display())).unwrap() {
        let (file, mut losses) = (file.unwrap(), 0);
        let whole = fs::read_to_string(&file).unwrap();
        for lost in 0..whole.lines().count() {
            let lines = whole.lines().enumerate().filter(|(number, _)| *number != lost);
            fs::write(&file, lines.map(|(_, line)| format!("{line}\n")).collect::<String>())
                .unwrap();
            for number in 1..20 {
                match find(&shared, 10 * number + 3) {
                    Ok(found) => assert_eq!(found, snapshot(number)),
                    Err(_) => losses += 1,
                }
            }
        }
        assert!(losses > 0);
        fs::write(&file, whole).unwrap();
    }
}

#[test]
fn a_change_that_has_yet_to_settle_ends_what_is_known() {
    let folder = tempfile::tempdir().unwrap();
    let shared = open(folder.path());
    shared.queue(dated(1, true, 0));
    SnapshotWriter::new(shared.clone()).flush(SignedDuration::from_secs(15)).unwrap();
    shared.set_unsettled_since(Some(at(20)));
    assert_eq!(find(&shared, 20), Ok(snapshot(1)));
    assert_eq!(find(&shared, 21), Err(unknown(Some(20), None, None)));
}

#[test]
fn snapshots_that_wait_for_the_disk_are_found_too() {
    let folder = tempfile::tempdir().unwrap();
    let shared = run(folder.path(), 1..2);
    (2..4).for_each(|number| shared.queue(dated(number, number == 2, 0)));
    for (second, number) in [(15, 1), (28, 2), (30, 3), (100, 3)] {
        assert_eq!(find(&shared, second), Ok(snapshot(number)), "{second}");
    }
    assert_eq!(find(&shared, 16), Err(unknown(Some(15), Some(20), Some(GapReason::Stopped))));
    assert_eq!(find(&shared, 29), Err(unknown(Some(28), Some(30), Some(GapReason::Changing))));
}

#[test]
fn a_run_with_a_clock_that_is_far_off_hides_no_other_time() {
    for wrong_by in [-400 * 86_400, 400 * 86_400] {
        let folder = tempfile::tempdir().unwrap();
        run(folder.path(), 1..3);
        run_with_clock_ahead(folder.path(), 3..4, wrong_by);
        let shared = run(folder.path(), 4..5);
        for (second, number) in [(13, 1), (23, 2), (wrong_by + 33, 3), (43, 4)] {
            assert_eq!(find(&shared, second), Ok(snapshot(number)), "{second}");
        }
        assert_eq!(find(&shared, 33), Err(unknown(Some(25), Some(40), Some(GapReason::Stopped))));
        assert!(find(&shared, wrong_by / 2).is_err());
    }
}

#[test]
fn a_time_that_the_clock_showed_twice_is_known_only_if_its_snapshots_agree() {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), 1..4);
    run_with_clock_ahead(folder.path(), 4..5, -20);
    let shared = run(folder.path(), 3..4);
    assert_eq!(find(&shared, 23), Err(unknown(None, None, Some(GapReason::ClockSet))));
    for (second, number) in [(13, 1), (27, 2), (33, 3)] {
        assert_eq!(find(&shared, second), Ok(snapshot(number)), "{second}");
    }
}
