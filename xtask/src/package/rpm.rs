//! Makes the .rpm.

use std::fs;
use std::path::Path;

use anyhow::Result;
use netdrift_tests::{paths, tools};

use super::binaries::newest_glibc;
use super::packaged_version;
use super::tree::Tree;
use crate::shell::read;

/// Builds the .rpm in `output`, and returns the file's name.
pub fn build(tree: &Tree, revision: u32, output: &Path) -> Result<String> {
    let work = output.join("rpm");
    tree.install(&work.join("root"))?;
    let (architecture, version) = (tree.architecture.name(), packaged_version());
    let file = format!("netdrift-{version}-{revision}.{architecture}.rpm");
    let mut rpmbuild = tools::rpm("rpmbuild");
    rpmbuild.args(["-bb", "--quiet", "--target", architecture]);
    for (name, value) in [
        ("netdrift_version", version),
        ("netdrift_revision", revision.to_string()),
        ("netdrift_glibc", format!("2.{}", newest_glibc(&tree.binary())?)),
        ("netdrift_root", work.join("root").display().to_string()),
        ("_topdir", work.display().to_string()),
        ("_dbpath", work.join("database").display().to_string()),
        ("_rpmdir", output.display().to_string()),
        ("_rpmfilename", file.clone()),
    ] {
        rpmbuild.args(["--define", &format!("{name} {value}")]);
    }
    read(rpmbuild.arg(paths::workspace().join("deploy/rpm/netdrift.spec")))?;
    fs::remove_dir_all(work)?;
    Ok(file)
}
