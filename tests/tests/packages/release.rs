//! What `cargo xtask package --all` leaves to be published.

use std::fs;

use netdrift_tests::paths::TestPackages::{All, Native};
use netdrift_tests::{Run, paths, tools};

use super::package;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn there_are_three_packages_for_each_architecture_with_checksums() {
    let mut check = tools::command("sha256sum");
    let checked = check.args(["--check", "SHA256SUMS"]).current_dir(All.folder()).succeed();
    let expected = [("x86_64", "amd64"), ("aarch64", "arm64")].map(|(name, debian)| {
        format!(
            "netdrift-{VERSION}-linux-{name}.tar.gz: OK\n\
             netdrift_{VERSION}-1_{debian}.deb: OK\n\
             netdrift-{VERSION}-1.{name}.rpm: OK\n"
        )
    });
    assert_eq!(checked.stdout, expected.concat());
}

#[test]
fn each_architectures_packages_hold_one_binary_that_an_old_glibc_runs() {
    for (name, debian, machine) in [("x86_64", "amd64", "X86-64"), ("aarch64", "arm64", "AArch64")]
    {
        let folder = tempfile::tempdir().unwrap();
        let run =
            |command: &mut std::process::Command| command.current_dir(&folder).succeed().stdout;
        let [tarball, deb, rpm] =
            [format!("{name}.tar.gz"), format!("{debian}.deb"), format!("{name}.rpm")]
                .map(|suffix| package(All, &suffix));
        run(tools::command("tar").args(["--strip-components=1", "-xf"]).arg(tarball));
        run(tools::command("dpkg-deb").arg("-x").arg(deb).arg("."));
        let binary = |path| fs::read(folder.path().join(path)).unwrap();
        assert!(binary("bin/netdrift") == binary("usr/bin/netdrift"));

        let sum = run(tools::command("sha256sum").arg("bin/netdrift"));
        let format = "%{ARCH}\n[%{FILENAMES} %{FILEFLAGS:fflags} %{FILEDIGESTS}\n]";
        let mut query = tools::rpm("rpm");
        query.arg("--dbpath").arg(folder.path()).args(["-qp", "--queryformat", format]);
        let listed = run(query.arg(rpm));
        assert!(listed.starts_with(name), "{listed}");
        assert!(listed.contains(&format!("/usr/bin/netdrift  {}", &sum[..64])), "{listed}");
        // A new default never replaces an edited file.
        assert!(listed.contains("/etc/netdrift/config.toml cn "), "{listed}");

        let elf = run(tools::command("readelf").args(["-hV", "bin/netdrift"]));
        assert!(elf.contains(machine), "{elf}");
        let minor = |word: &str| word.strip_prefix("GLIBC_2.")?.parse::<u32>().ok();
        assert!(elf.split_whitespace().filter_map(minor).max().unwrap() <= 28, "{elf}");
    }
}

#[test]
fn where_signatures_are_required_the_rpm_installs_as_the_manual_says() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(package(All, "x86_64.rpm"), folder.path().join("netdrift-1.rpm")).unwrap();
    let sh = |script: &str| {
        // A database of our own stands in for that of a node which requires signatures.
        let rpm = r#"rpm() { command rpm --dbpath "$PWD/db" -D '_pkgverify_level all' "$@"; }
            rpmkeys() { command rpmkeys --dbpath "$PWD/db" "$@"; }"#;
        let mut sh = tools::rpm("sh");
        sh.args(["-ec", &format!("{rpm}\n{script}")]).current_dir(&folder);
        sh.env("HOME", folder.path()).env("GNUPGHOME", folder.path()).outcome()
    };
    let install = |flag: &str| sh(&format!("rpm --upgrade --test --nodeps {flag} netdrift-1.rpm"));
    assert!(install("").stderr.contains("does not verify"), "{:?}", install(""));
    assert_eq!(install("--nosignature").code, Some(0));

    let manual = include_str!("../../../docs/reference/install.md").split("```sh\n");
    let steps = manual.into_iter().find(|block| block.starts_with("rpmsign")).unwrap();
    let signed = sh(&format!(
        "trap 'gpgconf --kill all' EXIT
         gpg --batch --passphrase '' --quick-generate-key ops@example.com rsa2048
         {}",
        steps.split("```").next().unwrap()
    ));
    assert_eq!((signed.code, install("").code), (Some(0), Some(0)), "{signed:?}");
}

#[test]
fn lintian_finds_no_error_in_a_deb() {
    let modules = ["usr/share/perl5", "usr/lib/x86_64-linux-gnu/perl5/5.36"];
    let modules = std::env::join_paths(modules.map(|folder| paths::debian().join(folder))).unwrap();
    let mut lintian = tools::command("lintian");
    lintian.env("PERL5LIB", modules).args(["--allow-root", "--no-cfg", "--fail-on", "error"]);
    let debs = [package(Native, ".deb"), package(All, "arm64.deb")];
    let outcome = lintian.args(debs).outcome();
    assert_eq!(outcome.code, Some(0), "{outcome:#?}");
}
