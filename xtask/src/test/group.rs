//! Runs one group of tests.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Result, bail, ensure};
use netdrift_tests::peers::prometheus::Version;
use netdrift_tests::{paths, tools};

use super::declarations::{ALERT_RULES, EBPF_OBJECT};
use super::need::Need;
use super::select::Group;
use super::suite::{Binary, Kind};
use super::{Options, machine};
use crate::tools::TOOLS;
use crate::{ebpf, shell};

/// System tests mostly wait, so more of them run at once than a small machine has cores.
const SYSTEM_TEST_THREADS: usize = 3;
const WAITING_TEST_THREADS: usize = 8;

pub fn run(group: &Group, options: &Options) -> Result<()> {
    let name = group.suite.name.as_str();
    let mut command = match &group.suite.kind {
        Kind::Unit(binary) => test_command(binary, group),
        Kind::System(binary) => system_test_command(binary, group, options),
        Kind::Check if name == ALERT_RULES => {
            let promtools = Version::ALL.map(|version| version.program("promtool"));
            return promtools.iter().try_for_each(|promtool| test_alert_rules(promtool));
        }
        Kind::Check if name == EBPF_OBJECT => return ebpf::check(),
        Kind::Check => bail!("no such check"),
    };
    // `shell::run` would repeat every test's name in its error.
    let status = if group.runs_alone() {
        eprintln!("Testing {name}");
        command.status()?
    } else {
        run_and_print_whole(name, &mut command)?
    };
    ensure!(status.success(), "{status}");
    Ok(())
}

/// Holds the output back, so that two groups' lines do not mix.
fn run_and_print_whole(name: &str, command: &mut Command) -> Result<ExitStatus> {
    let mut output = tempfile::tempfile()?;
    let status = command.stdout(output.try_clone()?).stderr(output.try_clone()?).status()?;
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "Tested {name}")?;
    output.rewind()?;
    io::copy(&mut output, &mut stdout)?;
    Ok(status)
}

/// The binary is started directly: cargo picks test files by name in all packages at once, and
/// would wait for the builds that run meanwhile.
fn test_command(binary: &Binary, group: &Group) -> Command {
    let needs_root = group.needs.contains(&Need::Nodes);
    let mut command =
        if needs_root { machine::as_root(&binary.path) } else { Command::new(&binary.path) };
    shell::remove_package_variables(&mut command);
    command.current_dir(&binary.package).env("CARGO_MANIFEST_DIR", &binary.package);
    command.arg("--exact").args(&group.tests);
    command
}

fn system_test_command(binary: &Binary, group: &Group, options: &Options) -> Command {
    let declared = group.tools();
    let undeclared = TOOLS.iter().filter(|tool| !declared.contains(tool.name));
    let undeclared: Vec<_> = undeclared.flat_map(|tool| tool.programs).copied().collect();
    let threads = if group.needs.contains(&Need::OneAtATime) {
        1
    } else if group.needs.contains(&Need::MostlyWaiting) {
        WAITING_TEST_THREADS
    } else {
        SYSTEM_TEST_THREADS
    };
    let mut command = test_command(binary, group);
    command
        .arg(format!("--test-threads={threads}"))
        .env(tools::UNDECLARED_VARIABLE, undeclared.join(" "))
        .env(paths::TOOLS_VARIABLE, paths::tools())
        .env(paths::BINARY_VARIABLE, paths::binary())
        .envs(options.seed.map(|n| ("NETDRIFT_SEED", n.to_string())))
        .envs(options.operations.map(|n| ("NETDRIFT_OPERATIONS", n.to_string())));
    command
}

fn test_alert_rules(promtool: &Path) -> Result<()> {
    let mut files = Vec::new();
    for entry in paths::workspace().join("dashboards").read_dir()? {
        files.push(entry?.path());
    }
    files.retain(|path| path.to_string_lossy().ends_with(".test.yml"));
    ensure!(!files.is_empty(), "dashboards/ has no *.test.yml");
    let name = format!("{ALERT_RULES} with {}", promtool.display());
    let status =
        run_and_print_whole(&name, tools::command(promtool).args(["test", "rules"]).args(files))?;
    ensure!(status.success(), "{name}: {status}");
    Ok(())
}
