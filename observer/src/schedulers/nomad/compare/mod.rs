//! Compares Nomad's record of this node with the kernel's network, and lists what is wrong with it.
//!
//! `comparison` holds both sides, and `problem` has the types of the result. The rules are methods
//! of `Comparison`, in `mismatches` (the entry point), `unusable` and `stranded`. `offers` and
//! `bridge` imitate Nomad's fingerprinters, to predict what a reload or restart would find.
//! `address_history` remembers what a single view does not show.
//!
//! In the rules, `offered` is what a record of the node offers, and `fresh` is what the agent would
//! offer if it started now.

pub mod address_history;
pub mod bridge;
pub mod comparison;
mod mismatches;
pub mod offers;
pub mod problem;
pub mod stranded;
mod unusable;
