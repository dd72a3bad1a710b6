//! Tar files of a Debian system. Each is made on first use, not by `cargo xtask tools`, because
//! that needs root.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::TIME_LIMIT;
use crate::{Run, eventually_within, paths, tools};

const SUITE: &str = "bookworm";
const PACKAGES: &str = "systemd,systemd-sysv,dbus,libpam-systemd,polkitd,iproute2,kmod";

/// A minimal Debian, with systemd.
pub fn debian_archive() -> PathBuf {
    bootstrap(SUITE, PACKAGES)
}

/// Debian 11, with glibc 2.31 and systemd 247, and with RPM.
pub(super) fn debian_11_archive() -> PathBuf {
    bootstrap("bullseye", "systemd,systemd-sysv,dbus,iproute2,kmod,rpm")
}

fn bootstrap(suite: &str, packages: &str) -> PathBuf {
    cached(&format!("{suite}-{packages}"), |root| {
        let scripts = [paths::debian(), "/".into()].map(|base| base.join("usr/share/debootstrap"));
        // It runs in a mount namespace, so that nothing stays mounted if it is interrupted.
        let mut bootstrap = tools::command("unshare");
        bootstrap
            .args(["--mount", "debootstrap", "--variant=minbase"])
            .args([&format!("--include={packages}"), suite])
            .arg(root)
            .envs(scripts.iter().find(|f| f.is_dir()).map(|f| ("DEBOOTSTRAP_DIR", f)));
        finish("debootstrap", &mut bootstrap);
    })
}

/// Returns [`debian_archive`] with more packages. Adding them takes a quarter of the time of a
/// second debootstrap.
pub(super) fn debian_archive_with(packages: &[&str]) -> PathBuf {
    let base = debian_archive();
    cached(&format!("{SUITE}-{PACKAGES}+{}", packages.join(",")), |root| {
        tools::command("tar").arg("-xf").arg(base).arg("-C").arg(root).succeed();
        let install = [&["install", "--yes", "--no-install-recommends"], packages].concat();
        let online_apt = || chroot(root, &[], "apt-get");
        finish("apt-get update", online_apt().arg("update"));
        finish("the download", online_apt().args(&install).arg("--download-only"));
        finish("the installation", in_root(root, "apt-get").args(&install));
    })
}

/// Returns a command that runs in an unpacked archive. It has no network, because a package's
/// scripts may start its service.
pub fn in_root(root: &Path, program: &str) -> Command {
    chroot(root, &["--net"], program)
}

fn chroot(root: &Path, namespaces: &[&str], program: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--mount", "--uts", "--pid", "--kill-child"]).args(namespaces);
    command.arg("--root").arg(root).arg(program);
    // This machine's folders mean nothing there.
    command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env_remove("TMPDIR");
    command.env_remove("LD_LIBRARY_PATH").env("DEBIAN_FRONTEND", "noninteractive");
    command
}

/// The archive of that name in the tools folder. If it is missing, `fill` makes its content.
fn cached(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    tools::assert_declared("debootstrap");
    let archive = paths::tools().join(format!("{name}.tar"));
    let lock = File::create(archive.with_extension("lock")).expect("a tools folder");
    lock.lock().expect("a lock");
    if archive.exists() {
        return archive;
    }
    let root = tempfile::tempdir().expect("a temporary folder");
    fill(root.path());
    let partial = archive.with_extension("partial");
    tools::command("tar")
        .args(["--exclude=./var/cache/apt", "--exclude=./var/lib/apt", "-cf"])
        .arg(&partial)
        .arg(".")
        .current_dir(&root)
        .succeed();
    fs::rename(partial, &archive).expect("a tools folder");
    archive
}

fn finish(what: &str, command: &mut Command) {
    let mut process = command.start();
    eventually_within(TIME_LIMIT, what, || !process.is_running());
    assert_eq!(process.wait().code, Some(0), "{what}");
}
