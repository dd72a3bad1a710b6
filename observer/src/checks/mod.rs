//! Health checks: what is wrong with the node by itself, whatever the baseline and the config say.
//!
//! Their findings never enter the baseline, so `accept` cannot clear
//! them. A check is one file here that implements `interface::Check`. `example.rs` is a complete
//! check to copy.

mod dead_gateway;
mod duplicate_address;
mod full_table;
pub mod interface;

#[cfg(test)]
mod example;

use self::interface::CheckType;

/// Every check. To add a check, add one line here.
pub const ALL: &[CheckType] = &[
    dead_gateway::CHECK,
    duplicate_address::CHECK,
    full_table::CHECK,
    #[cfg(test)]
    example::CHECK,
];
