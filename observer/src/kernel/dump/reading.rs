//! What one read of the kernel found.

use anyhow::{Result, anyhow};

use super::full_dumps::FullDumps;
use crate::model::network::Network;
use crate::model::network::route::Slot;
use crate::model::reads::incomplete::Incomplete;
use crate::model::subset::Subset;

#[derive(Debug, Default)]
pub struct Reading {
    pub network: Network,
    pub incomplete: Incomplete,
    pub retries: u64,
    pub undecodable: u64,
}

impl Reading {
    /// Fails for a read that may lack something.
    pub fn into_whole(self) -> Result<Network> {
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
pub struct Answer {
    pub reading: Result<Reading>,
    /// For the next read, if this one settles.
    pub full_dumps: FullDumps,
    /// How many large tables were walked.
    pub large_dumps: u64,
    /// Where the routes were not taken from the read before.
    pub read_slots: Subset<Slot>,
}
