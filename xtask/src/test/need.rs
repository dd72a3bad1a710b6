//! What a test can need beyond Rust.

use crate::package::binaries::CROSS_TOOLS;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Need {
    /// Root, the right to make namespaces, and iproute2.
    Nodes,
    /// A tool of the catalog.
    Tool(&'static str),
    /// A command that must succeed, for what cannot be fetched. Spaces separate its words.
    Command(&'static str),
    /// QEMU for x86-64. The kernel to boot is a tool of its own.
    Vm,
    /// QEMU for arm64 with a kernel, and the daemon and the tests built for it.
    Arm64Vm,
    /// A .deb and a tarball for this machine, of the binary that the other tests use.
    Package,
    /// The same, of the optimised binary that users get.
    OptimisedPackage,
    /// The packages of every format and architecture, in two revisions.
    AllPackages,
    /// A test with a short and a full length runs at its full length.
    FullLength,
}

impl Need {
    /// The tools of the catalog that it takes to meet this need.
    pub fn tools(&self) -> Vec<&'static str> {
        match self {
            Self::Nodes => vec!["iproute2"],
            Self::Tool(name) => vec![name],
            Self::Vm => vec!["qemu", "kmod"],
            Self::Arm64Vm => {
                [&["qemu-arm64", "kmod", "linux-6.12-arm64", "arm64"], &CROSS_TOOLS[..]].concat()
            }
            Self::AllPackages => [&["rpm"], &CROSS_TOOLS[..]].concat(),
            Self::Command(_) | Self::Package | Self::OptimisedPackage | Self::FullLength => vec![],
        }
    }
}
