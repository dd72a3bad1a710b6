//! Compares Nomad's record of this node with the kernel's network, and lists what is wrong with it.

pub mod address_history;
pub mod bridge;
pub mod comparison;
pub mod mismatches;
pub mod offers;
pub mod problem;
pub mod stranded;
pub mod unusable;
