//! Works out who made each change.
//!
//! The `tracker` applies every event to a copy of the last read. For each event, `resolver` names
//! the `actor` and `relevance` helps to decide whether a read is needed. The event's effects become
//! steps in a `timeline` for each fact. When the next read comes, `explanation` gives a change the
//! actor of its last step, but only if the timeline ends in the value that the read found.

pub mod actor;
pub mod address_blips;
pub mod cause;
pub mod explanation;
mod prefix_routes;
mod programs;
pub mod relevance;
pub mod resolver;
pub mod timeline;
pub mod tracker;

#[cfg(test)]
mod tests;
