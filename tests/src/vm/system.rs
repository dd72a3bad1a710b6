//! A whole Debian system under systemd, in a VM with no network, driven over a serial port.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Kernel, TIME_LIMIT};
use crate::{Process, Run, eventually, eventually_within, paths, tools};

const SUITE: &str = "bookworm";
const PACKAGES: &str = "systemd,systemd-sysv,dbus,libpam-systemd,polkitd,iproute2,kmod";
/// Starts each line that the shell itself prints. An exit status follows.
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
    /// `prepare` may add files to the root folder first. Returns when the boot is complete.
    pub fn boot(kernel: Kernel, prepare: impl FnOnce(&Path)) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let [root, disk, socket] = ["root", "disk", "serial"].map(|name| folder.path().join(name));
        unpack(kernel, &root);
        prepare(&root);
        let mut mke2fs = tools::command("mke2fs");
        mke2fs.args(["-q", "-t", "ext4", "-d"]);
        mke2fs.args([&root, &disk]).arg("1G").succeed();
        fs::remove_dir_all(root).expect("our own folder");

        let listener = UnixListener::bind(&socket).expect("a socket");
        listener.set_nonblocking(true).expect("a socket");
        let drive = format!("file={},format=raw,if=none,id=disk,cache=unsafe", disk.display());
        let machine = kernel
            .qemu()
            .args(["-serial", &format!("unix:{}", socket.display())])
            .args(["-drive", &drive, "-device", "nvme,drive=disk,serial=disk"])
            .arg("-append")
            // Without udev, a serial login would wait for its device until it timed out.
            .arg(
                "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet no_timer_check mitigations=off \
                 cryptomgr.notests systemd.getty_auto=no systemd.mask=getty.target",
            )
            .start();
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

fn unpack(kernel: Kernel, root: &Path) {
    fs::create_dir(root).expect("a writable folder");
    let mut tar = tools::command("tar");
    tar.arg("-xf").arg(debian_archive()).arg("-C").arg(root).succeed();
    let modules = kernel.root().join("lib/modules");
    let mut cp = tools::command("cp");
    cp.arg("-a").arg(modules).arg(root.join("usr/lib")).succeed();
    fs::write(root.join("usr/local/lib/shell.sh"), SHELL).expect("a writable root");
    System::add_unit(root, "shell.service", SHELL_UNIT);
}

/// A tar file of a minimal Debian. Made on first use, not by `cargo xtask tools`, because debootstrap needs root.
pub fn debian_archive() -> PathBuf {
    tools::assert_declared("debootstrap");
    let archive = paths::tools().join(format!("{SUITE}-{PACKAGES}.tar"));
    let lock = File::create(paths::tools().join("debootstrap.lock")).expect("a tools folder");
    lock.lock().expect("a lock");
    if archive.exists() {
        return archive;
    }
    let root = tempfile::tempdir().expect("a temporary folder");
    let partial = archive.with_extension("partial");
    let scripts = [paths::debian(), "/".into()].map(|base| base.join("usr/share/debootstrap"));
    // In a mount namespace, so that nothing stays mounted if it is interrupted.
    let mut bootstrap = tools::command("unshare")
        .args(["--mount", "debootstrap", "--variant=minbase"])
        .args([&format!("--include={PACKAGES}"), SUITE])
        .arg(root.path())
        .envs(scripts.iter().find(|f| f.is_dir()).map(|f| ("DEBOOTSTRAP_DIR", f)))
        .start();
    eventually_within(TIME_LIMIT, "debootstrap", || !bootstrap.is_running());
    assert_eq!(bootstrap.wait().code, Some(0));
    tools::command("tar")
        .args(["--exclude=./var/cache/apt", "--exclude=./var/lib/apt", "-cf"])
        .arg(&partial)
        .arg(".")
        .current_dir(&root)
        .succeed();
    fs::rename(partial, &archive).expect("a tools folder");
    archive
}
