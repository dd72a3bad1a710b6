//! Builds the eBPF object, to the same code in any folder on any machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use netdrift_tests::{Value, paths};

use crate::{shell, tools};

const OBJECT: &str = "observer-ebpf/netdrift.bpf.o";
const TARGET: &str = "bpfel-unknown-none";
/// The compiler that the object is built with. Another gives other bytes, and its LLVM may not suit
/// the linker.
const RUST_VERSION: &str = "1.95.0";

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing, and fail if the object is stale
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.check {
        return shell::step("Checking the eBPF object", check);
    }
    let object = build()?;
    if !is_checked_in(&object) {
        fs::write(paths::workspace().join(OBJECT), &object)?;
    }
    println!("{OBJECT}: {} bytes", object.len());
    Ok(())
}

fn check() -> Result<()> {
    let fresh = is_checked_in(&build()?);
    ensure!(fresh, "{OBJECT} is stale: run `cargo xtask ebpf`");
    println!("{OBJECT} matches its source");
    Ok(())
}

/// Does `step`, which needs the eBPF toolchain. With another version of Rust the step is skipped,
/// unless `CI` is set.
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
        // This only selects register layouts, which the programs do not use.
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
        .args(["--profile", "ebpf", "--target", TARGET])
        .env("CARGO_TARGET_DIR", build_folder())
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CARGO_INCREMENTAL", "0");
    tools::build_standard_library(&mut cargo, "core")?;
    Ok(cargo)
}

fn build() -> Result<Vec<u8>> {
    let mut build = cargo("build")?;
    tools::fetch(&["bpf-linker"])?;
    shell::run(&mut build)?;
    Ok(fs::read(build_folder().join(TARGET).join("ebpf/netdrift-programs"))?)
}

fn is_checked_in(object: &[u8]) -> bool {
    let checked_in = fs::read(paths::workspace().join(OBJECT)).unwrap_or_default();
    contents(object).is_some_and(|built| Some(built) == contents(&checked_in))
}

/// An object's code, data, relocations and plain names. Mangled names are left out: they hold a
/// hash of the folder that the standard library's source is in.
fn contents(object: &[u8]) -> Option<Vec<&[u8]>> {
    const SYMBOLS: usize = 2;
    const STRINGS: usize = 3;
    const SECTION_HEADER_BYTES: usize = 64;
    let number = |at: usize, bytes: usize| {
        let digits = object.get(at..at + bytes)?.iter();
        Some(digits.rfold(0, |number, digit| number << 8 | usize::from(*digit)))
    };
    let (first_header, sections) = (number(40, 8)?, number(60, 2)?);
    let (mut parts, mut names): (Vec<&[u8]>, Vec<&[u8]>) = (Vec::new(), Vec::new());
    for header in (first_header..).step_by(SECTION_HEADER_BYTES).take(sections) {
        let bytes = object.get(number(header + 24, 8)?..)?.get(..number(header + 32, 8)?)?;
        match number(header + 4, 4)? {
            STRINGS => names.extend(bytes.split(|byte| *byte == 0)),
            // Each symbol begins with the offset of its name, which moves with the mangled names.
            SYMBOLS => parts.extend(bytes.chunks_exact(24).map(|symbol| &symbol[4..])),
            _ => parts.push(bytes),
        }
    }
    names.retain(|name| !name.starts_with(b"_R"));
    names.sort();
    Some([parts, names].concat())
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
