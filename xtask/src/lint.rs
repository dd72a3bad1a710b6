//! rustfmt and clippy, on the workspace, the kernel programs and the fuzz targets.

use anyhow::Result;
use netdrift_tests::paths;

use crate::shell::{self, cargo};
use crate::{ebpf, fuzz};

const DENY_WARNINGS: [&str; 3] = ["--", "--deny", "warnings"];

pub fn run() -> Result<()> {
    for manifest in ["Cargo.toml", fuzz::MANIFEST] {
        shell::run(cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]))?;
        shell::run(
            cargo()
                .args(["clippy", "--locked", "--workspace", "--all-targets"])
                .args(["--manifest-path", manifest])
                .env("CARGO_TARGET_DIR", paths::target())
                .args(DENY_WARNINGS),
        )?;
    }
    ebpf::unless_other_rust("clippy on the eBPF programs", || {
        shell::run(ebpf::cargo("clippy")?.args(DENY_WARNINGS))
    })
}
