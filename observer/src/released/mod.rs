//! The paths and signatures of release 0.1.0 that have moved since. Nothing else here uses them.

pub(crate) mod kernel;
pub(crate) mod model;
pub(crate) mod view;

pub mod nomad {
    pub use crate::schedulers::nomad::{check_once, preflight, run};
}

pub(crate) mod store {
    pub mod memory {
        pub use crate::store::findings::{SavedFindings as Memory, load, save};
    }
}
