//! The project's chores, run as `cargo xtask`.

mod bench;
mod demo;
mod ebpf;
mod fuzz;
mod lint;
mod package;
mod run;
mod shell;
mod test;
mod tools;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Build and run the daemon, on loopback and with its state under target/
    Run(run::Options),
    /// Play a late docker0 and a floating address in a throwaway namespace
    Demo,
    /// Run the everyday tests, another tier or the named tests, and fetch what they need
    Test(test::Options),
    /// Start one test for nextest
    #[command(hide = true)]
    LaunchTest(test::launch::Options),
    /// Check formatting, and run clippy with warnings denied
    Lint,
    /// Rebuild the checked-in eBPF object
    Ebpf(ebpf::Options),
    /// Measure netdrift beside `ip monitor` and node_exporter
    Bench(bench::Options),
    /// Run the fuzz targets
    Fuzz(fuzz::Options),
    /// Build a .deb and a tarball for this machine, or every package
    Package(package::Options),
    /// Fetch the programs that the tests need into target/tools, or $NETDRIFT_TOOLS
    Tools {
        /// Only these tools
        names: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Run(options) => run::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Demo => demo::run(),
        Task::Test(options) => test::run(&options),
        Task::LaunchTest(options) => test::launch::run(&options),
        Task::Lint => lint::run(),
        Task::Ebpf(options) => ebpf::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Package(options) => package::build(&options),
        Task::Tools { names } if names.is_empty() => tools::fetch_all(),
        Task::Tools { names } => tools::fetch(&names),
    }
}
