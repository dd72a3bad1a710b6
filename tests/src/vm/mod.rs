//! Runs tests of the current test binary on Debian's kernels, under QEMU with no network.

mod archive;
mod initramfs;
mod system;

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::{Run, eventually_within, paths, tools};
pub use archive::{debian_archive, in_root};
pub(crate) use initramfs::libraries;
pub use system::{System, install_netdrift};

/// Inside a VM, this variable holds the kernel's version.
const KERNEL_VARIABLE: &str = "NETDRIFT_VM";
const TIME_LIMIT: Duration = Duration::from_secs(600);

pub fn inside() -> bool {
    env::var_os(KERNEL_VARIABLE).is_some()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kernel(&'static str);

/// The oldest supported kernel, and the last on which eBPF's maps count as locked memory.
pub const LINUX_5_10: Kernel = Kernel("5.10");
/// The kernel for arm64 is a recent one, because before 6.4 arm64 has no fentry on the kernel's own
/// functions.
pub const LINUX_6_12_ARM64: Kernel = Kernel("6.12-arm64");
pub const LINUX_6_1: Kernel = Kernel("6.1");
pub const LINUX_6_12: Kernel = Kernel("6.12");

impl Kernel {
    fn is_arm64(self) -> bool {
        self == LINUX_6_12_ARM64
    }

    /// The unpacked package, with `boot/` and `lib/modules/`.
    pub fn root(self) -> PathBuf {
        paths::tools().join(format!("linux-{}", self.0))
    }

    /// What `uname -r` says under this kernel.
    pub fn release(self) -> String {
        let folders = self.root().join("lib/modules").read_dir();
        let folder = folders.into_iter().flatten().flatten().next();
        let folder = folder.expect("the kernel is missing: run `cargo xtask tools`");
        folder.file_name().to_string_lossy().into_owned()
    }

    /// QEMU with this kernel, no network, and the serial console on standard output.
    pub fn qemu(self) -> Command {
        let (program, machine): (&str, &[&str]) = match self.is_arm64() {
            true => ("qemu-system-aarch64", &["-machine", "virt", "-cpu", "cortex-a57"]),
            // QEMU 7.2's cmpxchg16b can corrupt the flags register, and so crash the kernel.
            false => ("qemu-system-x86_64", &["-cpu", "qemu64,-cx16"]),
        };
        let mut qemu = tools::command(tools::find(program));
        qemu.args(["-accel", "tcg", "-nic", "none", "-m", "1024"])
            .args(["-nodefaults", "-display", "none", "-serial", "stdio"])
            .args(machine)
            .arg("-kernel")
            .arg(self.root().join(format!("boot/vmlinuz-{}", self.release())))
            .stdin(Stdio::null());
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            qemu.arg("-L").arg(paths::debian().join(firmware));
        }
        // The software processor is a module in Debian's build.
        let modules = paths::debian().join("usr/lib/x86_64-linux-gnu/qemu");
        qemu.env("QEMU_MODULE_DIR", modules);
        qemu
    }

    /// Boots once and runs the named tests, ignored ones too, one by one in the order given.
    /// They may lock 64 KiB of memory, as under an older systemd.
    #[track_caller]
    pub fn run(self, tests: &[&str]) {
        self.run_with("", tests);
    }

    /// Like [`Self::run`], with more kernel parameters.
    #[track_caller]
    pub fn run_with(self, parameters: &str, tests: &[&str]) {
        let init = format!(
            "#!/bin/busybox sh
            export PATH=/usr/bin:/bin {KERNEL_VARIABLE}={} {}=/usr/bin/netdrift
            /bin/busybox --install -s /bin
            mkdir -p /proc /sys /dev /run /etc /sbin
            mkdir -m 1777 /tmp
            mount -t proc proc /proc
            mount -t sysfs sysfs /sys
            mount -t devtmpfs devtmpfs /dev
            ln -sf /usr/bin/dash /bin/sh
            ln -s /usr/bin/kmod /sbin/modprobe
            ln -s kmod /usr/bin/modprobe
            for kind in nft legacy; do for name in iptables ip6tables; do for job in '' -save -restore; do
                ln -s xtables-$kind-multi /usr/bin/$name-$kind$job
            done; done; done
            printf 'icmp 1\\ntcp 6\\nudp 17\\nipv6-icmp 58\\n' > /etc/protocols
            tr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id
            ulimit -l 64
            for test in {}; do
                tests --include-ignored --color never --exact $test
            done
            reboot -f\n",
            self.0,
            paths::BINARY_VARIABLE,
            tests.join(" "),
        );
        let archive = initramfs::build(self, &init);
        let console = if self.is_arm64() { "ttyAMA0" } else { "ttyS0" };
        // A starved emulator can fail the kernel's check of the timer interrupt.
        let parameters = format!(
            "console={console} quiet panic=-1 no_timer_check mitigations=off \
             cryptomgr.notests {parameters}"
        );
        let mut qemu = self.qemu();
        qemu.args(["-no-reboot", "-append", &parameters, "-initrd"]);
        let mut machine = qemu.arg(archive.path()).start();
        // Each test has the whole time limit, so that a longer list needs no longer limit.
        for (earlier, test) in tests.iter().enumerate() {
            eventually_within(TIME_LIMIT, test, || {
                !machine.is_running() || machine.stdout().matches("test result:").count() > earlier
            });
        }
        // The console arrives a byte at a time, so its last line is whole only once the VM has ended.
        eventually_within(TIME_LIMIT, "the end of the VM", || !machine.is_running());
        let console = machine.stdout();
        println!("{console}");
        // The count also catches a misspelt name, which would run nothing.
        let passed = console.matches("test result: ok. 1 passed").count();
        assert_eq!(passed, tests.len(), "the number of tests that passed on Linux {}", self.0);
    }
}
