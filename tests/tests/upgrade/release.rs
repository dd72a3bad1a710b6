//! The release's source and binary, made from the history once and kept in `target/upgrade`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use netdrift_tests::{Run, developer, paths};

const COMMIT: &str = "8bd6ef1aab7b1a5d6920e00cb82d3e96e8e5d19f";

pub fn folder() -> PathBuf {
    paths::target().join("upgrade")
}

/// Keeps other threads and test runs out of `folder()` until it is dropped.
pub fn lock() -> File {
    developer::make_folder(&folder());
    let lock = File::open(folder()).unwrap();
    lock.lock().unwrap();
    lock
}

/// The root of the release's files.
pub fn source() -> PathBuf {
    let source = folder().join("source");
    if !source.exists() {
        let _lock = lock();
        if !source.exists() {
            unpack(&source);
        }
    }
    source
}

/// One of the release's files.
pub fn read(path: &str) -> String {
    fs::read_to_string(source().join(path)).expect(path)
}

pub fn binary() -> &'static Path {
    static BINARY: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
        let outcome = build_command().outcome();
        (outcome.code == Some(0)).then(|| builds().join("debug/netdrift")).ok_or(outcome.stderr)
    });
    // Before the cell, so that every test tells of a missing commit and none of a poisoned cell.
    source();
    BINARY.as_ref().unwrap_or_else(|errors| panic!("the release does not build:\n{errors}"))
}

/// Its folder is apart from the workspace's, whose `netdrift` it would replace.
fn build_command() -> Command {
    let mut cargo = developer::cargo(&source());
    cargo.args(["build", "--locked", "--package", "netdrift", "--target-dir"]).arg(builds());
    // Nothing here has to keep up with a storm, and none of it is edited.
    cargo.args(["--config", "profile.dev.opt-level=0"]).env("CARGO_INCREMENTAL", "0");
    cargo
}

fn builds() -> PathBuf {
    folder().join("build")
}

fn unpack(source: &Path) {
    let (archive, partial) = (source.with_extension("tar"), source.with_extension("partial"));
    let mut git = developer::command("git");
    git.current_dir(paths::workspace()).args(["archive", COMMIT, "--output"]).arg(&archive);
    let outcome = git.outcome();
    assert!(
        outcome.code == Some(0),
        "cannot take the release, commit {COMMIT}, from the history. A tarball or a shallow clone \
         lacks it: use a full clone, or run `git fetch --unshallow`.\n{}",
        outcome.stderr
    );
    developer::make_folder(&partial);
    developer::command("tar").arg("-xf").arg(&archive).arg("-C").arg(&partial).succeed();
    fs::remove_file(archive).unwrap();
    // Last, so that an interrupted run leaves nothing that looks whole.
    fs::rename(partial, source).unwrap();
}
