//! A history file is appended to and read: whatever it held, the new entry comes last.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The folder is in memory, since every append waits for the disk.
    let state = tempfile::tempdir_in("/dev/shm").unwrap();
    netdrift::fuzz::history(bytes, state.path());
});
