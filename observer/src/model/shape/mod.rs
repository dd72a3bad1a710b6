//! What a node should share with the others of its group.
//!
//! It is made from a snapshot, since `diff --shape` has no more of another node than that.

mod common;
mod parts;
mod route_text;

#[cfg(test)]
mod tests;

pub use self::common::without_own;
pub use self::parts::{Part, Shape};
