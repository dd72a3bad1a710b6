//! The processors that packages are built for, and each tool's name for them.

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Architecture {
    X86_64,
    Arm64,
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Arm64];

    pub fn of_this_machine() -> Result<Self> {
        let own = std::env::consts::ARCH;
        match Self::ALL.into_iter().find(|known| known.name() == own) {
            Some(known) => Ok(known),
            None => bail!("netdrift is packaged for x86-64 and arm64, and this is {own}"),
        }
    }

    /// The name that `uname`, Rust, RPM and conda-forge's folders use.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }
}
