//! Tests the snapshots through restarts, rotation and damage.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::search::NotOnRecord;
use super::writer::SnapshotWriter;
use super::{DatedSnapshot, GapReason, Snapshots};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::Snapshot;
use crate::model::fixture::{WAN, address, at, node};
use crate::store::history::History;

fn snapshot(number: i64) -> Snapshot {
    let network = node(&[], &[address(WAN, &format!("10.0.{}.{}/32", number / 200, number % 200))]);
    Snapshot::new(&network, &Coverage::new(&network, &Scope::default()), &Scope::default())
}

/// Simulates one run of the daemon. Snapshot N is valid from second 10 N to 10 N + 8, except that
/// the last is valid until 10 N + 5.
fn run(folder: &Path, numbers: std::ops::Range<i64>) -> Snapshots {
    let shared = History::with_small_files(folder).snapshots().clone();
    let mut writer = SnapshotWriter::new(shared.clone());
    for number in numbers.clone() {
        let is_first = number == numbers.start;
        shared.queue(DatedSnapshot {
            from: (!is_first).then(|| at(10 * number - 2)),
            time: at(10 * number),
            why: if is_first { GapReason::Stopped } else { GapReason::Changing },
            snapshot: Arc::new(snapshot(number)),
        });
        assert!(writer.flush(at(10 * number + 5)).unwrap());
    }
    shared
}

fn find(shared: &Snapshots, second: i64) -> Result<Snapshot, NotOnRecord> {
    shared.at(at(second), shared.stored_validity()).unwrap()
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
    let shared = run(folder.path(), 1..2);
    shared.set_unsettled_since(Some(at(20)));
    assert_eq!(shared.at(at(20), shared.held(at(30))).unwrap(), Ok(snapshot(1)));
    assert_eq!(shared.at(at(21), shared.held(at(30))).unwrap(), Err(unknown(Some(20), None, None)));
}
