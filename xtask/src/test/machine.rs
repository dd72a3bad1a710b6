//! Finds out which needs this machine cannot meet.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::process::Command;
use std::{env, fmt};

use netdrift_tests::paths;

use super::need::Need;
use crate::shell;
use crate::tools::{self, TOOLS, Unfetchable};

/// Why a test cannot run here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    NoRoot,
    NoNamespaces,
    NoTool(&'static str, Unfetchable),
    CommandFails(&'static str),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoRoot => write!(f, "no root, and no usable `sudo --preserve-env`"),
            Self::NoNamespaces => write!(f, "root cannot make namespaces here with `unshare`"),
            Self::NoTool(name, cause) => write!(f, "{name} cannot be fetched: {cause}"),
            Self::CommandFails(command) => write!(f, "`{command}` fails"),
        }
    }
}

/// Returns those of `needs` that this machine cannot meet, each with the reason.
pub fn obstacles(needs: impl IntoIterator<Item = Need>) -> BTreeMap<Need, Obstacle> {
    let mut obstacles = BTreeMap::new();
    for need in needs {
        let own = match need {
            Need::Nodes => obstacle_to_nodes(),
            Need::Command(line) => (!succeeds(line)).then_some(Obstacle::CommandFails(line)),
            _ => None,
        };
        obstacles.extend(own.or_else(|| missing_tool(need)).map(|obstacle| (need, obstacle)));
    }
    obstacles
}

/// A command that runs `program` as root.
pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if shell::is_root() {
        return Command::new(program);
    }
    // sudo replaces the PATH despite `--preserve-env`, which would hide the user's programs.
    let mut path = OsString::from("PATH=");
    path.push(env::var_os("PATH").unwrap_or_default());
    let mut sudo = Command::new("sudo");
    if !io::stdin().is_terminal() {
        sudo.arg("--non-interactive");
    }
    sudo.args(["--preserve-env", "env"]).arg(path).arg(program);
    sudo
}

/// On a terminal this asks for the password, which sudo then remembers for the tests.
pub fn can_become_root() -> bool {
    shell::succeeds(&mut as_root("true"))
}

fn obstacle_to_nodes() -> Option<Obstacle> {
    if !shell::is_root() {
        eprintln!("The system tests make namespaces and load eBPF, so they try sudo.");
        if !can_become_root() {
            return Some(Obstacle::NoRoot);
        }
    }
    // In a container, even root usually may not make namespaces.
    let allowed = shell::succeeds(as_root("unshare").args(["--net", "--mount", "true"]));
    (!allowed).then_some(Obstacle::NoNamespaces)
}

fn missing_tool(need: Need) -> Option<Obstacle> {
    let mut wanted = TOOLS.iter().filter(|tool| need.tools().contains(&tool.name));
    wanted.find_map(|tool| Some(Obstacle::NoTool(tool.name, tools::supply(tool).err()?)))
}

fn succeeds(line: &str) -> bool {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    shell::succeeds(command.args(words).current_dir(paths::workspace()))
}
