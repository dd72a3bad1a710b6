//! The paths and signatures of release 0.1.0 that have moved since. Nothing else here uses them.

pub mod doubt;
pub(crate) mod kernel;
pub(crate) mod model;
pub(crate) mod netlink;
pub mod nomad;
pub(crate) mod store;
pub(crate) mod view;
