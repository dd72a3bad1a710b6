//! The `[nomad]` section.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::values::{CommandLine, Typed};

/// What is `None` comes from Nomad's own environment variables.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NomadConfig {
    pub address: Option<String>,
    pub token_file: Option<Typed<PathBuf>>,
    pub ca_file: Option<Typed<PathBuf>>,
    pub cert_file: Option<Typed<PathBuf>>,
    pub key_file: Option<Typed<PathBuf>>,
    pub publish_meta: bool,
    pub reload_command: Option<CommandLine>,
    pub restart_command: Option<CommandLine>,
    pub jitter: Option<Typed<Duration>>,
}
