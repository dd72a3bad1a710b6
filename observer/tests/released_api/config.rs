//! What `netdrift::config` held in the release.

use std::fmt::{Debug, Display};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use netdrift::config::values::{self, CommandLine, FromTyped, Label, Table, Typed};
use netdrift::config::{self, ActionConfig, AgentAddress, Config, NomadConfig};
use netdrift::model::debounce::Timing;
use netdrift::model::scope::{NamePattern, Scope};
use serde::de::DeserializeOwned;

module!(netdrift::config);
traits! {
    AgentAddress: Clone, Debug, Display, FromTyped, PartialEq, Send, Sync;
    NomadConfig: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Sync;
    Config: Clone, Debug, Default, PartialEq, Send, Sync;
    ActionConfig: Clone, Debug, PartialEq, Send, Sync;
}
fields! {
    NomadConfig { address: Option<Typed<AgentAddress>> }
    NomadConfig { token_file: Option<Typed<PathBuf>> }
    NomadConfig { ca_file: Option<Typed<PathBuf>> }
    NomadConfig { cert_file: Option<Typed<PathBuf>> }
    NomadConfig { key_file: Option<Typed<PathBuf>> }
    NomadConfig { publish_meta: bool }
    NomadConfig { reload_command: Option<CommandLine> }
    NomadConfig { restart_command: Option<CommandLine> }
    Config { timing: Timing }
    Config { settle: Duration }
    Config { accept_after: Option<Duration> }
    Config { scope: Scope }
    Config { actions: Vec<ActionConfig> }
    Config { nomad: Option<NomadConfig> }
    ActionConfig { name: String }
    ActionConfig { command: Vec<String> }
    ActionConfig { timeout: Duration }
    ActionConfig { min_interval: Duration }
    ActionConfig { devices: Vec<NamePattern> }
    ActionConfig { networks: Vec<String> }
}
struct_updates! {
    NomadConfig;
    Config;
}
variants! {
    AgentAddress::Tcp { tls: bool, host: String, port: u16 };
    AgentAddress::Unix(PathBuf);
}
constants! { config::DEFAULT_PATH: &str; }
functions! {
    AgentAddress::authority: fn(&AgentAddress) -> String;
    Config::load: fn(Option<&Path>) -> anyhow::Result<Config>;
    Config::parse: fn(&[u8], &str) -> anyhow::Result<Config>;
}
calls! {
    config::did_you_mean['a](typed: &str, known: impl IntoIterator<Item = &'a str>)
        -> Option<String>;
}

module!(netdrift::config::values);
traits! {
    Duration: FromTyped;
    Option<Duration>: FromTyped;
    IpAddr: FromTyped;
    IpNet: FromTyped;
    PathBuf: FromTyped;
    Typed<Duration>: Clone, Debug, DeserializeOwned, PartialEq, Send, Sync;
    Table: Clone, Copy, Debug, FromTyped, PartialEq, Send, Sync;
    Label: Clone, Debug, FromTyped, PartialEq, Send, Sync;
    CommandLine: Clone, Debug, DeserializeOwned, PartialEq, Send, Sync,
        TryFrom<Vec<String>, Error = String>;
}
fields! {
    Typed<Duration> { 0: Duration }
    Table { 0: u32 }
    Label { 0: String }
    CommandLine { 0: Vec<String> }
}
functions! {
    Typed: fn(Duration) -> Typed<Duration>;
    Table: fn(u32) -> Table;
    Label: fn(String) -> Label;
    CommandLine: fn(Vec<String>) -> CommandLine;
}
calls! { values::parse[T: FromTyped](text: &str) -> Result<T, String>; }

// The type of `jitter` has no public name.
const _: fn(&NomadConfig) -> Option<Duration> = |nomad| Some(nomad.jitter.as_ref()?.0.0);

/// Stops compiling if the trait changes, or gains an item without a default.
#[expect(dead_code, reason = "it only has to compile")]
struct OwnValue;

impl FromTyped for OwnValue {
    const EXPECTED: &str = "anything";

    fn from_typed(_: &str) -> Result<Self, String> {
        Ok(Self)
    }
}
