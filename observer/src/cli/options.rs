//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::config::Config;
use crate::model::network::name::escape_invisible;

#[derive(Args)]
pub struct ConfigOption {
    /// The config file [default: /etc/netdrift/config.toml, which may be absent]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigOption {
    pub fn load(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }
}

#[derive(Args)]
pub struct SocketOption {
    /// The daemon's control socket
    #[arg(long, value_name = "PATH", default_value = "/run/netdrift/control.sock")]
    pub socket: PathBuf,
}

#[derive(Args)]
pub struct StateOption {
    /// Where the baseline and the history are kept
    #[arg(long, value_name = "DIR", default_value = "/var/lib/netdrift")]
    pub state_dir: PathBuf,
}

#[derive(Args)]
pub struct JsonOption {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// Parses the value of `--by`, and escapes it in the same way as the names that it must match.
pub fn parse_actor(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("give a login, a unit or a process name"),
        name => Ok(escape_invisible(name)),
    }
}
