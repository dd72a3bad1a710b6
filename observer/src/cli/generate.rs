//! `netdrift generate` writes the man pages or the shell completions, for packagers.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::outcome::Outcome;
use super::{complete, manual};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Documents {
    Man,
    Completions,
}

#[derive(clap::Args)]
pub struct Options {
    what: Documents,
    folder: PathBuf,
}

pub fn run(options: &Options, command: clap::Command) -> Result<Outcome> {
    let folder = &options.folder;
    let written = std::fs::create_dir_all(folder).and_then(|()| match options.what {
        Documents::Man => manual::write_pages(command, folder),
        Documents::Completions => complete::SCRIPTS
            .into_iter()
            .try_for_each(|(name, script)| std::fs::write(folder.join(name), script)),
    });
    written.with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(Outcome::Fine)
}
