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
    /// Packages from npm, installed into `<name>/node_modules/`.
    Npm(&'static [&'static str]),
    /// The standard library's source: rustup's, or else conda-forge's in `<name>/`.
    RustSource,
}

use Origin::{Conda, Crate, Debian, Kernel, Npm, RustSource};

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
    ("tls-clients", Debian(&["curl", "openssl"])),
    ("chromium", Debian(&["chromium", "fonts-dejavu-core"])),
    ("debootstrap", Debian(&["debootstrap", "e2fsprogs"])),
    ("schemas", Npm(SCHEMAS)),
];

/// The types that dashboards and Kubernetes files are checked against, and the checker.
const SCHEMAS: &[&str] = &[
    "@grafana/schema@13.2.3",
    "@kubernetes-models/prometheus-operator@6.0.0",
    "kubernetes-models@5.1.0",
    "typescript@5.9.3",
    "yaml@2.9.1",
];
