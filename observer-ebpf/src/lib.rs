//! The types that netdrift's kernel programs share with its daemon.
//!
//! The daemon gives the programs their `Settings` when it loads them, and the programs send records
//! back through a ring buffer. The programs themselves are in `programs/`.

#![no_std]

mod fields;
mod records;

pub use fields::{ABSENT, Field, Settings};
pub use records::{
    ANCESTOR_LEVELS, ANCESTORS, AncestorsRecord, ArpRecord, CGROUP_LEVELS, CGROUP_NAME_BYTES,
    CgroupRecord, FirewallRecord, Header, HitRecord, Kind, MESSAGE_END_BYTES, NO_LOGIN, OwnAddress,
    ProgramRecord, ROUTE_KEY_HEAD_BITS, RouteKey, Store, SysctlRecord, route_key,
};
