//! The command line: parses the arguments, runs one command and sets the exit status.
//!
//! Each command has a module of its own, with its `Options` and its `run`. The other modules are
//! shared: `options` has the common flags, `client` talks to the daemon, `past` finds earlier
//! states of the network, `time` parses times, `terminal` and `findings` format the output, and
//! `outcome` says how a command ended. `examples` has each
//! command's examples, and `manual` writes the man pages.

mod accept;
mod check_config;
mod client;
mod complete;
mod diff;
mod doctor;
mod examples;
mod findings;
mod generate;
mod log;
mod manual;
mod options;
mod outcome;
mod past;
mod prepare_pod;
mod run;
mod snapshot;
mod status;
mod terminal;
mod time;
mod wait;
mod why;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::outcome::{Outcome, complain};

/// Reports how this node's network has drifted, and which process changed it
#[derive(Parser)]
#[command(
    name = "netdrift",
    version,
    after_help = "Exit status: 0 fine; 1 drift, a difference, a failed check or a time-out; 2 error; 3 `why` cannot tell."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon
    Run(run::Options),
    /// Print the network and its fingerprint, as it is or as it was; needs no daemon
    Snapshot(snapshot::Options),
    /// Show how the baseline, the present, an earlier time or a snapshot file differ
    Diff(diff::Options),
    /// Show the daemon's fingerprint and findings, or the commands that undo them
    Status(status::Options),
    /// Follow one connection through this node, and say what stops it and who did that; sends no packet
    Why(why::Options),
    /// Show the history of changes, and who made them
    Log(log::Options),
    /// Make the present network, or a part of its drift, the baseline
    Accept(accept::Options),
    /// Block until networks, interfaces or addresses are ready; needs no daemon
    Wait(wait::Options),
    /// Check this node and explain what is wrong; needs no daemon
    Doctor(doctor::Options),
    /// Validate a config file
    CheckConfig(check_config::Options),
    /// Write man pages or shell completions
    #[command(hide = true)]
    Generate(generate::Options),
    /// Print the completions of a command line, for a shell's script
    #[command(hide = true)]
    Complete(complete::Options),
    /// Let the DaemonSet's container run as another user than root
    #[command(hide = true)]
    PreparePod(prepare_pod::Options),
}

pub fn command() -> clap::Command {
    Arguments::command()
}

fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Arguments, clap::Error> {
    let words = time::unquoted::join(words);
    Arguments::from_arg_matches(&examples::add_to_help(command()).try_get_matches_from(words)?)
}

pub fn main() -> ExitCode {
    prepare_pod::use_capabilities();
    let outcome = match parse(std::env::args_os()).unwrap_or_else(|error| error.exit()).command {
        Command::Run(options) => run::run(options),
        Command::Snapshot(options) => snapshot::run(&options),
        Command::Status(options) => status::run(&options),
        Command::Why(options) => why::run(&options),
        Command::Diff(options) => diff::run(&options),
        Command::Log(options) => log::run(&options),
        Command::Accept(options) => accept::run(options),
        Command::Wait(options) => wait::run(&options),
        Command::Doctor(options) => doctor::run(&options),
        Command::CheckConfig(options) => check_config::run(&options),
        Command::Generate(options) => generate::run(&options, command()),
        Command::Complete(options) => complete::run(&options, command()),
        Command::PreparePod(options) => prepare_pod::run(&options),
    };
    match outcome {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::NotFine) => ExitCode::from(1),
        Ok(Outcome::Failed) => ExitCode::from(2),
        Ok(Outcome::Unknown) => ExitCode::from(3),
        Err(error) => {
            complain(&format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_each_of_them_parses() {
        let command = command();
        for name in command.get_subcommands().chain([&command]).map(clap::Command::get_name) {
            assert!(!examples::for_command(name).is_empty(), "{name}");
            for (_, line) in examples::for_command(name) {
                let words: Vec<String> = shlex::split(line).unwrap();
                let parts = words.split(|word| ["|", ">", "&&"].contains(&word.as_str()));
                let calls: Vec<&[String]> = parts
                    .filter(|part| part[0] != "systemctl")
                    .filter_map(|part| Some(&part[part.iter().position(|it| it == "netdrift")?..]))
                    .collect();
                assert!(calls.iter().any(|call| call[..2].contains(&name.into())), "{line}");
                for call in calls {
                    let error = parse(call.iter().map(OsString::from)).err();
                    assert!(error.is_none(), "{line}: {}", error.unwrap());
                }
            }
        }
    }
}
