//! `findings.json`: what a restart should not forget.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::file::{self, Loaded};
use crate::model::checks::finding::Finding;

const NAME: &str = "findings.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub machine: Option<String>,
    pub fingerprint: String,
    pub last_change: Option<Timestamp>,
    pub findings: Vec<Finding>,
}

pub fn load(folder: &Path) -> Loaded<Memory> {
    file::load(&folder.join(NAME))
}

pub fn save(folder: &Path, memory: &Memory, keep_old: bool) -> io::Result<()> {
    file::save(&folder.join(NAME), memory, keep_old)
}
