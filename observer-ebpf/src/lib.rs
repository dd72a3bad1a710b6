//! What netdrift's kernel programs and its daemon agree on: settings go in, records come out.

#![no_std]

mod fields;
mod records;

pub use fields::{ABSENT, Field, Settings};
pub use records::{
    CGROUP_LEVELS, CGROUP_NAME_BYTES, CgroupRecord, Header, HitRecord, Kind, MESSAGE_END_BYTES,
    ROUTE_KEY_HEAD_BITS, RouteKey, route_key,
};
// Only for the daemon and the kernel programs, which are other crates.
#[doc(hidden)]
pub use records::{ANCESTOR_LEVELS, ANCESTORS, AncestorsRecord, NO_LOGIN};
