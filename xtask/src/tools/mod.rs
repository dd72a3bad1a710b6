//! Fetches what the tests need into one folder, installing nothing on the machine.

mod apt;
mod catalog;
mod supply;

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use netdrift_tests::{paths, tools};

use crate::shell::{cargo, read, run, rustc_version};
use apt::Apt;
pub use catalog::TOOLS;
use catalog::{Origin, Tool};
pub use supply::{Supply, Unfetchable, supply};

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
    if names.is_empty() {
        return Ok(());
    }

    fs::create_dir_all(receipts())?;
    // Several checkouts may share the folder.
    let lock = File::create(paths::tools().join("lock"))?;
    lock.lock()?;

    let mut apt = Apt::new(paths::tools().join("apt"));
    for tool in TOOLS.iter().filter(|tool| names.contains(&tool.name) && !is_fetched(tool)) {
        let name = tool.name;
        eprintln!("Fetching {name}");
        install(&tool.origin, &paths::tools().join(name), &mut apt)
            .with_context(|| format!("cannot fetch {name}"))?;
        // The receipt is written last, so that an interrupted fetch is done again.
        fs::write(receipts().join(name), receipt(tool))?;
    }
    Ok(())
}

/// Like [`fetch`], but leaves out the tools that the machine's own programs stand in for.
pub fn fetch_missing(names: &[&str]) -> Result<()> {
    let wanted = TOOLS.iter().filter(|tool| names.contains(&tool.name));
    let absent = wanted.filter(|tool| supply(tool) != Ok(Supply::Present));
    fetch(&absent.map(|tool| tool.name).collect::<Vec<_>>())
}

fn is_fetched(tool: &Tool) -> bool {
    fs::read_to_string(receipts().join(tool.name)).is_ok_and(|text| text == receipt(tool))
}

fn receipts() -> PathBuf {
    paths::tools().join("receipts")
}

/// The text that marks a tool as fetched. It holds the origin, so that a changed catalog line is
/// fetched again.
fn receipt(tool: &Tool) -> String {
    format!("{:?}\n", tool.origin)
}

fn known_names() -> Vec<&'static str> {
    TOOLS.iter().map(|tool| tool.name).collect()
}

fn install(origin: &Origin, folder: &Path, apt: &mut Apt) -> Result<()> {
    match origin {
        Origin::Debian(packages) => {
            let packages = apt.with_missing_dependencies(packages)?;
            apt.unpack(&packages, &paths::debian())
        }
        Origin::LaterDebian(release, packages) => {
            remove_folder(folder)?;
            apt.of_other_system(release, "amd64")?.unpack(packages, folder)
        }
        Origin::Arm64(packages) => {
            remove_folder(folder)?;
            let mut apt = apt.of_other_system("bookworm", "arm64")?;
            let packages = apt.with_missing_dependencies(packages)?;
            // The programs go one level down, because tests have each tool's own `bin` on their
            // PATH.
            apt.unpack(&packages, &folder.join("root"))
        }
        Origin::Kernel(meta_package) => install_kernel(meta_package, folder, apt),
        Origin::OtherKernel { release, architecture } => install_kernel(
            &format!("linux-image-cloud-{architecture}"),
            folder,
            &mut apt.of_other_system(release, architecture)?,
        ),
        Origin::Conda(package) => install_conda(package, folder),
        Origin::Crate(package) => install_crate(package, folder),
        Origin::CondaOrCrate { name, version } if supply::has_conda() => {
            install_conda(&format!("{name}={version}"), folder)
        }
        Origin::CondaOrCrate { name, version } => {
            install_crate(&format!("{name}@{version}"), folder)
        }
        Origin::Npm(packages) => run(Command::new("npm")
            .args(["install", "--ignore-scripts", "--no-audit", "--no-fund"])
            .args(["--loglevel=error", "--prefix"])
            .arg(folder)
            .args(*packages)),
        Origin::RustSource if rustup_library()?.is_dir() => Ok(()),
        Origin::RustSource => {
            let version = rustc_version()?;
            install_conda(&format!("rust-src={version}"), folder)
                .context("`rustup component add rust-src` would do as well")
        }
    }
}

/// The standard library's source, fetched if need be.
pub fn rust_library() -> Result<PathBuf> {
    let rustups = rustup_library()?;
    if rustups.is_dir() {
        return Ok(rustups);
    }
    fetch(&["rust-src"])?;
    Ok(paths::tools().join("rust-src").join(LIBRARY_IN_SYSROOT))
}

/// Has `cargo` build these crates of the standard library, for a target that has none prebuilt.
pub fn build_standard_library(cargo: &mut Command, crates: &str) -> Result<()> {
    cargo
        .arg(format!("-Zbuild-std={crates}"))
        // `-Zbuild-std` is unstable, and this lets a stable compiler take it.
        .env("RUSTC_BOOTSTRAP", "1")
        // Cargo has no other way to take the library's source from outside the toolchain.
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", rust_library()?);
    Ok(())
}

fn rustup_library() -> Result<PathBuf> {
    let sysroot = read(Command::new("rustc").args(["--print", "sysroot"]))?;
    Ok(Path::new(sysroot.trim()).join(LIBRARY_IN_SYSROOT))
}

fn install_kernel(meta_package: &str, folder: &Path, apt: &mut Apt) -> Result<()> {
    let package = apt.first_dependency(meta_package)?;
    remove_folder(folder)?;
    apt.unpack(&[&package], folder)?;
    // Since Debian 13 the package has its modules under /usr.
    if !folder.join("lib").exists() {
        std::os::unix::fs::symlink("usr/lib", folder.join("lib"))?;
    }
    // depmod acts on the name that kmod is called by.
    let mut depmod = tools::command("kmod");
    depmod.arg0("depmod");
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

/// These programs leave the heavy work to others, so optimising them only makes the build longer.
fn install_crate(package: &str, folder: &Path) -> Result<()> {
    run(cargo()
        .args(["install", "--locked", "--debug", "--config", "profile.dev.debug=false"])
        .args([package, "--root"])
        .arg(folder))
}

fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}
