//! What is wrong with a network: against the baseline, and against the config.

pub(crate) mod accept_timer;
pub(crate) mod acceptance;
pub(crate) mod adoption;
pub(crate) mod baseline;
pub(crate) mod declared;
pub(crate) mod dependency;
pub(crate) mod drift;
pub(crate) mod finding;
mod floating;
pub(crate) mod lifecycle;
pub(crate) mod obstacle;
mod order;
pub(crate) mod path_findings;
pub(crate) mod paths;
mod renumbering;
pub(crate) mod requirements;
pub(crate) mod results;
pub(crate) mod route_causes;

#[cfg(test)]
mod tests;
