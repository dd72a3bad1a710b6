//! What the daemon offers to others.

pub mod control;
pub mod counters;
pub mod metrics;
pub mod page;
mod peer;
pub mod protocol;
pub mod site;
pub mod web;
