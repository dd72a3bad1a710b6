//! Builds the eBPF object, to the same bytes in any folder on any machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use netdrift_tests::{Value, paths};

use crate::{shell, tools};

const OBJECT: &str = "observer-ebpf/netdrift.bpf.o";
const TARGET: &str = "bpfel-unknown-none";
/// Another compiler gives other bytes, and its LLVM may not suit the linker.
const RUST_VERSION: &str = "1.95.0";

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing, and fail if the object is stale
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.check {
        return check();
    }
    let object = build()?;
    if checked_in() != object {
        fs::write(paths::workspace().join(OBJECT), &object)?;
    }
    println!("{OBJECT}: {} bytes", object.len());
    Ok(())
}

pub fn check() -> Result<()> {
    let fresh = checked_in() == build()?;
    ensure!(fresh, "{OBJECT} is stale: run `cargo xtask ebpf`");
    println!("{OBJECT} matches its source");
    Ok(())
}

/// Does `step`, which needs the eBPF toolchain. With another Rust, only CI calls that a failure.
pub fn unless_other_rust(name: &str, step: impl FnOnce() -> Result<()>) -> Result<()> {
    if shell::rustc_version()? != RUST_VERSION && std::env::var_os("CI").is_none() {
        eprintln!("SKIPPED: {name}, which needs Rust {RUST_VERSION}");
        return Ok(());
    }
    step()
}

/// A cargo subcommand, such as `build` or `clippy`, for the kernel programs.
pub fn cargo(subcommand: &str) -> Result<Command> {
    let version = shell::rustc_version()?;
    ensure!(
        version == RUST_VERSION,
        "the eBPF object is built with Rust {RUST_VERSION}, and this is {version}"
    );
    let library = tools::rust_library()?;
    let mut flags = vec![
        // Selects only register layouts, which the programs do not use.
        r#"--cfg=bpf_target_arch="x86_64""#.to_owned(),
        format!("-Clinker={}", linker().display()),
    ];
    // Of two prefixes that match, the later wins.
    for (folder, name) in [
        (paths::workspace(), "netdrift"),
        (&registry()?, "crates"),
        (&library, "rust"),
        (&build_folder(), "target"),
    ] {
        flags.push(format!("--remap-path-prefix={}={name}", folder.display()));
    }

    let mut cargo = shell::cargo();
    cargo
        .args([subcommand, "--package", "netdrift-ebpf"])
        .args(["--bin", "netdrift-programs", "--features", "programs"])
        .args(["--profile", "ebpf", "--target", TARGET, "-Zbuild-std=core"])
        .env("CARGO_TARGET_DIR", build_folder())
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CARGO_INCREMENTAL", "0")
        // The target has no prebuilt `core`, and building one is unstable.
        .env("RUSTC_BOOTSTRAP", "1")
        // Cargo has no other way to take the library's source from outside the toolchain.
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
    Ok(cargo)
}

fn build() -> Result<Vec<u8>> {
    let mut build = cargo("build")?;
    tools::fetch(&["bpf-linker"])?;
    shell::run(&mut build)?;
    Ok(fs::read(build_folder().join(TARGET).join("ebpf/netdrift-programs"))?)
}

fn checked_in() -> Vec<u8> {
    fs::read(paths::workspace().join(OBJECT)).unwrap_or_default()
}

fn build_folder() -> PathBuf {
    paths::target().join("bpf")
}

fn linker() -> PathBuf {
    paths::tools().join("bpf-linker/bin/bpf-linker")
}

/// The folder that cargo unpacks crates into. Its name depends on the mirror.
fn registry() -> Result<PathBuf> {
    let mut metadata = shell::cargo();
    metadata.args(["metadata", "--format-version=1", "--filter-platform", TARGET]);
    let metadata: Value = shell::read(&mut metadata)?.parse()?;
    let packages = metadata["packages"].as_array().context("no packages")?;
    let aya = packages.iter().find(|package| package["name"] == "aya-ebpf");
    let manifest = aya.and_then(|package| package["manifest_path"].as_str());
    let folder = manifest.and_then(|path| Path::new(path).ancestors().nth(2));
    Ok(folder.context("aya-ebpf is not a dependency")?.to_owned())
}
