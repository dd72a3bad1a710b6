//! A whole Debian system under systemd, in a VM with no uplink, driven over a serial port.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::archive::{debian_11_archive, debian_archive, debian_archive_with, in_root};
use super::{Kernel, LINUX_5_10, TIME_LIMIT};
use crate::{Process, Run, Switch, eventually, extend_timeout, paths, tools};

/// With `norandmaps`, the emulator need not translate each library again for each process.
const PARAMETERS: &str = "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet no_timer_check \
    mitigations=off cryptomgr.notests norandmaps";

/// No test needs these, and they take seconds of each boot.
const MASKED_UNITS: &[&str] = &[
    "getty.target",
    "dev-hugepages.mount",
    "dev-mqueue.mount",
    "e2scrub_reap.service",
    "modprobe@.service",
    "sys-fs-fuse-connections.mount",
    "sys-kernel-config.mount",
    "timers.target",
];

/// This starts each line that the shell itself prints, and an exit status follows it.
const MARK: &str = "@@shell ";

/// Runs each line from the second serial port as a script.
const SHELL: &str = r#"
exec 3<> /dev/ttyS1
stty raw -echo clocal <&3
systemctl is-system-running --wait
echo '@@shell 0' >&3
while read -r script <&3; do
    sh -ec "$(printf %b "$script")" < /dev/null > /run/shell.out 2>&1 3>&-
    status=$?
    cat /run/shell.out >&3
    printf '\n@@shell %s\n' $status >&3
done
"#;

const SHELL_UNIT: &str = "[Service]\nExecStart=sh /usr/local/lib/shell.sh\n";

pub struct System {
    _machine: Process,
    serial: BufReader<UnixStream>,
    _folder: TempDir,
}

impl System {
    /// What udev calls the network card of [`Self::boot_on`], after its PCI slot.
    pub const DEVICE: &str = "ens5";

    /// Boots Debian 12, and returns when the boot is complete. `prepare` may first add files to the
    /// root folder.
    pub fn boot(kernel: Kernel, prepare: impl FnOnce(&Path)) -> Self {
        Self::launch(kernel, &debian_archive(), prepare, Command::start)
    }

    /// Like [`Self::boot`], with Debian 11 and its own kernel.
    pub fn boot_debian_11(prepare: impl FnOnce(&Path)) -> Self {
        Self::launch(LINUX_5_10, &debian_11_archive(), prepare, Command::start)
    }

    /// Like [`Self::boot`], with a network card on `switch`, and with udev and `packages`
    /// installed.
    pub fn boot_on(
        switch: &Switch,
        kernel: Kernel,
        packages: &[&str],
        prepare: impl FnOnce(&Path),
    ) -> Self {
        let archive = debian_archive_with(&[&["udev"], packages].concat());
        let tap = format!("tap,id=lan,ifname={},script=no,downscript=no", switch.add_tap());
        let card = "virtio-net-pci,netdev=lan,addr=5,mac=02:00:00:00:00:10,romfile=";
        let prepare = |root: &Path| {
            keep_udev_to_the_card(root);
            prepare(root);
        };
        Self::launch(kernel, &archive, prepare, |qemu| {
            switch.node.enter(|| qemu.args(["-netdev", &tap, "-device", card]).start())
        })
    }

    fn launch(
        kernel: Kernel,
        archive: &Path,
        prepare: impl FnOnce(&Path),
        start: impl FnOnce(&mut Command) -> Process,
    ) -> Self {
        extend_timeout();
        let folder = tempfile::tempdir().expect("a temporary folder");
        let [root, disk, socket] = ["root", "disk", "serial"].map(|name| folder.path().join(name));
        unpack(kernel, archive, &root);
        prepare(&root);
        let mut mke2fs = tools::command("mke2fs");
        mke2fs.args(["-q", "-t", "ext4", "-d"]);
        mke2fs.args([&root, &disk]).arg("2G").succeed();
        fs::remove_dir_all(root).expect("our own folder");

        let listener = UnixListener::bind(&socket).expect("a socket");
        listener.set_nonblocking(true).expect("a socket");
        let drive = format!("file={},format=raw,if=none,id=disk,cache=unsafe", disk.display());
        let mut qemu = kernel.qemu();
        qemu.args(["-serial", &format!("unix:{}", socket.display())])
            .args(["-drive", &drive, "-device", "nvme,drive=disk,serial=disk"])
            .args(["-append", PARAMETERS]);
        let machine = start(&mut qemu);
        let (serial, _) = eventually("QEMU to connect", || listener.accept().ok());
        serial.set_read_timeout(Some(TIME_LIMIT)).expect("a socket");
        let mut system =
            Self { _machine: machine, serial: BufReader::new(serial), _folder: folder };
        system.answer();
        system
    }

