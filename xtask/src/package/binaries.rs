//! Builds the binary for this machine, or for either architecture and an old glibc.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use netdrift_tests::paths;

use super::architecture::Architecture;
use crate::shell::{cargo, executables, read, run};
use crate::tools;

/// The tools that the portable binaries are built with.
pub const CROSS_TOOLS: [&str; 4] = ["rust-src", "gcc-arm64", "glibc-x86_64", "glibc-aarch64"];
/// The minor version of the newest glibc that a portable binary may need.
const NEWEST_PORTABLE_GLIBC: u32 = 28;
const RELEASE: [&str; 6] = ["--locked", "--release", "--package", "netdrift", "--bin", "netdrift"];

/// Builds the optimised binary for this machine's architecture and glibc. That needs only Rust.
pub fn native() -> Result<PathBuf> {
    keep("native", cargo().arg("build").args(RELEASE), &paths::target())
}

/// Builds the binary that the tests use, and returns a copy without its symbols.
pub fn debug() -> Result<PathBuf> {
    // These targets select the same features as the tests do, so their build is reused.
    run(cargo().args(["build", "--locked", "--workspace", "--bins", "--test", "system"]))?;
    let folder = paths::target().join("binaries/debug");
    fs::create_dir_all(&folder)?;
    let (built, stripped) = (paths::target().join("debug/netdrift"), folder.join("netdrift"));
    run(Command::new("strip").arg(built).arg("-o").arg(&stripped))?;
    Ok(stripped)
}

/// Builds the optimised binary for `architecture`, linked against an old glibc.
pub fn portable(architecture: Architecture) -> Result<PathBuf> {
    tools::fetch(&CROSS_TOOLS)?;
    let name = architecture.name();
    let binary = match architecture {
        // Only the link differs, so this shares its libraries with the native build.
        Architecture::X86_64 => {
            let mut build = cargo();
            build.arg("rustc").args(RELEASE).arg("--").args(old_glibc_flags(architecture));
            keep(name, &mut build, &paths::target())?
        }
        Architecture::Arm64 => {
            let folder = arm64_folder().join(architecture.rust_target());
            keep(name, cargo_for_arm64("std,panic_abort")?.args(RELEASE), &folder)?
        }
    };
    let glibc = newest_glibc(&binary)?;
    ensure!(glibc <= NEWEST_PORTABLE_GLIBC, "the binary for {name} needs glibc 2.{glibc}");
    Ok(binary)
}

/// Puts the daemon and the system tests where the arm64 VM takes them from.
pub fn for_arm64_vm() -> Result<()> {
    let folder = paths::arm64_programs();
    fs::create_dir_all(&folder)?;
    fs::copy(portable(Architecture::Arm64)?, folder.join("netdrift"))?;
    let mut build = cargo_for_arm64("std")?;
    build.args(["--locked", "--package", "netdrift-tests"]);
    build.args(["--config", "profile.dev.opt-level=0"]);
    let artifacts = executables(build.args(["--test", "system"]))?;
    let tests = artifacts.last().and_then(|artifact| artifact["executable"].as_str());
    fs::copy(tests.context("cargo built no test binary")?, folder.join("tests"))?;
    Ok(())
}

/// The minor version of the latest glibc whose symbols the binary asks for.
pub fn newest_glibc(binary: &Path) -> Result<u32> {
    let needs = read(Command::new("readelf").arg("--version-info").arg(binary))?;
    let minor = |word: &str| word.strip_prefix("GLIBC_2.")?.parse::<u32>().ok();
    needs.split_whitespace().filter_map(minor).max().context("the binary needs no glibc")
}

/// Runs a release build and returns a copy of its binary, because two of the builds write the same
/// file.
fn keep(name: &str, build: &mut Command, target_folder: &Path) -> Result<PathBuf> {
    let folder = paths::target().join("binaries").join(name);
    fs::create_dir_all(&folder)?;
    fs::create_dir_all(target_folder)?;
    let lock = File::create(target_folder.join("release.lock"))?;
    lock.lock()?;
    run(build)?;
    // Replace the copy by a rename, since another task may be reading or running the last one.
    let (fresh, binary) = (folder.join("fresh"), folder.join("netdrift"));
    fs::copy(target_folder.join("release/netdrift"), &fresh)?;
    fs::rename(fresh, &binary)?;
    Ok(binary)
}

/// `cargo build`, with these crates of the standard library built from source.
fn cargo_for_arm64(standard_crates: &str) -> Result<Command> {
    let gcc = paths::debian().join("usr/bin/aarch64-linux-gnu-gcc-12");
    let mut flags = old_glibc_flags(Architecture::Arm64);
    flags.push(format!("-Clinker={}", gcc.display()));
    let mut build = cargo();
    build.args(["build", "--target", &Architecture::Arm64.rust_target()]);
    tools::build_standard_library(&mut build, standard_crates)?;
    build
        .env("CARGO_TARGET_DIR", arm64_folder())
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CC_aarch64_unknown_linux_gnu", gcc)
        .env("AR_aarch64_unknown_linux_gnu", "ar")
        .env("LD_LIBRARY_PATH", paths::debian().join("usr/lib/x86_64-linux-gnu"));
    Ok(build)
}

/// The arm64 build has its own folder, because its variables would make the other builds' scripts
/// run again.
fn arm64_folder() -> PathBuf {
    paths::target().join("arm64")
}

fn old_glibc_flags(architecture: Architecture) -> Vec<String> {
    let name = architecture.name();
    let root = paths::tools().join(format!("glibc-{name}/{name}-conda-linux-gnu/sysroot"));
    let root = root.display();
    let for_the_linker = [
        format!("--sysroot={root}"),
        // Debian's gcc looks among its own libraries before it looks in the sysroot.
        format!("-B{root}/usr/lib64"),
        format!("-L{root}/usr/lib64"),
        // The compiler's libgcc_s needs a newer glibc. A node has its own.
        "-Wl,--allow-shlib-undefined".to_owned(),
    ];
    for_the_linker.map(|flag| format!("-Clink-arg={flag}")).into()
}
