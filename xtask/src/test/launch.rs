//! Starts one test on nextest's behalf, with what the test has declared and no more. In particular,
//! only a test that makes nodes runs as root.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use netdrift_tests::{FULL_LENGTH_VARIABLE, paths, tools};

use super::declarations::{self, DECLARATIONS};
use super::machine;
use super::need::Need;
use super::tier::Tier;
use crate::tools::TOOLS;

#[derive(clap::Args)]
pub struct Options {
    tier: Tier,
    binary: PathBuf,
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut command = match options.system_test() {
        Some(test) => options.system_test_command(test),
        None => Command::new(&options.binary),
    };
    let error = command.args(&options.arguments).exec();
    Err(error).with_context(|| format!("cannot start {}", options.binary.display()))
}

impl Options {
    /// The name of the system test to run. There is none for a unit test, or to list the tests.
    fn system_test(&self) -> Option<&str> {
        let is_system = self.binary.file_name()?.to_string_lossy().starts_with("system-");
        let name = self.arguments.iter().skip_while(|word| *word != "--exact").nth(1)?;
        is_system.then_some(name)
    }

    fn system_test_command(&self, test: &str) -> Command {
        let needs = declarations::needs(DECLARATIONS, test, self.tier);
        let declared: Vec<_> = needs.iter().flat_map(Need::tools).collect();
        let undeclared = TOOLS.iter().filter(|tool| !declared.contains(&tool.name));
        let undeclared: Vec<_> = undeclared.flat_map(|tool| tool.programs).copied().collect();
        let mut command = match needs.contains(&Need::Nodes) {
            true => machine::as_root(&self.binary),
            false => Command::new(&self.binary),
        };
        command
            .env(tools::UNDECLARED_VARIABLE, undeclared.join(" "))
            .env(paths::TOOLS_VARIABLE, paths::tools())
            .env(paths::BINARY_VARIABLE, paths::binary())
            .envs(needs.contains(&Need::FullLength).then_some((FULL_LENGTH_VARIABLE, "1")));
        command
    }
}
