//! Reads `--web.config.file`, which has the format of Prometheus's exporter-toolkit, and reloads it
//! when it changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hyper::HeaderMap;
use serde::Deserialize;

use super::auth::Users;
use super::headers::HttpSection;
use super::rate_limit::{Rate, RateSection};
use super::tls::{self, ClientAuth, Tls};
use crate::config::text::{decode, normalize};
use crate::os::file_stamp::FileStamp;
use crate::os::small_file;

const MAX_KIB: u64 = 1024;
/// How the password hashes that htpasswd can make begin.
const HASH_PREFIXES: [&str; 7] = ["$2a$", "$2b$", "$2y$", "$apr1$", "$5$", "$6$", "{SHA}"];

/// The file's sections as they are written.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    tls_server_config: Option<tls::TlsSection>,
    http_server_config: Option<HttpSection>,
    rate_limit: Option<RateSection>,
    basic_auth_users: Option<BTreeMap<String, String>>,
}

/// The checked settings that are made from the file.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub tls: Option<Tls>,
    pub users: Option<Arc<Users>>,
    pub headers: Arc<HeaderMap>,
    pub rate: Option<Rate>,
}

/// The server's settings. The default, without a file, is plain HTTP with no authentication.
#[derive(Default)]
pub struct WebConfig(Option<Mutex<WatchedFile>>);

struct WatchedFile {
    path: PathBuf,
    settings: Settings,
    /// The stamps of the files that the last attempt to load used, taken just before it read them.
    sources: Vec<FileStamp>,
}

impl WebConfig {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self::default());
        };
        let mut sources = Vec::new();
        let settings = Settings::read(path, &mut sources)
            .with_context(|| format!("web config {}", path.display()))?;
        if !settings.authenticates() {
            log::warn!(
                "web config {} authenticates nobody, so only this node, private addresses and \
                 --web.allow may connect",
                path.display()
            );
        }
        Ok(Self(Some(Mutex::new(WatchedFile { path: path.to_owned(), settings, sources }))))
    }

    /// Returns the settings, after reloading them if one of their files has changed. This runs
    /// whenever a client needs them, so a renewed certificate takes no timer or signal.
    pub(super) fn current(&self) -> Settings {
        let Some(watched) = &self.0 else {
            return Settings::default();
        };
        let mut watched = watched.lock().unwrap_or_else(PoisonError::into_inner);
        if watched.sources.iter().any(FileStamp::has_changed) {
            let outcome = watched.reload();
            let path = watched.path.display();
            match outcome {
                Ok(()) => log::info!("reloaded web config {path}"),
                Err(error) => log::warn!("keeping the previous web config {path}: {error:#}"),
            }
        }
        watched.settings.clone()
    }
}

impl WatchedFile {
    fn reload(&mut self) -> Result<()> {
        self.sources.clear();
        let new = Settings::read(&self.path, &mut self.sources)?;
        // A reload may not switch a protection off, since a file that is only half written must not
        // open the server to everyone.
        let client_auth = |settings: &Settings| {
            settings.tls.as_ref().map(|tls| (tls.client_auth, tls.allowed_names.is_some()))
        };
        ensure!(
            client_auth(&new) >= client_auth(&self.settings)
                && new.users.is_some() >= self.settings.users.is_some(),
            "switching off TLS, client certificates, client_allowed_sans or passwords takes a restart"
        );
        self.settings = new;
        Ok(())
    }
}

impl Settings {
    /// Whether every client must give a password or show a certificate.
    pub fn authenticates(&self) -> bool {
        self.users.is_some()
            || self.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::Required)
    }

    /// Reads the settings. Each file is added to `sources` before it is read, so that a failed
    /// attempt is repeated when the file changes.
    fn read(path: &Path, sources: &mut Vec<FileStamp>) -> Result<Self> {
        sources.push(FileStamp::new(path.to_owned()));
        let mut document = Document::read(path)?;
        if let Some(section) = &mut document.tls_server_config {
            let folder = path.parent().unwrap_or(path);
            sources.extend(section.locate_files(folder).into_iter().map(FileStamp::new));
        }
        let hashes = document.basic_auth_users.filter(|users| !users.is_empty());
        Ok(Self {
            tls: document.tls_server_config.unwrap_or_default().build()?,
            users: hashes.map(Users::new).transpose()?.map(Arc::new),
            headers: Arc::new(document.http_server_config.unwrap_or_default().build()?),
            rate: document.rate_limit.unwrap_or_default().build()?,
        })
    }
}

impl Document {
    fn read(path: &Path) -> Result<Self> {
        let bytes = small_file::read(path, "the file", MAX_KIB)?;
        let text = decode(&bytes).map_err(|line| anyhow!("line {line} is not UTF-8"))?;
        let text = normalize(&text);
        if let Some(index) = text.lines().position(is_from_htpasswd) {
            bail!(
                "line {} is as htpasswd prints it, which is not YAML; write `NAME: HASH`, with a \
                 space after the colon, indented under `basic_auth_users:`",
                index + 1
            );
        }
        // The error omits its snippet, which would copy keys and password hashes into the log.
        serde_saphyr::from_str::<Option<Self>>(&text)
            .map(Option::unwrap_or_default)
            .map_err(|error| anyhow!("{}", error.without_snippet()))
    }
}

/// Whether a hash directly follows a colon. YAML reads the two sides as one word, so the parser's
/// own error would not name the cause, and could quote the hash.
fn is_from_htpasswd(line: &str) -> bool {
    let setting = line.split('#').next().unwrap_or_default();
    setting.split(':').skip(1).any(|rest| HASH_PREFIXES.iter().any(|hash| rest.starts_with(hash)))
}
