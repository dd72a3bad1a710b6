//! What `netdrift::cli` held in the release.

use std::process::ExitCode;

use clap::Command;
use netdrift::cli;

module!(netdrift::cli);
functions! {
    cli::command: fn() -> Command;
    cli::main: fn() -> ExitCode;
}
