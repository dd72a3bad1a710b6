//! Which facts a network has, which of them count, and how two sets differ.

pub mod coverage;
pub mod diff;
pub mod differing_slots;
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
pub mod text;
mod v1_routes;
pub mod value;
