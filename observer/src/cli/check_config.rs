//! `netdrift check-config`.

use std::path::PathBuf;

use anyhow::Result;

use super::outcome::{Outcome, complain};
use super::terminal;
use crate::daemon::load_config;
use crate::schedulers;

#[derive(clap::Args)]
pub struct Options {
    /// The file to check
    file: PathBuf,
}

pub fn run(options: &Options) -> Result<Outcome> {
    for warning in schedulers::warnings(&load_config(Some(&options.file))?) {
        complain(&format!("warning: {warning}"));
    }
    terminal::print(&format!("{} is valid.\n", options.file.display()))?;
    Ok(Outcome::Fine)
}
