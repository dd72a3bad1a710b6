//! What a test can need beyond Rust.

use crate::package::binaries::CROSS_TOOLS;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Need {
    /// Root, the right to make namespaces, and iproute2.
    Nodes,
    /// QEMU and Debian's kernels.
    KernelVms,
    /// A tool of the catalog.
    Tool(&'static str),
    /// A command that succeeds in the checkout, for what cannot be fetched. Spaces separate words.
    Command(&'static str),
    /// QEMU for arm64, Debian's kernel and programs for it, and a build of the test's file for it.
    Arm64Vm,
    /// The binaries of the packages, which are built while earlier tests run.
    ReleaseBuild,
    /// The Rust that the eBPF object is built with, and its library's source.
    EbpfToolchain,
    /// No other file runs meanwhile: it keeps the cores busy, or has peers that mind delays.
    WholeMachine,
    /// No other test of its file runs meanwhile: it has a time limit and a busy daemon.
    OneAtATime,
    /// Many tests of its file run at once: they spend their time on a peer's timers.
    MostlyWaiting,
}

impl Need {
    /// The tools of the catalog that it takes.
    pub fn tools(&self) -> &[&'static str] {
        match self {
            Self::Nodes => &["iproute2"],
            Self::KernelVms => &["qemu", "kmod", "linux-5.10", "linux-6.1", "linux-6.12"],
            Self::Arm64Vm => &["qemu-arm64", "kmod", "linux-6.12-arm64", "arm64"],
            Self::ReleaseBuild => &CROSS_TOOLS,
            Self::Tool(name) => std::slice::from_ref(name),
            // The build itself installs bpf-linker, so that no test waits for that.
            Self::EbpfToolchain => &["rust-src"],
            Self::Command(_) | Self::WholeMachine | Self::OneAtATime | Self::MostlyWaiting => &[],
        }
    }
}
