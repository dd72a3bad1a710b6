//! Downloads and unpacks Debian packages, with package lists of its own so that it needs no root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::remove_folder;
use crate::shell::{read, run};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub struct Apt {
    folder: PathBuf,
    /// Settings that replace the machine's.
    overrides: Vec<String>,
    updated: bool,
}

impl Apt {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, overrides: Vec::new(), updated: false }
    }

    /// Returns an apt for another release or architecture, as on a system with nothing installed.
    /// It uses this machine's mirror.
    pub fn of_other_system(&mut self, release: &str, architecture: &str) -> Result<Self> {
        let mirrors = read(self.command("apt-get")?.args([
            "indextargets",
            "--format=$(REPO_URI)",
            "Origin: Debian",
            "Codename: bookworm",
        ]))?;
        let mirror = mirrors.lines().next().context("apt has no Debian mirror")?;
        let folder = self.folder.join(format!("{release}-{architecture}"));
        let sources = folder.join("sources.list");
        fs::create_dir_all(&folder)?;
        fs::write(&sources, format!("deb [signed-by={KEYRING}] {mirror} {release} main\n"))?;
        let overrides = vec![
            format!("Dir::Etc::SourceList={}", sources.display()),
            "Dir::Etc::SourceParts=-".to_owned(),
            "Dir::State::Status=/dev/null".to_owned(),
            format!("APT::Architecture={architecture}"),
            format!("APT::Architectures={architecture}"),
        ];
        Ok(Self { overrides, ..Self::new(folder) })
    }

    /// The packages, and whatever else apt would install for them.
    pub fn with_missing_dependencies(&mut self, packages: &[&str]) -> Result<Vec<String>> {
        let plan = read(
            self.command("apt-get")?
                .args(["install", "--simulate", "--no-install-recommends"])
                .args(packages),
        )?;
        let mut all: Vec<_> = plan
            .lines()
            .filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next())
            .chain(packages.iter().copied())
            .map(str::to_owned)
            .collect();
        all.sort();
        all.dedup();
        Ok(all)
    }

    pub fn first_dependency(&mut self, package: &str) -> Result<String> {
        read(self.command("apt-cache")?.args(["depends", package]))?
            .lines()
            .find_map(|line| line.trim().strip_prefix("Depends: "))
            .map(str::to_owned)
            .with_context(|| format!("{package} depends on nothing"))
    }

    pub fn unpack(&mut self, packages: &[impl AsRef<str>], root: &Path) -> Result<()> {
        let downloads = self.folder.join("downloads");
        remove_folder(&downloads)?;
        fs::create_dir_all(&downloads)?;
        // dpkg makes only the last folder of the path.
        fs::create_dir_all(root)?;
        run(self
            .command("apt-get")?
            .args(["download", "-qq"])
            .args(packages.iter().map(AsRef::as_ref))
            .current_dir(&downloads))?;
        for archive in fs::read_dir(&downloads)? {
            let archive = archive?.path();
            run(Command::new("dpkg").arg("-x").arg(archive).arg(root))?;
        }
        remove_folder(&downloads)
    }

    fn command(&mut self, program: &str) -> Result<Command> {
        let lists = self.folder.join("lists");
        let with_own_lists = |program| {
            let mut command = Command::new(program);
            command
                .env("LC_ALL", "C")
                .args(["-o", &format!("Dir::State::Lists={}", lists.display())])
                .args(["-o", &format!("Dir::Cache={}", self.folder.display())])
                .args(["-o", "Dir::Cache::pkgcache=pkgcache.bin"])
                .args(["-o", "Acquire::Retries=3"])
                .args(self.overrides.iter().flat_map(|setting| ["-o", setting]));
            command
        };
        if !self.updated {
            fs::create_dir_all(lists.join("partial"))?;
            // A third party's source may be unreachable. If Debian's is, the download says so.
            if let Err(error) = run(with_own_lists("apt-get").args(["update", "-qq"])) {
                eprintln!("warning: {error:#}");
            }
            self.updated = true;
        }
        Ok(with_own_lists(program))
    }
}
