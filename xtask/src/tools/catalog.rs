//! Everything that the tasks fetch. A new tool is one line here.

/// Where a tool comes from, and where it goes inside the tools folder.
#[derive(Debug)]
pub enum Origin {
    /// Packages, with the dependencies that this machine lacks, unpacked into `debian/`.
    Debian(&'static [&'static str]),
    /// Packages of a later Debian that run on this one, unpacked into `<name>/`.
    LaterDebian(&'static str, &'static [&'static str]),
    /// Packages for arm64 with all their dependencies, unpacked into `<name>/root/`.
    Arm64(&'static [&'static str]),
    /// The kernel that a Debian meta-package points to, unpacked into `<name>/`.
    Kernel(&'static str),
    /// The cloud kernel of another release or architecture, in the same way.
    OtherKernel { release: &'static str, architecture: &'static str },
    /// A conda-forge package, installed into `<name>/`.
    Conda(&'static str),
    /// A program from crates.io, built into `<name>/`.
    Crate(&'static str),
    /// A program that conda-forge and crates.io both have. It is built only where conda-forge's
    /// cannot be used.
    CondaOrCrate { name: &'static str, version: &'static str },
    /// Packages from npm, installed into `<name>/node_modules/`.
    Npm(&'static [&'static str]),
    /// The standard library's source: rustup's, or else conda-forge's in `<name>/`.
    RustSource,
}

use Origin::{
    Arm64, Conda, CondaOrCrate, Crate, Debian, Kernel, LaterDebian, Npm, OtherKernel, RustSource,
};

pub struct Tool {
    pub name: &'static str,
    pub origin: Origin,
    /// The tool's programs that tests start. Only a test that declares the tool may start them.
    pub programs: &'static [&'static str],
    /// Whether the machine's own programs will do where the tool cannot be fetched. They will not
    /// if the tests depend on the version, or on Debian's paths.
    pub may_be_installed: bool,
}

const fn tool(name: &'static str, origin: Origin, programs: &'static [&'static str]) -> Tool {
    Tool { name, origin, programs, may_be_installed: false }
}

impl Tool {
    const fn or_installed(self) -> Self {
        Self { may_be_installed: true, ..self }
    }
}

/// Tools are fetched in this order, which matters because a kernel's module index is made with
/// `kmod`.
pub const TOOLS: &[Tool] = &[
    tool("nextest", CondaOrCrate { name: "cargo-nextest", version: "0.9.132" }, &[]),
    tool("bpf-linker", Crate("bpf-linker@0.10.3"), &[]),
    tool("rust-src", RustSource, &[]),
    tool("iproute2", Debian(&["iproute2"]), &["ip", "ss"]).or_installed(),
    tool("ethtool", Debian(&["ethtool"]), &["ethtool"]).or_installed(),
    tool("prometheus", Debian(&["prometheus"]), &["prometheus", "promtool"]).or_installed(),
    tool("prometheus-3", LaterDebian("forky", &["prometheus", "promtool"]), &[]),
    tool("alertmanager", Debian(&["prometheus-alertmanager"]), &["prometheus-alertmanager"]),
    tool("node-exporter", Debian(&["prometheus-node-exporter"]), &["prometheus-node-exporter"]),
    tool("perf", Debian(&["linux-perf"]), &["perf"]),
    tool("keepalived", Debian(&["keepalived"]), &["keepalived"]).or_installed(),
    tool("frr", Debian(&["frr"]), &["zebra", "vtysh"]),
    tool("cni", Debian(&["containernetworking-plugins"]), &["host-local"]),
    tool(
        "iptables",
        Debian(&["iptables"]),
        &["xtables-nft-multi", "iptables-nft", "iptables-legacy"],
    ),
    tool("nftables", Debian(&["nftables", "ipset"]), &["nft", "ipset"]),
    tool("ufw", Debian(&["ufw"]), &["ufw"]),
    tool("firewalld", Debian(&["firewalld"]), &["firewalld", "firewall-cmd"]),
    tool("fail2ban", Debian(&["fail2ban"]), &["fail2ban-server", "fail2ban-client"]),
    tool("dhcp", Debian(&["dnsmasq-base", "isc-dhcp-client"]), &["dnsmasq", "dhclient-script"]),
    tool("docker", Debian(&["docker.io"]), &["docker", "dockerd"]),
    tool("qemu", Debian(&["qemu-system-x86", "busybox-static"]), &["qemu-system-x86_64"]),
    tool("kmod", Debian(&["kmod"]), &["kmod"]),
    tool("linux-5.10", OtherKernel { release: "bullseye", architecture: "amd64" }, &[]),
    tool("linux-6.1", Kernel("linux-image-cloud-amd64"), &[]),
    tool("linux-6.12", Kernel("linux-image-6.12-cloud-amd64"), &[]),
    tool("linux-6.12-arm64", OtherKernel { release: "trixie", architecture: "arm64" }, &[]),
    tool("qemu-arm64", Debian(&["qemu-system-arm"]), &["qemu-system-aarch64"]),
    tool("arm64", Arm64(&["busybox-static", "dash", "iproute2", "kmod", "util-linux"]), &[]),
    tool("gcc-arm64", Debian(&["gcc-12-aarch64-linux-gnu", "libc6-dev-arm64-cross"]), &[]),
    tool("glibc-x86_64", Conda("sysroot_linux-64=2.17"), &[]),
    tool("glibc-aarch64", Conda("sysroot_linux-aarch64=2.17"), &[]),
    tool("rpm", Debian(&["rpm"]), &["rpm", "rpmbuild"]).or_installed(),
    tool("lintian", Debian(&["lintian"]), &["lintian"]),
    tool("nomad", Conda("nomad=1.11.3"), &["nomad"]),
    tool("nomad-1.4", Conda("nomad=1.4.9"), &[]),
    tool("nomad-1.5", Conda("nomad=1.5.6"), &[]),
    tool("nomad-1.7", Conda("nomad=1.7.7"), &[]),
    tool("etcd", Debian(&["etcd-server"]), &["etcd"]),
    tool(
        "kubernetes",
        Conda("kubernetes-server=1.34.3"),
        &["kube-apiserver", "kube-proxy", "kubelet"],
    ),
    tool("kubectl", Conda("kubernetes-client=1.34.3"), &["kubectl"]),
    tool("helm", Conda("kubernetes-helm=3.15.1"), &["helm"]),
    tool("busybox", Debian(&["busybox-static"]), &[]),
    tool("tls-clients", Debian(&["curl", "openssl"]), &["curl", "openssl"]).or_installed(),
    tool("ssh", Debian(&["openssh-server", "openssh-client", "sudo"]), &["sshd", "ssh-keygen"]),
    tool("cron", Debian(&["cron"]), &["cron"]),
    tool("faketime", Debian(&["libfaketime"]), &[]),
    tool("chromium", Debian(&["chromium", "fonts-dejavu-core"]), &["chromium"]),
    tool("shells", Debian(&["bash-completion", "zsh", "fish"]), &["zsh", "fish"]),
    tool("debootstrap", Debian(&["debootstrap", "e2fsprogs"]), &["debootstrap", "mke2fs"]),
    tool("schemas", Npm(SCHEMAS), &["tsc", "yaml"]),
];

/// The types that dashboards and Kubernetes files are checked against, and the checker.
const SCHEMAS: &[&str] = &[
    "@grafana/schema@13.2.3",
    "@kubernetes-models/prometheus-operator@6.0.0",
    "kubernetes-models@5.1.0",
    "typescript@5.9.3",
    "yaml@2.9.1",
];
