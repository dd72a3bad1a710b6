//! `netdrift check-config`.

use std::path::PathBuf;

use anyhow::Result;

use super::outcome::Outcome;
use super::terminal;
use crate::daemon::load_config;

#[derive(clap::Args)]
pub struct Options {
    /// The file to check
    file: PathBuf,
}

pub fn run(options: &Options) -> Result<Outcome> {
    load_config(Some(&options.file))?;
    terminal::print(&format!("{} is valid.\n", options.file.display()))?;
    Ok(Outcome::Fine)
}
