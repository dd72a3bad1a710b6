//! What a network is, how two differ, and who made the difference.
//!
//! Everything here is pure: no I/O and no clock. Time is passed in.

pub mod actor;
pub mod attribution;
pub mod baseline;
pub mod change;
pub mod coverage;
pub mod debounce;
pub mod declared;
pub mod doubt;
pub mod entry;
pub mod event;
pub mod fact;
pub mod finding;
pub mod hits;
pub mod limits;
pub mod mirror;
pub mod name;
pub mod network;
pub mod relevance;
pub mod requirements;
pub mod rest;
pub mod route;
pub mod rule;
pub mod scope;
pub mod snapshot;
pub mod story;
pub mod witness;

#[cfg(test)]
pub(crate) mod fixture;
#[cfg(test)]
mod tests;

/// Defines an enum whose variants are fixed words in JSON, metrics and text alike.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant),+
        }

        impl $name {
            #[allow(dead_code, reason = "not every set of words is iterated")]
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;
