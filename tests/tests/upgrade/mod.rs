//! An upgrade from the release, commit 8bd6ef1, loses nothing. These tests stay for good.
//!
//! The release is built from the history into `target/upgrade`, which takes minutes the first time.
//! What it stores, prints and accepts is the expectation. The present build may add to that.

mod alerts;
mod builds;
mod callers;
mod compare;
mod config_keys;
mod flags;
mod new_sections;
mod outputs;
mod release;
mod scenario;
mod stored_state;
