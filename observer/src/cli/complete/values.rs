//! What is offered for the arguments that name something on the node: links, actors and subjects.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use clap::{Arg, Command};
use clap_complete::engine::ValueCompleter;
use clap_complete::{ArgValueCandidates, ArgValueCompleter, CompletionCandidate, PathCompleter};

use crate::cli::options::SocketOption;
use crate::model::network::name::Name;
use crate::serve::advice::literal_pattern;
use crate::serve::protocol::{Names, Reply, Request};

/// How long the daemon has to answer, while somebody waits at a prompt.
const TIMEOUT: Duration = Duration::from_millis(500);

/// Finds the values of one argument, given the daemon's socket.
type Source = fn(&Path) -> BTreeSet<String>;

/// The command, the argument's id and the source of its values.
const SOURCES: [(&str, &str, Source); 6] = [
    ("accept", "patterns", |socket| patterns(ask(socket).subjects)),
    ("accept", "by", |socket| ask(socket).drift_actors),
    ("log", "by", |socket| ask(socket).history_actors),
    ("log", "device", |socket| &links() | &ask(socket).history_devices),
    ("wait", "interface", |_| patterns(links())),
    ("why", "interface", |_| links()),
];

/// Gives the arguments their values. Each is looked up only if that argument is being typed.
pub(super) fn add_to(mut command: Command, socket: &Path) -> Command {
    for (subcommand, id, source) in SOURCES {
        let socket = socket.to_owned();
        let values = move || source(&socket).into_iter().map(CompletionCandidate::new).collect();
        let add = |argument: Arg| argument.add(ArgValueCandidates::new(values));
        command = command.mut_subcommand(subcommand, |subcommand| subcommand.mut_arg(id, add));
    }
    let add = |argument: Arg| argument.add(ArgValueCompleter::new(sides));
    command.mut_subcommand("diff", |diff| diff.mut_arg("sides", add))
}

fn sides(typed: &OsStr) -> Vec<CompletionCandidate> {
    let fits = |word: &&str| word.as_bytes().starts_with(typed.as_encoded_bytes());
    let words = ["baseline", "now"].into_iter().filter(fits).map(CompletionCandidate::new);
    words.chain(PathCompleter::file().complete(typed)).collect()
}

fn patterns(names: BTreeSet<String>) -> BTreeSet<String> {
    names.iter().map(|name| literal_pattern(name)).collect()
}

/// The names of the node's links, which any user may read without a daemon.
fn links() -> BTreeSet<String> {
    let table = fs::read("/proc/self/net/dev").unwrap_or_default();
    // A link's line is its name, a colon and its counters. Neither a name nor a heading has a colon.
    let name = |line: &[u8]| {
        let end = line.iter().position(|byte| *byte == b':')?;
        Some(Name::from_bytes(line[..end].trim_ascii_start()).to_string())
    };
    table.split(|byte| *byte == b'\n').filter_map(name).collect()
}

/// Asks the daemon, and returns nothing if it is down or slow. Even connecting can hang, so that
/// happens on a thread that is left behind.
fn ask(socket: &Path) -> Names {
    let (socket, (sender, receiver)) =
        (SocketOption { socket: PathBuf::from(socket) }, mpsc::channel());
    let _ = thread::Builder::new().spawn(move || {
        let _ = sender.send(socket.ask(&Request::Names).and_then(|mut replies| replies.next()));
    });
    match receiver.recv_timeout(TIMEOUT) {
        Ok(Ok(Reply::Names(names))) => *names,
        _ => Names::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_argument_for_a_link_an_actor_or_a_pattern_has_values() {
        let mut command = add_to(crate::cli::command(), Path::new(""));
        command.build();
        let arguments = command.get_subcommands().flat_map(Command::get_arguments);
        let is_name = |argument: &&Arg| {
            let names = argument.get_value_names().unwrap_or_default();
            names.iter().any(|name| ["LINK", "ACTOR", "PATTERN"].contains(&name.as_str()))
        };
        let have_values: Vec<bool> =
            arguments.filter(is_name).map(|it| it.get::<ArgValueCandidates>().is_some()).collect();
        assert_eq!(have_values, [true; SOURCES.len()]);
    }
}
