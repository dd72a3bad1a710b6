//! `netdrift complete` prints the completions of a command line, for the scripts in this folder.
//!
//! clap's engine finds them, and `values` gives it the node's names. The scripts are not clap's,
//! since its one for bash expands what it is given and inserts it without quotes. `line` does that
//! quoting.

mod line;
mod values;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap_complete::CompletionCandidate;

use self::line::Line;
use super::outcome::Outcome;
use super::terminal;

/// The file name and the text of each shell's script.
pub(super) const SCRIPTS: [(&str, &str); 3] = [
    ("netdrift.bash", include_str!("netdrift.bash")),
    ("_netdrift", include_str!("netdrift.zsh")),
    ("netdrift.fish", include_str!("netdrift.fish")),
];

#[derive(clap::Args)]
pub struct Options {
    /// The command line up to the cursor
    line: String,
    /// Print what bash inserts, given its COMP_WORDBREAKS, instead of values and descriptions
    #[arg(long, value_name = "CHARACTERS")]
    word_breaks: Option<String>,
}

pub fn run(options: &Options, command: clap::Command) -> Result<Outcome> {
    let line = Line::parse(&options.line, options.word_breaks.as_deref().unwrap_or_default());
    let socket = socket(&command, &line.words).unwrap_or_default();
    let mut command = values::add_to(command, &socket);
    let words: Vec<OsString> = line.words.iter().map(OsString::from).collect();
    let (last, folder) = (words.len() - 1, std::env::current_dir().ok());
    let mut candidates =
        clap_complete::engine::complete(&mut command, words, last, folder.as_deref())?;
    // The engine hides the files that start with a dot, and shows hidden things if nothing else fits.
    candidates.retain(|candidate| !candidate.is_hide_set() || candidate.get_id().is_none());
    // Flags would bury the values, so they wait for their dash.
    let is_flag = |candidate: &CompletionCandidate| {
        candidate.get_id().is_some_and(|id| id.starts_with("arg::"))
    };
    if line.words[last].is_empty() && !candidates.iter().all(is_flag) {
        candidates.retain(|candidate| !is_flag(candidate));
    }
    let printed = |candidate: &CompletionCandidate| {
        // A file's name can hold the tab or the newline that the output is divided by.
        let value = candidate.get_value().to_str().filter(|it| !it.contains(char::is_control))?;
        let help = candidate.get_help().map(ToString::to_string).unwrap_or_default();
        Some(match options.word_breaks {
            Some(_) => line.replacement(value)? + "\n",
            None => format!("{value}\t{}\n", help.lines().next().unwrap_or_default()),
        })
    };
    terminal::print(&candidates.iter().filter_map(printed).collect::<String>())?;
    Ok(Outcome::Fine)
}

/// The socket that the command would use, by the words before the one that is being typed.
fn socket(command: &clap::Command, words: &[String]) -> Option<PathBuf> {
    let (_, typed) = words.split_last()?;
    let matches = command.clone().ignore_errors(true).try_get_matches_from(typed).ok()?;
    matches.subcommand()?.1.try_get_one::<PathBuf>("socket").ok()?.cloned()
}
