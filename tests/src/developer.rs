//! Commands that write under `target/`. Under sudo they run as the user, who must be able to build
//! and to clean up afterwards.

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::Run;

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // These describe the test's own package, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    let id = |name| env::var(name).ok()?.parse().ok();
    if let (Some(uid), Some(gid)) = (id("SUDO_UID"), id("SUDO_GID")) {
        command.uid(uid).gid(gid);
    }
    command
}

/// The cargo that built this test, in `folder`.
pub fn cargo(folder: &Path) -> Command {
    let mut cargo = command(env!("CARGO"));
    // sudo replaces the path, and rustc lies beside cargo.
    let toolchain = Path::new(env!("CARGO")).with_file_name("");
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([toolchain].into_iter().chain(env::split_paths(&inherited)));
    cargo.current_dir(folder).env("PATH", path.unwrap());
    cargo
}

pub fn make_folder(folder: &Path) {
    command("mkdir").arg("-p").arg(folder).succeed();
}

pub fn write(file: &Path, content: impl AsRef<[u8]>) {
    command("tee").arg(file).input(content).succeed();
}
