//! `netdrift check-config` loads a config file as the daemon would, and prints its warnings.

use std::path::PathBuf;

use anyhow::Result;

use super::outcome::{Outcome, complain};
use super::terminal;
use crate::config::DEFAULT_PATH;
use crate::daemon::load_config;
use crate::schedulers;

#[derive(clap::Args)]
pub struct Options {
    /// The file to check
    #[arg(default_value = DEFAULT_PATH)]
    file: PathBuf,
}

pub fn run(options: &Options) -> Result<Outcome> {
    for warning in schedulers::warnings(&load_config(Some(&options.file))?) {
        complain(&format!("warning: {warning}"));
    }
    terminal::print(&format!("{} is valid.\n", options.file.display()))?;
    Ok(Outcome::Fine)
}
