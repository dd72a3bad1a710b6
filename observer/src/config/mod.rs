//! The config file, read and checked in full before any of it is used.

mod diagnostic;
mod nomad;
mod sections;
mod text;
pub mod values;

#[cfg(test)]
mod tests;

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

pub use self::diagnostic::did_you_mean;
pub use self::nomad::{AgentAddress, NomadConfig};
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::Scope;
use crate::model::reads::debounce::Timing;

pub const DEFAULT_PATH: &str = "/etc/netdrift/config.toml";
const MOST_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub timing: Timing,
    /// How long after boot the first baseline follows the network.
    pub settle: Duration,
    pub accept_after: Option<Duration>,
    pub scope: Scope,
    pub actions: Vec<ActionConfig>,
    pub nomad: Option<NomadConfig>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ActionConfig {
    pub name: String,
    pub command: Vec<String>,
    pub timeout: Duration,
    pub min_interval: Duration,
    pub devices: Vec<NamePattern>,
    pub networks: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        sections::File::default().into_config()
    }
}

impl Config {
    /// Reads the given file, or else the default one, which may be absent.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let chosen = path.unwrap_or(Path::new(DEFAULT_PATH));
        let mut bytes: Vec<u8> = Vec::new();
        match std::fs::File::open(chosen)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
        {
            Err(error) if error.kind() == ErrorKind::NotFound && path.is_none() => {
                return Ok(Self::default());
            }
            read => read.with_context(|| format!("cannot read the config {}", chosen.display()))?,
        };
        if bytes.len() as u64 > MOST_BYTES {
            bail!("the config {} is larger than the limit of 1 MiB", chosen.display());
        }
        Self::parse(&bytes, &chosen.display().to_string())
    }

    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        let text = text::decode(bytes).map_err(|why| anyhow!("{origin}: {why}"))?;
        let parsed = toml::from_str::<sections::File>(&text)
            .map_err(|error| diagnostic::Mistake::of_toml(&error, &text));
        let file = parsed
            .and_then(|file| file.check().map(|()| file))
            .map_err(|mistake| anyhow!(mistake.render(origin, &text)))?;
        Ok(file.into_config())
    }
}
