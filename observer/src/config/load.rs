//! Reads the config file.

use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::settings::Config;
use super::{diagnostic, sections, text};

pub const DEFAULT_PATH: &str = "/etc/netdrift/config.toml";
const MAX_BYTES: u64 = 1 << 20;

impl Default for Config {
    fn default() -> Self {
        sections::File::default().into_config()
    }
}

impl Config {
    /// Reads the given file, or else the file at `DEFAULT_PATH`. Only the latter may be absent.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let chosen = path.unwrap_or(Path::new(DEFAULT_PATH));
        let mut bytes: Vec<u8> = Vec::new();
        match std::fs::File::open(chosen)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        {
            Err(error) if error.kind() == ErrorKind::NotFound && path.is_none() => {
                return Ok(Self::default());
            }
            read => read.with_context(|| format!("cannot read the config {}", chosen.display()))?,
        };
        if bytes.len() as u64 > MAX_BYTES {
            bail!("the config {} is larger than the limit of 1 MiB", chosen.display());
        }
        Self::parse(&bytes, &chosen.display().to_string())
    }

    /// Parses and checks a config. `origin` names the file in error messages.
    pub fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        let text = text::decode(bytes).map_err(|line| {
            anyhow!("{origin}: line {line} is not UTF-8; save the file as UTF-8")
        })?;
        let text = text::normalize(&text);
        let parse = |text: &str| toml::from_str::<sections::File>(text);
        let parsed = parse(&text).map_err(|error| {
            diagnostic::Mistake::from_toml_error(&error, &text, |attempt| parse(attempt).err())
        });
        let file = parsed
            .and_then(|file| file.check().map(|()| file))
            .map_err(|mistake| anyhow!(mistake.render(origin, &text)))?;
        Ok(file.into_config())
    }
}
