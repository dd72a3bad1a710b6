//! Builds the packages, all from one tree for each architecture.

mod architecture;
pub mod binaries;
mod config_manual;
mod deb;
mod notices;
mod rpm;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use netdrift_tests::paths;

use crate::shell::{read, run};
use crate::tools;
pub use architecture::Architecture;
use tree::Tree;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Build a .deb, an .rpm and a tarball for x86-64 and for arm64, which run on an old glibc
    #[arg(long)]
    pub all: bool,
    /// Package the debug build, which is much quicker to make; for trying out the packaging
    #[arg(long, conflicts_with = "all")]
    pub debug: bool,
    /// The number of this packaging of the version
    #[arg(long, default_value_t = 1)]
    pub revision: u32,
    /// Fill target/NAME, which is emptied first
    #[arg(long, value_name = "NAME", default_value = "package", value_parser = package_folder)]
    pub folder: PathBuf,
}

/// Parses `--folder`. The folder is emptied, so the required prefix keeps a slip from emptying some
/// other one.
fn package_folder(name: &str) -> Result<PathBuf> {
    ensure!(name.starts_with("package") && !name.contains('/'), "it must be like `package-2`");
    Ok(paths::target().join(name))
}

pub fn build(options: &Options) -> Result<()> {
    let own = Architecture::of_this_machine()?;
    let builds: Vec<(Architecture, PathBuf)> = if options.all {
        ensure!(own == Architecture::X86_64, "`--all` runs only on x86-64");
        tools::fetch_missing(&["rpm"])?;
        let build = |architecture| Ok((architecture, binaries::portable(architecture)?));
        Architecture::ALL.into_iter().map(build).collect::<Result<_>>()?
    } else if options.debug {
        vec![(own, binaries::debug()?)]
    } else {
        vec![(own, binaries::native()?)]
    };
    let output = &options.folder;
    if output.exists() {
        fs::remove_dir_all(output)?;
    }
    let mut files: Vec<String> = Vec::new();
    for (architecture, binary) in &builds {
        let folder = match *architecture == own {
            true => output.join("tree"),
            false => output.join(format!("tree-{}", architecture.name())),
        };
        let tree = Tree { folder, architecture: *architecture };
        tree.lay_out(binary, &builds[0].1)?;
        files.push(tarball(&tree, output)?);
        files.push(deb::build(&tree, options.revision, output)?);
        if options.all {
            files.push(rpm::build(&tree, options.revision, output)?);
        }
    }
    let sums = read(Command::new("sha256sum").args(&files).current_dir(output))?;
    fs::write(output.join("SHA256SUMS"), sums)?;
    files.iter().for_each(|file| println!("{}", output.join(file).display()));
    Ok(())
}

/// Returns the version as packages spell it. To dpkg and RPM a hyphen starts the revision, and a
/// tilde sorts a pre-release first.
fn packaged_version() -> String {
    VERSION.replace('-', "~")
}

fn tarball(tree: &Tree, output: &Path) -> Result<String> {
    let name = format!("netdrift-{VERSION}-linux-{}", tree.architecture.name());
    let file = format!("{name}.tar.gz");
    run(Command::new("tar")
        .args(["--sort=name", "--owner=root:0", "--group=root:0"])
        .arg(format!("--transform=s,^\\.,{name},"))
        .arg("-czf")
        .arg(output.join(&file))
        .arg(".")
        .current_dir(&tree.folder))?;
    Ok(file)
}
