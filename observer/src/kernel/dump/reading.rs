//! What one read of the kernel found.

use anyhow::{Result, anyhow};

use super::full_dumps::FullDumps;
use crate::model::network::Network;
use crate::model::reads::incomplete::Incomplete;

#[derive(Debug, Default)]
pub struct Reading {
    pub network: Network,
    /// The kinds of object of which some may be missing.
    pub incomplete: Incomplete,
    /// How many dumps the kernel marked as interrupted.
    pub retries: u64,
    /// How many messages could not be decoded.
    pub undecodable: u64,
}

impl Reading {
    /// Returns the network, or an error if it may lack something.
    pub fn into_complete(self) -> Result<Network> {
        if !self.incomplete.any() {
            return Ok(self.network);
        }
        let cause = match self.undecodable {
            0 => "they changed too fast, in every attempt",
            _ => "the kernel sent a message that cannot be decoded",
        };
        Err(anyhow!(cause).context(self.incomplete))
    }
}

/// A reading, and how much was read for it.
pub struct ReadOutcome {
    pub reading: Result<Reading>,
    /// The updated record of large tables, which the next read uses if this one settles.
    pub full_dumps: FullDumps,
    /// How many large tables got a full dump.
    pub large_dumps: u64,
}
