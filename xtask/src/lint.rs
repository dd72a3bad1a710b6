//! rustfmt and clippy, on the workspace, the kernel programs and the fuzz targets.

use anyhow::Result;
use netdrift_tests::paths;

use crate::shell::{self, cargo, step};
use crate::{ebpf, fuzz};

const DENY_WARNINGS: [&str; 3] = ["--", "--deny", "warnings"];

pub fn run() -> Result<()> {
    step("Linting the workspace", || lint("Cargo.toml"))?;
    step("Linting the fuzz targets", || lint(fuzz::MANIFEST))?;
    ebpf::unless_other_rust("clippy on the eBPF programs", || {
        step("Linting the eBPF programs", || shell::run(ebpf::cargo("clippy")?.args(DENY_WARNINGS)))
    })
}

fn lint(manifest: &str) -> Result<()> {
    shell::run(cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]))?;
    shell::run(
        cargo()
            .args(["clippy", "--locked", "--workspace", "--all-targets"])
            .args(["--manifest-path", manifest])
            .env("CARGO_TARGET_DIR", paths::target())
            .args(DENY_WARNINGS),
    )
}
