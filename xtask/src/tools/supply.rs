//! Decides how this machine gets a tool, if it can.

use std::{env, fmt, fs};

use netdrift_tests::tools::locate;

use super::catalog::{Origin, Tool};
use super::{is_fetched, rustup_library};

#[derive(Debug, PartialEq)]
pub enum Supply {
    /// The tool was fetched earlier, or is installed on the machine.
    Present,
    Fetch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unfetchable {
    NotDebian12,
    OtherArchitecture,
    NoProgram(&'static str),
}

impl fmt::Display for Unfetchable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotDebian12 => write!(f, "this is not Debian 12"),
            Self::OtherArchitecture => write!(f, "this is not x86-64"),
            Self::NoProgram(program) => write!(f, "{program} is not on the PATH"),
        }
    }
}

pub fn supply(tool: &Tool) -> Result<Supply, Unfetchable> {
    let from_rustup = matches!(tool.origin, Origin::RustSource)
        && rustup_library().is_ok_and(|library| library.is_dir());
    if from_rustup || is_fetched(tool) {
        return Ok(Supply::Present);
    }
    let host = Host {
        os_release: &fs::read_to_string("/etc/os-release").unwrap_or_default(),
        architecture: env::consts::ARCH,
        is_on_path,
        is_installed: |program| locate(program).is_some(),
    };
    host.supply(tool)
}

/// Whether this machine can install and run conda-forge's programs.
pub fn has_conda() -> bool {
    env::consts::ARCH == "x86_64" && is_on_path("micromamba")
}

fn is_on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

struct Host<'a> {
    os_release: &'a str,
    architecture: &'a str,
    is_on_path: fn(&str) -> bool,
    /// Tests also look in the system's folders, such as `/usr/sbin`.
    is_installed: fn(&str) -> bool,
}

impl Host<'_> {
    fn supply(&self, tool: &Tool) -> Result<Supply, Unfetchable> {
        let installed = || tool.programs.iter().all(|program| (self.is_installed)(program));
        match self.can_fetch(&tool.origin) {
            Ok(()) => Ok(Supply::Fetch),
            Err(_) if tool.may_be_installed && installed() => Ok(Supply::Present),
            Err(cause) => Err(cause),
        }
    }

    fn can_fetch(&self, origin: &Origin) -> Result<(), Unfetchable> {
        let program = match origin {
            Origin::Crate(_) | Origin::CondaOrCrate { .. } => return Ok(()),
            Origin::Npm(_) => "npm",
            Origin::RustSource => "micromamba",
            _ if self.architecture != "x86_64" => return Err(Unfetchable::OtherArchitecture),
            Origin::Conda(_) => "micromamba",
            _ if !self.is_debian_12() => return Err(Unfetchable::NotDebian12),
            Origin::Debian(_)
            | Origin::LaterDebian(..)
            | Origin::Arm64(_)
            | Origin::Kernel(_)
            | Origin::OtherKernel { .. } => "apt-get",
        };
        if (self.is_on_path)(program) { Ok(()) } else { Err(Unfetchable::NoProgram(program)) }
    }

    fn is_debian_12(&self) -> bool {
        let says = |wanted| self.os_release.lines().any(|line| line.replace('"', "") == wanted);
        says("ID=debian") && says("VERSION_ID=12")
    }
}

#[cfg(test)]
mod tests {
    use super::Unfetchable::{NoProgram, NotDebian12, OtherArchitecture};
    use super::*;
    use crate::tools::TOOLS;

    const DEBIAN: Host = Host {
        os_release: "VERSION_ID=\"12\"\nID=debian\n",
        architecture: "x86_64",
        is_on_path: |_| true,
        is_installed: |_| true,
    };
    const UBUNTU: Host =
        Host { os_release: "VERSION_ID=\"24.04\"\nID=ubuntu\nID_LIKE=debian\n", ..DEBIAN };

    fn supply(host: &Host, name: &str) -> Result<Supply, Unfetchable> {
        host.supply(TOOLS.iter().find(|tool| tool.name == name).unwrap())
    }

    #[test]
    fn debian_12_fetches_even_what_is_installed() {
        for tool in TOOLS {
            assert_eq!(DEBIAN.supply(tool), Ok(Supply::Fetch), "{}", tool.name);
        }
    }

    #[test]
    fn another_distribution_fetches_all_but_debians_packages() {
        let debian_13 = Host { os_release: "VERSION_ID=\"13\"\nID=debian\n", ..DEBIAN };
        for host in [UBUNTU, debian_13] {
            assert_eq!(supply(&host, "linux-6.1"), Err(NotDebian12));
            assert_eq!(supply(&host, "nomad"), Ok(Supply::Fetch));
        }
    }

    #[test]
    fn an_installed_tool_stands_in_only_if_it_is_whole_and_the_catalog_allows_it() {
        assert_eq!(supply(&UBUNTU, "prometheus"), Ok(Supply::Present));
        assert_eq!(supply(&UBUNTU, "chromium"), Err(NotDebian12));
        let partial = Host { is_installed: |program| program != "promtool", ..UBUNTU };
        assert_eq!(supply(&partial, "prometheus"), Err(NotDebian12));
    }

    #[test]
    fn a_missing_package_manager_is_named() {
        let bare = Host { is_on_path: |_| false, ..DEBIAN };
        for (tool, program) in [("cni", "apt-get"), ("nomad", "micromamba"), ("schemas", "npm")] {
            assert_eq!(supply(&bare, tool), Err(NoProgram(program)));
        }
    }

    #[test]
    fn another_architecture_fetches_no_compiled_tool() {
        let arm = Host { architecture: "aarch64", ..DEBIAN };
        assert_eq!(supply(&arm, "qemu"), Err(OtherArchitecture));
        assert_eq!(supply(&arm, "nomad"), Err(OtherArchitecture));
        assert_eq!(supply(&arm, "schemas"), Ok(Supply::Fetch));
    }
}
