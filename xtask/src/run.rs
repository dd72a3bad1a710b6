//! Runs the daemon with no set-up.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use netdrift_tests::paths;

use crate::shell;

const LISTEN_ADDRESS: &str = "127.0.0.1:10947";

#[derive(clap::Args)]
pub struct Options {
    /// Passed on to `netdrift run`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// Builds the daemon, unless the environment names one that is built already.
pub fn build() -> Result<()> {
    if env::var_os(paths::BINARY_VARIABLE).is_some() {
        return Ok(());
    }
    shell::run(shell::cargo().args(["build", "--package", "netdrift"]))
}

pub fn run(options: &Options) -> Result<()> {
    build()?;
    // Use a relative path where possible, since a socket's path holds only 107 bytes.
    let (target, here) = (paths::target(), env::current_dir()?);
    let folder = target.strip_prefix(&here).unwrap_or(&target).join("run");
    fs::create_dir_all(&folder)?;
    let folder = folder.display();
    let binary = paths::binary();
    let binary = binary.strip_prefix(&here).unwrap_or(&binary);

    let mut daemon = Command::new(binary);
    daemon.arg("run").args(&options.arguments);
    for (flag, default) in [
        ("--state-dir", format!("{folder}/state")),
        ("--socket", format!("{folder}/control.sock")),
        ("--web.listen-address", LISTEN_ADDRESS.to_owned()),
    ] {
        if !options.arguments.iter().any(|word| word.starts_with(flag)) {
            daemon.args([flag, &default]);
        }
    }
    if options.arguments.is_empty() {
        eprintln!("Ctrl-C stops netdrift. Meanwhile, try:");
        eprintln!("  {} status --socket {folder}/control.sock", binary.display());
        eprintln!("  curl http://{LISTEN_ADDRESS}/metrics");
    }
    Err(daemon.exec()).context("cannot start netdrift")
}
