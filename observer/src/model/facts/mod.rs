//! Facts: a network as a flat map from keys to values, which can be compared and hashed.
//!
//! `key` and `value` define a fact, and `extract` makes facts from links, addresses, routes and
//! rules. The config's `scope` and the network itself decide the `coverage`, which is the part of
//! the network that counts; `selection` returns the facts of that part. `delta` finds the objects in
//! which two networks differ, so that only their facts need to be made. `diff` compares two sets of facts,
//! and `fingerprint` hashes one set. `snapshot` presents the facts to people and programs, `summary` keeps
//! a snapshot up to date from one `basis` to the next, and `text` puts a single fact into words.

pub mod basis;
pub mod coverage;
pub mod delta;
pub mod diff;
pub mod extract;
pub mod fingerprint;
pub mod guest_bridge;
pub mod key;
mod key_json;
pub mod last_seen;
pub mod pattern;
pub mod scope;
mod selection;
pub mod snapshot;
pub mod snapshot_diff;
pub mod summary;
pub mod text;
pub mod value;
