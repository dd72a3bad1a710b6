//! Who made each change.

pub mod actor;
pub mod address_blips;
pub mod cause;
pub mod explanation;
pub mod pods;
mod prefix_routes;
pub mod relevance;
pub mod resolver;
pub mod timeline;
pub mod tracker;