    /// Makes a unit in `root` start at boot.
    pub fn add_unit(root: &Path, name: &str, text: &str) {
        let units = root.join("etc/systemd/system");
        fs::write(units.join(name), text).expect("a writable root");
        let link = units.join("multi-user.target.wants").join(name);
        symlink(format!("../{name}"), link).expect("a writable root");
    }

    /// Runs a script as root, which must succeed, and returns all that it printed, trimmed.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        let (status, output) = self.outcome(script);
        if status != 0 {
            let (_, journal) = self.outcome("journalctl --boot --lines=60 --no-pager");
            panic!("`{script}` ended with {status}:\n{output}\n--- journal\n{journal}");
        }
        output
    }

    pub fn outcome(&mut self, script: &str) -> (u8, String) {
        self.send(script);
        self.answer()
    }

    /// Returns when the next boot is complete.
    pub fn reboot(&mut self) {
        // The shell is ended with the rest, so the next answer is the new one's greeting.
        self.send("systemctl reboot; sleep infinity");
        while self.answer().0 != 0 {}
    }

    fn send(&mut self, script: &str) {
        let line = script.replace('\\', "\\\\").replace('\n', "\\n");
        writeln!(self.serial.get_mut(), "{line}").expect("the VM runs");
    }

    fn answer(&mut self) -> (u8, String) {
        let mut output = String::new();
        for line in (&mut self.serial).lines() {
            let line = line.expect("an answer from the VM");
            if let Some((_, status)) = line.split_once(MARK) {
                return (status.parse().expect("a status"), output.trim().to_owned());
            }
            output += &format!("{line}\n");
        }
        panic!("the VM ended after:\n{output}");
    }
}

/// Installs the binary under test in `root`, and makes its shipped unit start at boot.
pub fn install_netdrift(root: &Path) {
    let shipped = paths::workspace().join("deploy/systemd");
    fs::copy(paths::binary(), root.join("usr/bin/netdrift")).expect("a writable root");
    fs::copy(shipped.join("netdrift.sysusers"), root.join("usr/lib/sysusers.d/netdrift.conf"))
        .expect("a writable root");
    in_root(root, "systemd-sysusers").succeed();
    let unit = fs::read_to_string(shipped.join("netdrift.service")).expect("the unit");
    System::add_unit(root, "netdrift.service", &unit);
}

fn unpack(kernel: Kernel, archive: &Path, root: &Path) {
    fs::create_dir(root).expect("a writable folder");
    let mut tar = tools::command("tar");
    tar.arg("-xf").arg(archive).arg("-C").arg(root).succeed();
    let modules = kernel.root().join("lib/modules");
    let mut cp = tools::command("cp");
    cp.arg("-a").arg(modules).arg(root.join("lib/")).succeed();
    fs::write(root.join("usr/local/lib/shell.sh"), SHELL).expect("a writable root");
    System::add_unit(root, "shell.service", SHELL_UNIT);
    // This is the lowest default of any systemd. Only Linux 5.10 counts eBPF's maps against it.
    fs::write(root.join("etc/systemd/system.conf"), "[Manager]\nDefaultLimitMEMLOCK=64K\n")
        .expect("a writable root");
    for unit in MASKED_UNITS {
        symlink("/dev/null", root.join("etc/systemd/system").join(unit)).expect("a writable root");
    }
    // No generator has anything to do here, and emulating each would slow the boot.
    fs::remove_dir_all(root.join("lib/systemd/system-generators")).expect("a writable root");
}

/// Going through every device, and loading its driver, would add seconds to each boot.
fn keep_udev_to_the_card(root: &Path) {
    let drop_ins = root.join("etc/systemd/system/systemd-udev-trigger.service.d");
    let trigger =
        "[Service]\nExecStart=\nExecStart=udevadm trigger --action=add --subsystem-match=net\n";
    fs::create_dir(&drop_ins).expect("a writable root");
    fs::write(drop_ins.join("net.conf"), trigger).expect("a writable root");
    fs::write(root.join("etc/modules-load.d/card.conf"), "virtio_net\n").expect("a writable root");
}
