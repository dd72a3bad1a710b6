//! Runs the libFuzzer targets, on stable Rust and without cargo-fuzz.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use netdrift_tests::{Value, paths};

use crate::shell::{self, cargo};

pub const MANIFEST: &str = "tests/fuzz/Cargo.toml";

const INSTRUMENTATION: [&str; 7] = [
    "--cfg=fuzzing",
    "-Cdebug-assertions",
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=4",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
];

#[derive(clap::Args)]
pub struct Options {
    /// Only these targets
    targets: Vec<String>,
    /// How long each runs
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = paths::target().join("fuzz");
    let host = shell::read(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let host = host.trim();
    let targets = match &options.targets[..] {
        [] => all_targets()?,
        named => named.to_vec(),
    };
    for target in targets {
        // Naming the platform keeps the instrumentation out of build scripts.
        shell::run(
            cargo()
                .args(["build", "--release", "--manifest-path", MANIFEST])
                .args(["--target", host, "--bin", &target])
                .env("CARGO_TARGET_DIR", &folder)
                .env("CARGO_ENCODED_RUSTFLAGS", INSTRUMENTATION.join("\x1f")),
        )?;
        let corpus = folder.join("corpus").join(&target);
        fs::create_dir_all(&corpus)?;
        let seeds = paths::workspace().join("tests/fuzz/seeds").join(&target);
        shell::run(
            Command::new(folder.join(host).join("release").join(&target))
                .arg(format!("-max_total_time={}", options.seconds))
                .arg(format!("-artifact_prefix={}/{target}-", folder.display()))
                .args(["-timeout=10", "-print_final_stats=1"])
                .arg(corpus)
                .args(seeds.is_dir().then_some(seeds)),
        )?;
    }
    Ok(())
}

fn all_targets() -> Result<Vec<String>> {
    let metadata = shell::read(
        cargo()
            .args(["metadata", "--no-deps", "--format-version=1"])
            .args(["--manifest-path", MANIFEST]),
    )?;
    let metadata: Value = metadata.parse()?;
    let targets = metadata["packages"][0]["targets"].as_array();
    let targets = targets.context("no fuzz targets")?.iter();
    let programs = targets.filter(|target| target["kind"][0] == "bin");
    let name = |target: &Value| target["name"].as_str().map(str::to_owned);
    Ok(programs.filter_map(name).collect())
}
