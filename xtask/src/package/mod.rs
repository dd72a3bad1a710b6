//! Builds the tarball and the .deb, both from one tree laid out like `/usr`.

mod notices;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use netdrift_tests::paths;

use crate::shell::{cargo, read, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DOCS: &str = "share/doc/netdrift";

/// Files and folders of the checkout, and their places in the tree.
const CONTENTS: &[(&str, &str)] = &[
    ("README.md", "share/doc/netdrift/README.md"),
    ("LICENSE-APACHE", "share/doc/netdrift/LICENSE-APACHE"),
    ("LICENSE-MIT", "share/doc/netdrift/LICENSE-MIT"),
    ("docs", DOCS),
    ("dashboards/alerts.yml", "share/netdrift/alerts.yml"),
    ("dashboards/fleet.json", "share/netdrift/dashboards/fleet.json"),
    ("dashboards/node.json", "share/netdrift/dashboards/node.json"),
    ("deploy/config.toml", "share/netdrift/config.toml"),
    ("deploy/alertmanager.yml", "share/netdrift/alertmanager.yml"),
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

/// What only the .deb has, from its root.
const DEBIAN_CONTENTS: &[(&str, &str)] = &[
    ("deploy/config.toml", "etc/netdrift/config.toml"),
    ("deploy/systemd/netdrift.default", "etc/default/netdrift"),
    ("deploy/debian/copyright", "usr/share/doc/netdrift/copyright"),
    ("deploy/debian/conffiles", "DEBIAN/conffiles"),
    ("deploy/debian/postinst", "DEBIAN/postinst"),
    ("deploy/debian/postrm", "DEBIAN/postrm"),
    ("deploy/debian/prerm", "DEBIAN/prerm"),
];

/// What `netdrift generate completions` writes, and where each shell looks.
const COMPLETIONS: [(&str, &str); 3] = [
    ("netdrift.bash", "share/bash-completion/completions/netdrift"),
    ("netdrift.fish", "share/fish/vendor_completions.d/netdrift.fish"),
    ("_netdrift", "share/zsh/site-functions/_netdrift"),
];

pub fn release_binary() -> Result<PathBuf> {
    run(cargo().args(["build", "--locked", "--release", "--package", "netdrift"]))?;
    Ok(paths::target().join("release/netdrift"))
}

pub fn build() -> Result<()> {
    let binary = release_binary()?;
    let output = paths::target().join("package");
    if output.exists() {
        fs::remove_dir_all(&output)?;
    }
    let tree = output.join("tree");
    lay_out(&binary, &tree)?;
    println!("{}", tarball(&tree, &output)?.display());
    println!("{}", deb(&tree, &output)?.display());
    Ok(())
}

fn lay_out(binary: &Path, tree: &Path) -> Result<()> {
    let netdrift = tree.join("bin/netdrift");
    copy(binary, &netdrift)?;
    copy_from_checkout(CONTENTS, tree)?;
    fs::write(tree.join(DOCS).join("THIRD-PARTY"), notices::collect()?)?;

    let generate = |what: &str, folder: &Path| {
        fs::create_dir_all(folder)?;
        run(Command::new(&netdrift).args(["generate", what]).arg(folder))
    };
    let manual = tree.join("share/man/man1");
    generate("man", &manual)?;
    run(Command::new("gzip").arg("-9nr").arg(manual))?;
    let completions = tree.join("completions");
    generate("completions", &completions)?;
    for (name, place) in COMPLETIONS {
        copy(&completions.join(name), &tree.join(place))?;
    }
    fs::remove_dir_all(completions)?;
    undo_umask(tree)
}

fn tarball(tree: &Path, output: &Path) -> Result<PathBuf> {
    let name = format!("netdrift-{VERSION}-linux-{}", std::env::consts::ARCH);
    let archive = output.join(format!("{name}.tar.gz"));
    run(Command::new("tar")
        .args(["--sort=name", "--owner=root:0", "--group=root:0"])
        .arg(format!("--transform=s,^\\.,{name},"))
        .arg("-czf")
        .arg(&archive)
        .arg(".")
        .current_dir(tree))?;
    Ok(archive)
}

fn deb(tree: &Path, output: &Path) -> Result<PathBuf> {
    let root = output.join("deb");
    copy(tree, &root.join("usr"))?;
    // Debian's zsh keeps that name for /usr/local.
    let zsh = root.join("usr/share/zsh");
    fs::rename(zsh.join("site-functions"), zsh.join("vendor-completions"))?;
    copy_from_checkout(DEBIAN_CONTENTS, &root)?;

    let shell = |script| read(Command::new("sh").args(["-ec", script]).current_dir(&root));
    let architecture = shell("dpkg --print-architecture")?;
    let architecture = architecture.trim();
    // To dpkg a hyphen starts the revision, and a tilde sorts a pre-release first.
    let version = format!("{}-1", VERSION.replace('-', "~"));
    let control = fs::read_to_string(paths::workspace().join("deploy/debian/control"))?
        .replace("@VERSION@", &version)
        .replace("@ARCHITECTURE@", architecture)
        .replace("@SIZE@", shell("du -sk . | cut -f1")?.trim())
        .replace("@GLIBC@", &newest_glibc(&tree.join("bin/netdrift"))?);
    fs::write(root.join("DEBIAN/control"), control)?;
    shell("find usr -type f -exec md5sum {} + | sort -k2 > DEBIAN/md5sums")?;
    undo_umask(&root)?;

    let package = output.join(format!("netdrift_{version}_{architecture}.deb"));
    read(
        Command::new("dpkg-deb")
            .args(["--root-owner-group", "-Zxz", "--build"])
            .args([&root, &package]),
    )?;
    fs::remove_dir_all(root)?;
    Ok(package)
}

/// The latest glibc whose symbols the binary asks for.
fn newest_glibc(binary: &Path) -> Result<String> {
    let needs = read(Command::new("readelf").arg("--version-info").arg(binary))?;
    let minor = |word: &str| word.strip_prefix("GLIBC_2.")?.parse::<u32>().ok();
    let newest = needs.split_whitespace().filter_map(minor).max();
    Ok(format!("2.{}", newest.context("the binary needs no glibc")?))
}

fn copy_from_checkout(contents: &[(&str, &str)], root: &Path) -> Result<()> {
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

fn undo_umask(path: &Path) -> Result<()> {
    let executable = path.metadata()?.permissions().mode() & 0o100 != 0;
    let mode = if executable { 0o755 } else { 0o644 };
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    if path.is_dir() {
        path.read_dir()?.try_for_each(|entry| undo_umask(&entry?.path()))?;
    }
    Ok(())
}
