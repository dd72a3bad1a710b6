//! The project's chores, run as `cargo xtask`.

mod shell;
mod tools;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Fetch the programs that the tests need into target/tools, or $NETDRIFT_TOOLS
    Tools {
        /// Only these tools
        names: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Tools { names } if names.is_empty() => tools::fetch_all(),
        Task::Tools { names } => tools::fetch(&names),
    }
}
