//! A history file is appended to and read: whatever it held, the new entry comes last.

#![no_main]

use std::fs;

use netdrift::model::change::Object;
use netdrift::model::entry::{Cause, Entry};
use netdrift::store::history::History;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // In memory, since every append waits for the disk.
    let state = tempfile::tempdir_in("/dev/shm").unwrap();
    fs::create_dir(state.path().join("history")).unwrap();
    fs::write(state.path().join("history/00000001.jsonl"), bytes).unwrap();

    let history = History::in_folder(state.path());
    let entry =
        Entry::note(Object::Baseline, "appended".into(), Cause::unknown(Default::default()));
    history.writer().append(&mut [entry.clone()].into()).unwrap();
    let mut cursor = history.cursor();
    let batches =
        std::iter::from_fn(|| Some(cursor.next_batch().unwrap()).filter(|batch| !batch.is_empty()));
    assert_eq!(batches.flatten().last(), Some(entry));
});
