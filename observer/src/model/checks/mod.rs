//! What is wrong with a network: against the baseline, and against the config.

pub(crate) mod baseline;
pub(crate) mod declared;
pub(crate) mod finding;
pub(crate) mod requirements;
pub(crate) mod results;
