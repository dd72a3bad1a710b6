//! Lays out what every package holds, like `/usr`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use netdrift_tests::paths;

use super::architecture::Architecture;
use super::{config_manual, notices};
use crate::shell::run;

const DOCS: &str = "share/doc/netdrift";

/// Files and folders of the checkout, and their places in the tree.
const CONTENTS: &[(&str, &str)] = &[
    ("README.md", "share/doc/netdrift/README.md"),
    ("CHANGELOG.md", "share/doc/netdrift/CHANGELOG.md"),
    ("LICENSE-APACHE", "share/doc/netdrift/LICENSE-APACHE"),
    ("LICENSE-MIT", "share/doc/netdrift/LICENSE-MIT"),
    ("docs", DOCS),
    ("dashboards/alerts.yml", "share/netdrift/alerts.yml"),
    ("dashboards/fleet.json", "share/netdrift/dashboards/fleet.json"),
    ("dashboards/node.json", "share/netdrift/dashboards/node.json"),
    ("deploy/config.toml", "share/netdrift/config.toml"),
    ("deploy/alertmanager.yml", "share/netdrift/alertmanager.yml"),
    ("deploy/alertmanager.tmpl", "share/netdrift/alertmanager.tmpl"),
    ("deploy/web.yml", "share/netdrift/web.yml"),
    ("deploy/kubernetes", "share/netdrift/kubernetes"),
    ("deploy/nomad", "share/netdrift/nomad"),
    ("deploy/systemd/drop-ins", "share/netdrift/drop-ins"),
    ("deploy/systemd/netdrift.service", "lib/systemd/system/netdrift.service"),
    ("deploy/systemd/netdrift-wait.service", "lib/systemd/system/netdrift-wait.service"),
    (
        "deploy/systemd/netdrift-wait-nomad.service",
        "lib/systemd/system/netdrift-wait-nomad.service",
    ),
    ("deploy/systemd/netdrift.sysusers", "lib/sysusers.d/netdrift.conf"),
];

/// The files that the .deb and the .rpm add to the tree, and their paths from the root.
const CONFIGURATION: &[(&str, &str)] = &[
    ("deploy/config.toml", "etc/netdrift/config.toml"),
    ("deploy/systemd/netdrift.default", "etc/default/netdrift"),
];

/// What `netdrift generate completions` writes, and where each shell looks.
const COMPLETIONS: [(&str, &str); 3] = [
    ("netdrift.bash", "share/bash-completion/completions/netdrift"),
    ("netdrift.fish", "share/fish/vendor_completions.d/netdrift.fish"),
    ("_netdrift", "share/zsh/site-functions/_netdrift"),
];

pub struct Tree {
    pub folder: PathBuf,
    pub architecture: Architecture,
}

impl Tree {
    /// Fills the tree. `generator` is a netdrift that writes the manual and the completions, since
    /// `binary` may not run on this machine.
    pub fn lay_out(&self, binary: &Path, generator: &Path) -> Result<()> {
        let tree = &self.folder;
        copy(binary, &self.binary())?;
        copy_from_checkout(CONTENTS, tree)?;
        fs::write(tree.join(DOCS).join("THIRD-PARTY"), notices::collect(self.architecture)?)?;

        let generate = |what: &str, folder: &Path| {
            fs::create_dir_all(folder)?;
            run(Command::new(generator).args(["generate", what]).arg(folder))
        };
        let manual = tree.join("share/man");
        generate("man", &manual.join("man1"))?;
        config_manual::write(&manual.join("man5"))?;
        run(Command::new("gzip").arg("-9nr").arg(manual))?;
        let completions = tree.join("completions");
        generate("completions", &completions)?;
        for (name, place) in COMPLETIONS {
            copy(&completions.join(name), &tree.join(place))?;
        }
        fs::remove_dir_all(completions)?;
        undo_umask(tree)
    }

    pub fn binary(&self) -> PathBuf {
        self.folder.join("bin/netdrift")
    }

    /// Copies the tree to `root/usr`, and the configuration to `root/etc`.
    pub fn install(&self, root: &Path) -> Result<()> {
        copy(&self.folder, &root.join("usr"))?;
        copy_from_checkout(CONFIGURATION, root)?;
        undo_umask(root)
    }
}

pub fn copy_from_checkout(contents: &[(&str, &str)], root: &Path) -> Result<()> {
    contents
        .iter()
        .try_for_each(|(source, place)| copy(&paths::workspace().join(source), &root.join(place)))
}

fn copy(source: &Path, place: &Path) -> Result<()> {
    if source.is_dir() {
        return source.read_dir()?.try_for_each(|entry| {
            let entry = entry?;
            copy(&entry.path(), &place.join(entry.file_name()))
        });
    }
    fs::create_dir_all(place.parent().context("a place in the tree")?)?;
    fs::copy(source, place).with_context(|| format!("cannot copy {}", source.display()))?;
    Ok(())
}

pub fn undo_umask(path: &Path) -> Result<()> {
    let executable = path.metadata()?.permissions().mode() & 0o100 != 0;
    let mode = if executable { 0o755 } else { 0o644 };
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    if path.is_dir() {
        path.read_dir()?.try_for_each(|entry| undo_umask(&entry?.path()))?;
    }
    Ok(())
}
