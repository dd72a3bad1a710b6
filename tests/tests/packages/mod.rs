//! The ways to install netdrift, from packages that `cargo xtask test` has built beforehand.
//!
//! In the landing tier the native packages hold the debug binary, which spares a long link. The
//! release tier runs the same tests on the optimised one.

mod image;
mod manual;
mod release;
mod systemd;

use std::path::{Path, PathBuf};
use std::process::Command;

use netdrift_tests::paths::TestPackages::{self, Native};
use netdrift_tests::{Daemon, Node, Run, developer, paths, tools};

/// The file among `packages` whose name ends in `suffix`.
pub fn package(packages: TestPackages, suffix: &str) -> PathBuf {
    let mut files = packages.folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.find(|path| path.to_string_lossy().ends_with(suffix)).expect(suffix)
}

/// Returns a command with only cargo's folder and the system's on its path, so that it finds no
/// eBPF toolchain.
fn as_developer(program: impl AsRef<Path>) -> Command {
    let mut command = developer::command(program.as_ref());
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    command.env("PATH", format!("{}:/usr/bin:/bin", toolchain.display()));
    command.env_remove("RUSTC_BOOTSTRAP");
    command
}

fn does_the_main_job(binary: &Path) {
    let node = Node::with_uplinks();
    node.command("mount").arg("--bind").arg(binary).arg(Node::NETDRIFT).succeed();
    // The binary must need nothing from where it was built.
    let sources = ["observer", "observer-ebpf"].map(|folder| paths::workspace().join(folder));
    let builds = ["debug", "release"].map(|profile| paths::target().join(profile));
    for folder in sources.into_iter().chain(builds).filter(|folder| folder.exists()) {
        node.hide(&folder.to_string_lossy());
    }
    let daemon = Daemon::on(&node).events("ebpf").start();
    let before = daemon.fingerprint();
    node.ip("link add docker0 type bridge");
    let finding = daemon.wait_for_finding("link_added", "docker0");
    assert_eq!(finding["actor"]["comm"], "ip");
    assert_ne!(daemon.fingerprint(), before);
    node.ip("link del docker0");
    daemon.wait_for_fingerprint(&before);
}

#[test]
fn the_tarball_has_everything_and_its_binary_does_the_main_job() {
    let prefix = tempfile::tempdir().unwrap();
    let mut tar = tools::command("tar");
    tar.args(["--strip-components=1", "-xf"]).arg(package(Native, ".tar.gz"));
    tar.current_dir(&prefix).succeed();
    for (file, content) in [
        ("lib/systemd/system/netdrift.service", "Type=notify"),
        ("lib/sysusers.d/netdrift.conf", "u netdrift"),
        ("share/bash-completion/completions/netdrift", "netdrift complete"),
        ("share/fish/vendor_completions.d/netdrift.fish", "netdrift complete"),
        ("share/zsh/site-functions/_netdrift", "#compdef netdrift"),
        ("share/doc/netdrift/alerts.md", "### NetdriftDrift"),
        ("share/doc/netdrift/THIRD-PARTY", "rustls v"),
        ("share/man/man1/netdrift.1.gz", ".TH"),
        ("share/man/man1/netdrift-wait.1.gz", "timeout"),
        ("share/man/man5/netdrift-config.5.gz", "debounce"),
        ("share/netdrift/alertmanager.yml", "group_by"),
        ("share/netdrift/alerts.yml", "alert: NetdriftDrift"),
        ("share/netdrift/config.toml", "[[network]]"),
        ("share/netdrift/dashboards/fleet.json", "netdrift-fleet"),
        ("share/netdrift/dashboards/node.json", "netdrift-node"),
        ("share/netdrift/kubernetes/chart/files/alerts.yml", "alert: NetdriftDrift"),
    ] {
        let text = tools::command("zcat").arg("-f").arg(prefix.path().join(file)).succeed();
        assert!(text.stdout.contains(content), "{file}");
    }
    does_the_main_job(&prefix.path().join("bin/netdrift"));
}

#[test]
fn cargo_install_from_git_gives_a_binary_that_does_the_main_job() {
    // Make a repository of the files as they are now, committed or not.
    let folder = paths::target().join("install");
    let (repository, root) = (folder.join("source.git"), folder.join("root"));
    as_developer("rm").arg("-rf").arg(&folder).succeed();
    as_developer("git").args(["init", "--bare"]).arg(&repository).succeed();
    for arguments in ["add --all", "commit --quiet --no-verify --no-gpg-sign --message=Test"] {
        as_developer("git")
            .args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"])
            .args(arguments.split(' '))
            .env("GIT_DIR", &repository)
            .env("GIT_WORK_TREE", paths::workspace())
            .current_dir(paths::workspace())
            .succeed();
    }

    // Cargo reuses the build of the native package. So this shows that it finds and installs the
    // crate, and not that the repository's files build.
    as_developer(env!("CARGO"))
        .args(["install", "--locked", "netdrift", "--git"])
        .arg(format!("file://{}", repository.display()))
        .arg("--root")
        .arg(&root)
        .arg("--target-dir")
        .arg(paths::target())
        .current_dir("/")
        .succeed();
    does_the_main_job(&root.join("bin/netdrift"));
}
