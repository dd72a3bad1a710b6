//! What the daemon offers to others.

mod alert_details;
pub mod control;
pub mod counters;
pub mod metrics;
pub mod page;
mod peer;
pub mod protocol;
mod shape_series;
pub mod site;
mod snapshots;
pub mod web;
