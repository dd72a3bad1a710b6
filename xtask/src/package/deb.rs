//! Makes the .deb.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::binaries::newest_glibc;
use super::packaged_version;
use super::tree::{Tree, copy_from_checkout, undo_umask};
use crate::shell::read;

const CHANGELOG: &str = "usr/share/doc/netdrift/changelog.Debian";

/// The files that only the .deb has, and their paths from its root.
const CONTENTS: &[(&str, &str)] = &[
    ("deploy/debian/changelog", CHANGELOG),
    ("deploy/debian/copyright", "usr/share/doc/netdrift/copyright"),
    ("deploy/debian/conffiles", "DEBIAN/conffiles"),
    ("deploy/debian/control", "DEBIAN/control"),
    ("deploy/debian/postinst", "DEBIAN/postinst"),
    ("deploy/debian/postrm", "DEBIAN/postrm"),
    ("deploy/debian/prerm", "DEBIAN/prerm"),
];

/// Builds the .deb in `output`, and returns the file's name.
pub fn build(tree: &Tree, revision: u32, output: &Path) -> Result<String> {
    let root = output.join("deb");
    tree.install(&root)?;
    // Debian's zsh looks in `site-functions` only under /usr/local.
    let zsh = root.join("usr/share/zsh");
    fs::rename(zsh.join("site-functions"), zsh.join("vendor-completions"))?;
    copy_from_checkout(CONTENTS, &root)?;

    let shell = |script: &str| read(Command::new("sh").args(["-ec", script]).current_dir(&root));
    let architecture = tree.architecture.debian_name();
    let version = format!("{}-{revision}", packaged_version());
    for template in ["DEBIAN/control", CHANGELOG].map(|file| root.join(file)) {
        let text = fs::read_to_string(&template)?
            .replace("@VERSION@", &version)
            .replace("@ARCHITECTURE@", architecture)
            .replace("@SIZE@", shell("du -sk . | cut -f1")?.trim())
            .replace("@DATE@", shell("date -uR")?.trim())
            .replace("@GLIBC@", &format!("2.{}", newest_glibc(&tree.binary())?));
        fs::write(template, text)?;
    }
    shell(&format!("gzip -9n {CHANGELOG}"))?;
    shell("find usr -type f -exec md5sum {} + | sort -k2 > DEBIAN/md5sums")?;
    undo_umask(&root)?;

    let file = format!("netdrift_{version}_{architecture}.deb");
    let mut pack = Command::new("dpkg-deb");
    read(pack.args(["--root-owner-group", "-Zxz", "--build"]).args([&root, &output.join(&file)]))?;
    fs::remove_dir_all(root)?;
    Ok(file)
}
