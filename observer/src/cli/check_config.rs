//! `netdrift check-config` loads a config file as the daemon would, and prints its warnings.

use std::path::PathBuf;

use anyhow::Result;

use super::outcome::{Outcome, complain};
use super::terminal;
use crate::config::{DEFAULT_PATH, misspelt_interface};
use crate::daemon::load_config;
use crate::schedulers;

#[derive(clap::Args)]
pub struct Options {
    /// The file to check
    #[arg(default_value = DEFAULT_PATH)]
    file: PathBuf,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let config = load_config(Some(&options.file))?;
    let misspelt = config.interface_patterns().filter_map(|(key, pattern)| {
        let hint = misspelt_interface(pattern)?;
        Some(format!("`{}` in {key} may match nothing; {hint}", pattern.as_str()))
    });
    for warning in misspelt.chain(schedulers::warnings(&config)) {
        complain(&format!("warning: {warning}"));
    }
    terminal::print(&format!("{} is valid.\n", options.file.display()))?;
    Ok(Outcome::Fine)
}
