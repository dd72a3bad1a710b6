//! Health checks: what is wrong with the node by itself, whatever the baseline and the config say.
//!
//! Their findings have the source `kernel`. They never enter the baseline, so `accept` cannot clear
//! them. A check is one file here that implements `interface::Check`. `example.rs` is a complete
//! check to copy.

mod duplicate_address;
pub mod interface;

#[cfg(test)]
mod example;

use self::interface::CheckType;

/// Every check. To add a check, add one line here.
pub const ALL: &[CheckType] = &[
    duplicate_address::CHECK,
    #[cfg(test)]
    example::CHECK,
];
