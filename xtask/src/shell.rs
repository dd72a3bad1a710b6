//! Running other programs, with errors that name them.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use netdrift_tests::{Run, Value, paths};

/// The cargo that started this task, at the workspace's root.
pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(paths::workspace());
    // Build scripts that watch those variables would otherwise rebuild at each switch between a
    // task and plain cargo.
    remove_package_variables(&mut command);
    command
}

/// Drops the variables in which `cargo run` describes this package.
pub fn remove_package_variables(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
}

/// Does one step of a task, and prints how long it took.
pub fn step<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let result = work();
    eprintln!("==> {name} took {:.0} s", start.elapsed().as_secs_f64());
    result
}

/// The compiler's version, such as `1.95.0`.
pub fn rustc_version() -> Result<String> {
    let line = read(Command::new("rustc").arg("--version"))?;
    let version = line.split(' ').nth(1).context("rustc has no version")?;
    Ok(version.to_owned())
}

/// Runs a command on this terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| cannot_start(command))?;
    ensure!(status.success(), "`{}` failed: {status}", command.words());
    Ok(())
}

/// Runs a command and returns its standard output.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| cannot_start(command))?;
    let status = output.status;
    ensure!(status.success(), "`{}` failed: {status}", command.words());
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a cargo build, and returns its account of each executable that it made.
pub fn executables(build: &mut Command) -> Result<Vec<Value>> {
    let text = read(build.arg("--message-format=json-render-diagnostics"))?;
    let messages: Vec<Value> = text.lines().map(str::parse).collect::<Result<_, _>>()?;
    Ok(messages.into_iter().filter(|message| message["executable"].is_string()).collect())
}

/// Whether a command starts and succeeds. Its output is dropped.
pub fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

fn cannot_start(command: &Command) -> String {
    let program = command.get_program().display();
    format!("cannot start {program}: is it installed?")
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
