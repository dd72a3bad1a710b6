//! Reads the current context of a kubeconfig.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::access::{Access, Server, trust_in};
use crate::config::text::decode;
use crate::os::pem::Pem;
use crate::schedulers::files::{self, parse_token, read_token};
use crate::schedulers::tls::{Identity, Tls, Trust};

const MAX_KIB: u64 = 1024;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Document {
    current_context: Option<String>,
    contexts: Option<Vec<Named<ClusterAndUser>>>,
    clusters: Option<Vec<Named<Cluster>>>,
    users: Option<Vec<Named<User>>>,
}

/// An entry of `contexts`, `clusters` or `users`.
#[derive(Deserialize)]
struct Named<T> {
    name: String,
    #[serde(rename = "context", alias = "cluster", alias = "user")]
    item: T,
}

#[derive(Deserialize)]
struct ClusterAndUser {
    cluster: String,
    user: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: String,
    tls_server_name: Option<String>,
    certificate_authority: Option<PathBuf>,
    certificate_authority_data: Option<String>,
    #[serde(default)]
    insecure_skip_tls_verify: bool,
    proxy_url: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    token: Option<String>,
    #[serde(rename = "tokenFile")]
    token_file: Option<PathBuf>,
    client_certificate: Option<PathBuf>,
    client_certificate_data: Option<String>,
    client_key: Option<PathBuf>,
    client_key_data: Option<String>,
    exec: Option<IgnoredAny>,
    auth_provider: Option<IgnoredAny>,
    username: Option<IgnoredAny>,
    #[serde(rename = "as")]
    impersonated: Option<IgnoredAny>,
}

pub(super) fn read(path: &Path) -> Result<Access> {
    let origin = format!("the kubeconfig {}", path.display());
    let bytes = files::read(path, &origin, MAX_KIB)?;
    parse(&bytes, path.parent().unwrap_or(path)).with_context(|| format!("cannot use {origin}"))
}

/// Parses a kubeconfig. Relative paths in it are resolved from `folder`.
pub(super) fn parse(bytes: &[u8], folder: &Path) -> Result<Access> {
    let text = decode(bytes).map_err(|line| anyhow!("line {line} is not UTF-8"))?;
    // The error leaves out the snippet of the file, which could copy credentials into the log.
    let document: Option<Document> =
        serde_saphyr::from_str(&text).map_err(|error| anyhow!("{}", error.without_snippet()))?;
    let Document { current_context, contexts, clusters, users } = document.unwrap_or_default();
    let current = current_context.filter(|name| !name.is_empty());
    let context = find(contexts, "context", &current.context("it has no current-context")?)?;
    let cluster = find(clusters, "cluster", &context.cluster)?;
    let user = find(users, "user", &context.user)?;
    for (key, value) in [
        ("exec", user.exec),
        ("auth-provider", user.auth_provider),
        ("username", user.username),
        ("as", user.impersonated),
    ] {
        ensure!(value.is_none(), "`{key}` is not supported; use a token or a client certificate");
    }
    ensure!(cluster.proxy_url.is_none(), "`proxy-url` is not supported");

    let pem = |key: &str, data: Option<String>, file: Option<PathBuf>| match (data, file) {
        (Some(data), _) => decoded(format!("{key}-data"), &data).map(Some),
        (None, file) => file.map(|file| Pem::read(&folder.join(file))).transpose(),
    };
    let authority = pem(
        "certificate-authority",
        cluster.certificate_authority_data,
        cluster.certificate_authority,
    )?;
    let server = Server::parse(&cluster.server)?;
    let tls = Tls {
        server_name: cluster.tls_server_name.unwrap_or(server.host.clone()),
        trust: match authority {
            Some(authority) => trust_in(authority.certificates()?)?,
            None if cluster.insecure_skip_tls_verify => Trust::Any,
            None => trust_in(rustls_native_certs::load_native_certs().certs)?,
        },
        identity: match (
            pem("client-certificate", user.client_certificate_data, user.client_certificate)?,
            pem("client-key", user.client_key_data, user.client_key)?,
        ) {
            (Some(certificate), Some(key)) => Some(Identity { certificate, key }),
            (None, None) => None,
            _ => bail!("a client certificate and its key must be given together"),
        },
    };
    let token = match (user.token_file, user.token) {
        (Some(file), _) => Some(read_token(&folder.join(file))?),
        (None, token) => token.map(|token| parse_token(&token, "`token`")).transpose()?,
    };
    Ok(Access { server, tls, token })
}

fn find<T>(list: Option<Vec<Named<T>>>, what: &str, name: &str) -> Result<T> {
    let found = list.into_iter().flatten().find(|named| named.name == name);
    found.map(|named| named.item).with_context(|| format!("it has no {what} `{name}`"))
}

/// Decodes the value of a `*-data` key. Whitespace is dropped first, because the `base64` command
/// wraps its lines and YAML joins them with spaces.
fn decoded(key: String, data: &str) -> Result<Pem> {
    let bytes = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
    Ok(Pem::new(bytes.map_err(|_| anyhow!("{key} is not base64"))?, key))
}
