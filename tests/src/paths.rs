//! The paths of the checkout, the tools and the builds. Environment variables can override those
//! under `target/`.

use std::env;
use std::path::{Path, PathBuf};

pub const TOOLS_VARIABLE: &str = "NETDRIFT_TOOLS";
pub const BINARY_VARIABLE: &str = "NETDRIFT_BINARY";

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("the package is in a workspace")
}

pub fn target() -> PathBuf {
    overridden("CARGO_TARGET_DIR", workspace().join("target"))
}

/// The folder that tools are fetched into.
pub fn tools() -> PathBuf {
    overridden(TOOLS_VARIABLE, target().join("tools"))
}

/// The root of the unpacked Debian packages.
pub fn debian() -> PathBuf {
    tools().join("debian")
}

pub fn cni_plugins() -> PathBuf {
    crate::tools::assert_declared("host-local");
    debian().join("usr/lib/cni")
}

/// The `netdrift` under test.
pub fn binary() -> PathBuf {
    overridden(BINARY_VARIABLE, target().join("debug/netdrift"))
}

/// The sets of packages that `cargo xtask test` builds for the tests that declare them.
#[derive(Clone, Copy)]
pub enum TestPackages {
    /// What `cargo xtask package` makes.
    Native,
    /// What `cargo xtask package --all` makes.
    All,
    /// The same with `--revision 2`, to upgrade to.
    NextRevision,
}

impl TestPackages {
    pub fn folder(self) -> PathBuf {
        target().join(match self {
            Self::Native => "package-test",
            Self::All => "package-test-all",
            Self::NextRevision => "package-test-next",
        })
    }
}

/// The folder of the daemon and the system tests, built for the arm64 VM.
pub fn arm64_programs() -> PathBuf {
    target().join("binaries/arm64-vm")
}

fn overridden(variable: &str, default: PathBuf) -> PathBuf {
    env::var_os(variable).map_or(default, |path| workspace().join(path))
}
