//! Accepts some of the drift into the baseline, and leaves the rest open.
//!
//! The findings to accept are chosen by `selection` for the `accept` command, and by `rules` for
//! the config's `[[accept]]` rules. `partial` builds the new baseline from that choice, and uses
//! `copy` to bring each fact over from the present network.

pub mod copy;
pub mod partial;
pub mod rules;
pub mod selection;
