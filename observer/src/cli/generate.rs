//! `netdrift generate` writes the man pages or the shell completions, for packagers.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

use super::outcome::Outcome;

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
        Documents::Man => clap_mangen::generate_to(command, folder),
        Documents::Completions => {
            [Shell::Bash, Shell::Zsh, Shell::Fish].into_iter().try_for_each(|shell| {
                clap_complete::generate_to(shell, &mut command.clone(), "netdrift", folder)
                    .map(drop)
            })
        }
    });
    written.with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(Outcome::Fine)
}
