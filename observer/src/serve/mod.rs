//! What the daemon serves: metrics and a status page over HTTP, and the control socket.
//!
//! `web` is the HTTP server, and `site` gives it its content from the latest `View`. `page` renders
//! the status page, and `advice` says what to run next, there and in `netdrift status`. `metrics`
//! renders a scrape with the help of `scrape`, `messages`, `alert_details` and the `*_series` files,
//! and `counters` holds the metrics that do not come from a view. `control`
//! serves the control socket: `protocol` defines its messages, `peer` decides what a client may do,
//! `status` and `snapshots` make the largest replies, and `turns` bounds the memory that replies take.

pub mod advice;
mod alert_details;
pub mod control;
pub mod counters;
mod messages;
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
mod status;
mod turns;
pub mod web;
