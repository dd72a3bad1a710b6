//! How to reach the agent. A key in netdrift's config wins over Nomad's environment variable.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};

use crate::config::values::Parsed;
use crate::config::{AgentAddress, NomadConfig, values};
use crate::schedulers::files::{parse_token, read_token};

/// The default port of Nomad's HTTP API.
const DEFAULT_PORT: u16 = 4646;

/// The agent's address and the credentials for it. It holds secrets, so it is not `Debug`.
pub struct Settings {
    pub(super) address: AgentAddress,
    token: Option<Token>,
    /// `user:password`, for a proxy in front of the agent.
    pub(super) basic_auth: Option<String>,
    pub(super) ca_file: Option<PathBuf>,
    pub(super) ca_folder: Option<PathBuf>,
    /// The files of the client certificate and of its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
    pub(super) server_name: Option<String>,
    pub(super) skip_verify: bool,
    pub(super) stops_allocations: bool,
    /// The id of netdrift's own allocation, if netdrift runs as a Nomad job.
    pub(super) own_allocation: Option<String>,
}

enum Token {
    File(PathBuf),
    Given(String),
}

impl Settings {
    pub fn from_environment(config: &NomadConfig) -> Result<Self> {
        Self::new(config, |name| std::env::var(name).ok())
    }

    pub fn new(config: &NomadConfig, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name: &str| {
            let value = environment(name)?.trim().to_owned();
            (!value.is_empty()).then_some(value)
        };
        let path = |key: &Option<Parsed<PathBuf>>, name: &str| {
            let configured = key.as_ref().map(|typed| typed.0.clone());
            configured.or_else(|| variable(name).map(PathBuf::from))
        };
        let wants_tls = config.ca_file.is_some() || config.cert_file.is_some();
        let address = match (&config.address, variable("NOMAD_ADDR")) {
            (Some(typed), _) => typed.0.clone(),
            (None, Some(text)) => {
                values::parse(&text).map_err(|why| anyhow!("NOMAD_ADDR: {why}"))?
            }
            (None, None) => {
                AgentAddress::Tcp { tls: wants_tls, host: "127.0.0.1".into(), port: DEFAULT_PORT }
            }
        };
        ensure!(
            !wants_tls || matches!(address, AgentAddress::Tcp { tls: true, .. }),
            "nomad.ca_file and nomad.cert_file need an https:// address, and it is {address}"
        );
        let identity = match (
            path(&config.cert_file, "NOMAD_CLIENT_CERT"),
            path(&config.key_file, "NOMAD_CLIENT_KEY"),
        ) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            (Some(_), None) => {
                bail!("a client certificate needs nomad.key_file or NOMAD_CLIENT_KEY")
            }
            (None, Some(_)) => bail!("a client key needs nomad.cert_file or NOMAD_CLIENT_CERT"),
        };
        let token = match (&config.token_file, variable("NOMAD_TOKEN")) {
            (Some(file), _) => Some(Token::File(file.0.clone())),
            (None, Some(text)) => Some(Token::Given(parse_token(&text, "NOMAD_TOKEN")?)),
            (None, None) => None,
        };
        let skip_verify =
            match variable("NOMAD_SKIP_VERIFY").map(|text| text.to_lowercase()).as_deref() {
                // A CA in the config is always checked, whatever the environment says.
                Some("1" | "t" | "true") => config.ca_file.is_none(),
                Some("0" | "f" | "false") | None => false,
                Some(other) => bail!("NOMAD_SKIP_VERIFY is `{other}`; it must be true or false"),
            };
        Ok(Self {
            address,
            token,
            basic_auth: variable("NOMAD_HTTP_AUTH")
                .map(|text| if text.contains(':') { text } else { text + ":" }),
            ca_file: path(&config.ca_file, "NOMAD_CACERT"),
            ca_folder: variable("NOMAD_CAPATH").map(PathBuf::from),
            identity,
            server_name: variable("NOMAD_TLS_SERVER_NAME"),
            skip_verify,
            stops_allocations: config.stop_stranded,
            own_allocation: variable("NOMAD_ALLOC_ID"),
        })
    }

    /// The ACL token. A token file is read on each call, so a renewed token needs no reload.
    pub(super) fn token(&self) -> Result<Option<String>> {
        match &self.token {
            None => Ok(None),
            Some(Token::Given(token)) => Ok(Some(token.clone())),
            Some(Token::File(path)) => read_token(path).map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(section: &str, variables: &[(&str, &str)]) -> Result<Settings> {
        Settings::new(&toml::from_str(section).unwrap(), |name| {
            let found = variables.iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn the_config_wins_over_the_environment_which_wins_over_the_default() {
        let variables = [("NOMAD_ADDR", "https://localhost:1"), ("NOMAD_SKIP_VERIFY", "1")];
        let address =
            |section, variables| settings(section, variables).unwrap().address.to_string();
        assert_eq!(address("", &[("NOMAD_ADDR", "")]), "http://127.0.0.1:4646");
        assert_eq!(address("ca_file = '/ca'", &[]), "https://127.0.0.1:4646");
        assert_eq!(address("", &variables), "https://localhost:1");
        assert_eq!(address("address = 'http://[::1]:2'", &variables), "http://[::1]:2");
        assert!(settings("", &variables).unwrap().skip_verify);
        assert!(!settings("ca_file = '/ca'", &variables).unwrap().skip_verify);
    }

    #[test]
    fn settings_that_cannot_work_are_refused_by_name() {
        for (section, variable, fault) in [
            ("cert_file = '/c'", ("", ""), "nomad.key_file"),
            ("key_file = '/k'", ("", ""), "nomad.cert_file"),
            ("ca_file = '/ca'", ("NOMAD_ADDR", "http://localhost"), "https://"),
            ("", ("NOMAD_ADDR", "localhost:4646"), "NOMAD_ADDR"),
            ("", ("NOMAD_SKIP_VERIFY", "perhaps"), "true or false"),
        ] {
            let error = settings(section, &[variable]).err().unwrap().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }

    #[test]
    fn a_token_file_is_read_late_trimmed_and_never_quoted() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        let settings = settings(&format!("token_file = {path:?}"), &[]).unwrap();
        assert!(settings.token().is_err());
        std::fs::write(&path, "\u{feff}hunter2\r\n").unwrap();
        assert_eq!(settings.token().unwrap().as_deref(), Some("hunter2"));
        std::fs::write(&path, "Secret ID = hunter2\n").unwrap();
        let error = format!("{:#}", settings.token().unwrap_err());
        assert!(error.contains("nothing else") && !error.contains("hunter2"));
    }
}
