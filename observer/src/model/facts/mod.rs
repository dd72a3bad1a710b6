//! Which facts a network has, which of them count, and how two sets differ.

pub(crate) mod coverage;
pub(crate) mod declarations;
pub(crate) mod diff;
pub(crate) mod differing_slots;
pub(crate) mod extract;
pub(crate) mod fingerprint;
pub(crate) mod key;
mod key_json;
pub(crate) mod last_seen;
pub(crate) mod path_summary;
pub(crate) mod pattern;
pub(crate) mod plumbing;
pub(crate) mod scope;
mod selection;
pub(crate) mod snapshot;
pub(crate) mod snapshot_diff;
pub(crate) mod text;
mod v1_routes;
