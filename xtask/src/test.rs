//! Runs every test.

use std::process::Command;
use std::thread;

use anyhow::{Result, anyhow, ensure};
use netdrift_tests::paths;

use crate::shell::{self, cargo};
use crate::{ebpf, package, tools};

/// System tests mostly wait, so more of them run at once than a small machine has cores.
const SYSTEM_TEST_THREADS: &str = "--test-threads=3";

#[derive(clap::Args)]
pub struct Options {
    /// Only the file of this name in tests/tests, or else the tests whose names contain it
    filter: Option<String>,
    /// Random operations in the `convergence` tests; the long run takes 100000
    #[arg(long)]
    operations: Option<u32>,
    /// Another seed for the random tests
    #[arg(long)]
    seed: Option<u64>,
}

pub fn run(options: &Options) -> Result<()> {
    tools::fetch_for_tests()?;
    // Every cargo command here selects the whole workspace, so that all share one build.
    shell::run(cargo().args(["build", "--locked", "--workspace", "--bins", "--tests"]))?;

    match options.filter.as_deref() {
        Some(topic) if is_topic(topic) => system_tests(options, topic, None),
        Some(name) => unit_and_system_tests(options, Some(name)),
        None => {
            rule_tests()?;
            let builds = thread::spawn(slow_builds);
            let tested = unit_and_system_tests(options, None);
            builds.join().map_err(|_| anyhow!("a build panicked"))?.and(tested)
        }
    }
}

/// These take the time that the system tests spend waiting.
fn slow_builds() -> Result<()> {
    // It holds for this thread and its children.
    rustix::process::nice(19)?;
    package::release_binary()?;
    ebpf::unless_other_rust("the check of the eBPF object", ebpf::check)
}

fn unit_and_system_tests(options: &Options, name: Option<&str>) -> Result<()> {
    shell::run(cargo_test().args(["--lib", "--bins"]).args(name))?;
    system_tests(options, "*", name)
}

fn is_topic(name: &str) -> bool {
    let path = paths::workspace().join("tests/tests").join(name);
    path.with_extension("rs").exists() || path.join("main.rs").exists()
}

fn cargo_test() -> Command {
    let mut cargo = cargo();
    cargo.args(["test", "--workspace", "--no-fail-fast"]);
    cargo
}

fn rule_tests() -> Result<()> {
    let mut files = Vec::new();
    for entry in paths::workspace().join("dashboards").read_dir()? {
        files.push(entry?.path());
    }
    files.retain(|path| path.to_string_lossy().ends_with(".test.yml"));
    ensure!(!files.is_empty(), "dashboards/ has no *.test.yml");
    let mut promtool = netdrift_tests::tools::command("promtool");
    shell::run(promtool.args(["test", "rules"]).args(files))
}

fn system_tests(options: &Options, topic: &str, name: Option<&str>) -> Result<()> {
    let mut cargo = cargo_test();
    cargo.env(paths::TOOLS_VARIABLE, paths::tools());
    cargo.env(paths::BINARY_VARIABLE, paths::binary());
    cargo.envs(options.seed.map(|n| ("NETDRIFT_SEED", n.to_string())));
    cargo.envs(options.operations.map(|n| ("NETDRIFT_OPERATIONS", n.to_string())));
    if !shell::is_root() {
        eprintln!("The system tests make namespaces and load eBPF, so they run under sudo.");
        let runner = "target.'cfg(all())'.runner = ['sudo', '--preserve-env']";
        cargo.args(["--config", runner]);
    }
    cargo.args(["--test", topic, "--", SYSTEM_TEST_THREADS]);
    shell::run(cargo.args(name))
}
