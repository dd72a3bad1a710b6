//! Fetches what the tests need into one folder, installing nothing on the machine.

mod apt;
mod catalog;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use netdrift_tests::{paths, tools};

use crate::shell::{cargo, read, run};
use apt::Apt;
use catalog::{Source, TOOLS};

const LIBRARY_IN_SYSROOT: &str = "lib/rustlib/src/rust/library";

pub fn fetch_all() -> Result<()> {
    fetch(&known_names())
}

/// Fetches those of the named tools that are not there yet.
pub fn fetch(names: &[impl AsRef<str>]) -> Result<()> {
    let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    let known = known_names();
    for name in &names {
        ensure!(known.contains(name), "no tool `{name}` among {known:?}");
    }

    let receipts = paths::tools().join("receipts");
    fs::create_dir_all(&receipts)?;
    // Several checkouts may share the folder.
    let lock = File::create(paths::tools().join("lock"))?;
    lock.lock()?;

    let mut apt = Apt::new(paths::tools().join("apt"));
    for (name, source) in TOOLS.iter().filter(|(name, _)| names.contains(name)) {
        // Written last, so that an interrupted fetch or a changed catalog line is fetched again.
        let (receipt, wanted) = (receipts.join(name), format!("{source:?}\n"));
        if fs::read_to_string(&receipt).is_ok_and(|fetched| fetched == wanted) {
            continue;
        }
        eprintln!("Fetching {name}");
        install(source, &paths::tools().join(name), &mut apt)
            .with_context(|| format!("cannot fetch {name}"))?;
        fs::write(receipt, wanted)?;
    }
    Ok(())
}

fn known_names() -> Vec<&'static str> {
    TOOLS.iter().map(|(name, _)| *name).collect()
}

fn install(source: &Source, folder: &Path, apt: &mut Apt) -> Result<()> {
    match source {
        Source::Debian(packages) => {
            let packages = apt.with_missing_dependencies(packages)?;
            apt.unpack(&packages, &paths::debian())
        }
        Source::Kernel(meta_package) => install_kernel(meta_package, folder, apt),
        Source::Conda(package) => install_conda(package, folder),
        Source::Crate(package) => run(cargo()
            .args(["install", "--locked", package, "--root"])
            .arg(folder)),
        Source::RustSource if rustup_library()?.is_dir() => Ok(()),
        Source::RustSource => {
            let version = read(Command::new("rustc").arg("--version"))?;
            let version = version.split(' ').nth(1).context("rustc has no version")?;
            install_conda(&format!("rust-src={version}"), folder)
                .context("`rustup component add rust-src` would do as well")
        }
    }
}

fn rustup_library() -> Result<PathBuf> {
    let sysroot = read(Command::new("rustc").args(["--print", "sysroot"]))?;
    Ok(Path::new(sysroot.trim()).join(LIBRARY_IN_SYSROOT))
}

fn install_kernel(meta_package: &str, folder: &Path, apt: &mut Apt) -> Result<()> {
    let package = apt.first_dependency(meta_package)?;
    remove_folder(folder)?;
    apt.unpack(&[&package], folder)?;
    // depmod acts on the name that kmod is called by.
    let mut depmod = tools::command("kmod");
    std::os::unix::process::CommandExt::arg0(&mut depmod, "depmod");
    let release = package.trim_start_matches("linux-image-");
    run(depmod.arg("--basedir").arg(folder).arg(release))
}

fn install_conda(package: &str, folder: &Path) -> Result<()> {
    remove_folder(folder)?;
    run(Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--override-channels"])
        .args(["--channel", "conda-forge", package, "--prefix"])
        .arg(folder))
}

fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}
