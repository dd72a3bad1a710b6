//! A node's shape: what it should have in common with the other nodes of its group.
//!
//! `common` removes from a snapshot what is particular to the node, and `parts` turns the rest into
//! lines and fingerprints. Both work on a snapshot's text, which `route_text` parses, since a
//! snapshot is all that `diff --shape` has of another node.

mod common;
mod parts;
mod route_text;

#[cfg(test)]
mod tests;

pub use self::common::without_node_specifics;
pub use self::parts::{Part, Shape};
