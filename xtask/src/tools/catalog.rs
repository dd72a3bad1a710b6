//! Everything that the tasks fetch. A new tool is one line here.

/// Where a tool comes from, and where it goes inside the tools folder.
#[derive(Debug)]
pub enum Origin {
    /// Packages, with the dependencies that this machine lacks, unpacked into `debian/`.
    Debian(&'static [&'static str]),
    /// The kernel that a Debian meta-package points to, unpacked into `<name>/`.
    Kernel(&'static str),
    /// A conda-forge package, installed into `<name>/`.
    Conda(&'static str),
    /// A program from crates.io, built into `<name>/`.
    Crate(&'static str),
    /// The standard library's source: rustup's, or else conda-forge's in `<name>/`.
    RustSource,
}

use Origin::{Conda, Crate, Debian, Kernel, RustSource};

/// In order: a kernel's module index is made with `kmod`.
pub const TOOLS: &[(&str, Origin)] = &[
    ("bpf-linker", Crate("bpf-linker@0.10.3")),
    ("rust-src", RustSource),
    ("iproute2", Debian(&["iproute2"])),
    ("prometheus", Debian(&["prometheus"])),
    ("alertmanager", Debian(&["prometheus-alertmanager"])),
    ("node-exporter", Debian(&["prometheus-node-exporter"])),
    ("perf", Debian(&["linux-perf"])),
    ("keepalived", Debian(&["keepalived"])),
    ("cni", Debian(&["containernetworking-plugins"])),
    ("dhcp", Debian(&["dnsmasq-base", "isc-dhcp-client"])),
    ("docker", Debian(&["docker.io"])),
    ("qemu", Debian(&["qemu-system-x86", "busybox-static"])),
    ("kmod", Debian(&["kmod"])),
    ("linux-6.1", Kernel("linux-image-cloud-amd64")),
    ("linux-6.12", Kernel("linux-image-6.12-cloud-amd64")),
    ("nomad", Conda("nomad=1.11.3")),
];
