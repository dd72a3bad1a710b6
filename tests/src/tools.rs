//! Runs programs from the tools folder as if they were installed.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use crate::paths;

/// This variable lists the programs of the tools that the running test does not declare, separated
/// by spaces.
pub const UNDECLARED_VARIABLE: &str = "NETDRIFT_UNDECLARED";

/// A command that finds the fetched programs and their libraries, as do its children.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    assert_declared(&program);
    let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"];
    let libraries = libraries.map(|folder| paths::debian().join(folder));
    let mut command = Command::new(program);
    command.env("PATH", joined(program_folders())).env("LD_LIBRARY_PATH", joined(libraries));
    // iptables loads each of its extensions from here.
    let extensions = paths::debian().join("usr/lib/x86_64-linux-gnu/xtables");
    command.envs(extensions.is_dir().then_some(("XTABLES_LIBDIR", extensions)));
    command
}

/// A program of RPM, which has to be told where its own settings were unpacked.
pub fn rpm(program: &str) -> Command {
    let mut rpm = command(program);
    let settings = paths::debian().join("usr/lib/rpm");
    rpm.envs(settings.is_dir().then_some(("RPM_CONFIGDIR", settings)));
    rpm
}

/// The full path of a fetched or installed program.
pub fn find(program: &str) -> PathBuf {
    assert_declared(program);
    locate(program).unwrap_or_else(|| panic!("{program} is missing: run `cargo xtask tools`"))
}

/// Like [`find`], but returns `None` for a missing program.
pub fn locate(program: &str) -> Option<PathBuf> {
    program_folders().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Fails if the running test has not declared the tool of `program`. Such a test could otherwise
/// pass only because the tool was fetched for another. A full path is not checked, since it names
/// its tool already.
pub(crate) fn assert_declared(program: impl AsRef<OsStr>) {
    let name = program.as_ref();
    let undeclared = env::var(UNDECLARED_VARIABLE).unwrap_or_default();
    assert!(
        !undeclared.split_whitespace().any(|other| name == other),
        "this test uses {}: declare its tool in xtask/src/test/declarations/table.rs",
        name.display()
    );
}

fn program_folders() -> impl Iterator<Item = PathBuf> {
    const STANDARD: [&str; 4] = ["usr/sbin", "usr/bin", "sbin", "bin"];
    let debian = STANDARD.map(|folder| paths::debian().join(folder));
    let own_folders = paths::tools().read_dir().into_iter().flatten().flatten();
    let own_folders = own_folders.map(|tool| tool.path().join("bin"));
    let inherited: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let system = STANDARD.map(|folder| PathBuf::from("/").join(folder));
    let all = debian.into_iter().chain(own_folders);
    all.chain(inherited).chain(system).filter(|f| f.is_dir())
}

fn joined(folders: impl IntoIterator<Item = PathBuf>) -> OsString {
    env::join_paths(folders).expect("the tools folder has no colon in its path")
}
