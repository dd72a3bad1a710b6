//! What was in `nomad`.

pub use crate::schedulers::nomad::{check_once, preflight, run};
