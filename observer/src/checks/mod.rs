//! Health checks: what is wrong with the node by itself, whatever the baseline and the config say.
//!
//! Their findings have the source `kernel`. They are never baselined, so `accept` cannot clear them.
//! A check is one file here, and `example.rs` is a whole one.

mod duplicate_address;
pub mod interface;

#[cfg(test)]
mod example;

use self::interface::CheckType;

/// Every check. A new one is one line here.
pub const ALL: &[CheckType] = &[
    duplicate_address::CHECK,
    #[cfg(test)]
    example::CHECK,
];
