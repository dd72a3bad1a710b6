//! What was under `store`.

pub mod memory {
    pub use crate::store::findings::{SavedFindings as Memory, load, save};
}
