//! The `[nomad]` section.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use hyper::Uri;
use serde::Deserialize;

use super::values::{CommandLine, FromText, Label, Parsed};

const MAX_DELAY: Duration = Duration::from_secs(3600);
const DEFAULT_STRANDED_AFTER: Duration = Duration::from_secs(10);

/// How to reach the Nomad agent, and which repairs to make. A connection setting that is `None` is
/// taken from Nomad's own environment variables.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [nomad] section")]
pub struct NomadConfig {
    pub address: Option<Parsed<AgentAddress>>,
    pub token_file: Option<Parsed<PathBuf>>,
    pub ca_file: Option<Parsed<PathBuf>>,
    pub cert_file: Option<Parsed<PathBuf>>,
    pub key_file: Option<Parsed<PathBuf>>,
    pub publish_meta: bool,
    pub reload_command: Option<CommandLine>,
    pub restart_command: Option<CommandLine>,
    pub jitter: Option<Parsed<Jitter>>,
    pub stop_stranded: bool,
    pub stranded_after: Option<Parsed<Delay>>,
    pub optional_networks: Vec<Parsed<Label>>,
}

impl NomadConfig {
    pub fn stranded_after(&self) -> Duration {
        self.stranded_after.as_ref().map_or(DEFAULT_STRANDED_AFTER, |typed| typed.0.0)
    }

    pub fn is_optional(&self, network: &str) -> bool {
        self.optional_networks.iter().any(|name| name.0.0 == network)
    }
}

/// Where the agent's HTTP API is.
#[derive(Clone, Debug, PartialEq)]
pub enum AgentAddress {
    Tcp { tls: bool, host: String, port: u16 },
    Unix(PathBuf),
}

impl FromText for AgentAddress {
    const EXPECTED: &str = "a URL such as \"http://127.0.0.1:4646\"";

    fn from_text(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let scheme = scheme.to_lowercase();
        if scheme == "unix" && rest.starts_with('/') {
            return Ok(Self::Unix(rest.into()));
        }
        // This comes before any error that quotes the text, since the text may hold a secret.
        if text.contains(['@', '?']) {
            return Err(
                "the address cannot hold a password or a query; use token_file or NOMAD_HTTP_AUTH"
                    .into(),
            );
        }
        let malformed = || format!("`{text}` is not {}", Self::EXPECTED);
        let uri: Uri = format!("http://{rest}").parse().map_err(|_| malformed())?;
        let authority = uri.authority().ok_or_else(malformed)?;
        let tls = match scheme.as_str() {
            "http" => false,
            "https" => true,
            "" => {
                return Err(format!("`{text}` has no scheme; did you mean \"http://{text}\"?"));
            }
            _ => return Err(malformed()),
        };
        if uri.path() != "/" {
            return Err(format!("`{text}` has a path; did you mean \"{scheme}://{authority}\"?"));
        }
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            None if authority.as_str() == authority.host() && tls => 443,
            None if authority.as_str() == authority.host() => 80,
            _ => return Err(format!("the port in `{text}` must be 1 to 65535")),
        };
        match authority.host().trim_matches(['[', ']']) {
            "" => Err(malformed()),
            host => Ok(Self::Tcp { tls, host: host.to_owned(), port }),
        }
    }
}

impl AgentAddress {
    /// Returns the host and port as a URL writes them, or `localhost` for a Unix socket.
    pub fn authority(&self) -> String {
        match self {
            Self::Tcp { host, port, .. } if host.contains(':') => format!("[{host}]:{port}"),
            Self::Tcp { host, port, .. } => format!("{host}:{port}"),
            Self::Unix(_) => "localhost".into(),
        }
    }
}

impl fmt::Display for AgentAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { tls: true, .. } => write!(f, "https://{}", self.authority()),
            Self::Tcp { tls: false, .. } => write!(f, "http://{}", self.authority()),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

/// The longest random delay before a repair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jitter(pub Duration);

impl FromText for Jitter {
    const EXPECTED: &str = Duration::EXPECTED;

    fn from_text(text: &str) -> Result<Self, String> {
        Delay::from_text(text).map(|delay| Self(delay.0))
    }
}

/// A duration of at most an hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delay(Duration);

impl FromText for Delay {
    const EXPECTED: &str = Duration::EXPECTED;

    fn from_text(text: &str) -> Result<Self, String> {
        match Duration::from_text(text)? {
            delay if delay <= MAX_DELAY => Ok(Self(delay)),
            _ => Err(format!("`{text}` is longer than the limit of one hour")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::values::parse;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        for (typed, meant) in [
            (" http://127.0.0.1:4646/ ", "http://127.0.0.1:4646"),
            ("HTTPS://localhost", "https://localhost:443"),
            ("https://[::1]:4646", "https://[::1]:4646"),
            ("unix:///secrets/api.sock", "unix:///secrets/api.sock"),
        ] {
            assert_eq!(parse::<AgentAddress>(typed).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_bad_address_names_its_fault_and_never_a_password() {
        for (typed, fault) in [
            ("127.0.0.1:4646", "did you mean \"http://127.0.0.1:4646\""),
            ("http://localhost:4646/ui", "has a path"),
            ("http://localhost:99999", "1 to 65535"),
            ("http://:4646", "is not a URL"),
            ("ftp://localhost", "is not a URL"),
            ("", "is not a URL"),
            ("http://me:hunter2@localhost", "cannot hold a password"),
        ] {
            let error = parse::<AgentAddress>(typed).unwrap_err();
            assert!(error.contains(fault) && !error.contains("hunter2"), "{error}");
        }
        assert!(parse::<Jitter>("2h").unwrap_err().contains("one hour"));
    }
}
