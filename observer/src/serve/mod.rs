//! What the daemon offers to others.

mod alert_details;
pub mod control;
pub mod counters;
pub mod metrics;
mod network_series;
pub mod page;
mod peer;
mod process_series;
pub mod protocol;
mod scrape;
mod shape_series;
pub mod site;
mod snapshots;
pub mod web;
