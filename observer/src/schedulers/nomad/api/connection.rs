//! Sends requests to the agent on this node, and to the servers through it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::body::Incoming;
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::lookup_host;
use tokio_rustls::rustls::pki_types::CertificateDer;

use super::settings::Settings;
use crate::config::AgentAddress;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::os::pem;
use crate::os::pem::Pem;
use crate::schedulers::connection::{
    Connection, Endpoint, Transport, number_in, parse, read_body, with_timeout,
};
use crate::schedulers::nomad::compare::offers::is_local;
use crate::schedulers::tls::{Identity, Tls, Trust};

/// The timeout of a request. It allows for the 5 s that the agent holds a request while the servers
/// elect a leader.
const TIMEOUT: Duration = Duration::from_secs(15);
/// How long a blocking query waits for a change.
const BLOCK_FOR: Duration = Duration::from_secs(60);
/// A server that has not heard from its leader for this long may have missed changes.
const MAX_LAG_MILLISECONDS: u64 = 15_000;

/// Which of the servers may answer a read.
#[derive(Clone, Copy, PartialEq)]
pub enum Consistency {
    /// Any server may, though it can be a moment behind. This spreads a fleet's reads over all.
    Stale,
    /// Only the leader may.
    Consistent,
}

pub struct AgentConnection {
    connection: Connection,
    has_token: bool,
    pub(super) consistency: Consistency,
}

/// A request's path, and the ACL rule to name in the error if the request is refused.
pub(super) struct Call<'a> {
    pub(super) path: &'a str,
    pub(super) needs: &'a str,
}

impl AgentConnection {
    /// Opens a connection, whose reads are stale at first.
    pub async fn open(settings: &Settings, network: &Network) -> Result<Self> {
        let token = settings.token()?;
        let basic = |login: &String| format!("Basic {}", BASE64_STANDARD.encode(login));
        let credentials = (token.iter().map(|token| ("x-nomad-token", token.clone())))
            .chain(settings.basic_auth.iter().map(|login| ("authorization", basic(login))))
            .collect();
        let (has_token, authority) = (token.is_some(), settings.address.authority());
        let connection = with_timeout(TIMEOUT, async {
            let transport = transport(settings, network).await?;
            Connection::open(Endpoint { transport, authority, credentials, token }).await
        })
        .await
        .with_context(|| format!("cannot reach the Nomad agent at {}", settings.address))?;
        Ok(Self { connection, has_token, consistency: Consistency::Stale })
    }

    /// Returns the answer, and the index on which a blocking query can wait for its next change.
    pub(super) async fn get<T: DeserializeOwned>(&mut self, call: Call<'_>) -> Result<(T, u64)> {
        let uri = match self.consistency {
            Consistency::Stale if call.path.contains('?') => format!("{}&stale", call.path),
            Consistency::Stale => format!("{}?stale", call.path),
            Consistency::Consistent => call.path.to_owned(),
        };
        with_timeout(TIMEOUT, async {
            let response = self.send(Request::get(uri), None, &call).await?;
            let lag = number_in(&response, "x-nomad-lastcontact").unwrap_or(0);
            ensure!(lag <= MAX_LAG_MILLISECONDS, "the server has lost touch with its leader");
            let index = number_in(&response, "x-nomad-index").unwrap_or(0);
            Ok((parse(&read_body(response).await?, "Nomad")?, index))
        })
        .await
        .with_context(|| format!("cannot read {} from Nomad", call.path))
    }

    pub(super) async fn post(&mut self, call: Call<'_>, body: &Value) -> Result<()> {
        with_timeout(TIMEOUT, self.send(Request::post(call.path), Some(body), &call))
            .await
            .map(drop)
            .with_context(|| format!("cannot write {} to Nomad", call.path))
    }

    /// A blocking query, which any server may answer. It returns when the answer has changed since
    /// `index`, or after a minute.
    pub(super) async fn block(mut self, call: Call<'_>, index: u64) -> Result<()> {
        let (index, wait) = (index.max(1), BLOCK_FOR.as_secs());
        let request = Request::get(format!("{}?stale&index={index}&wait={wait}s", call.path));
        with_timeout(BLOCK_FOR + TIMEOUT, self.send(request, None, &call)).await.map(drop)
    }

    async fn send(
        &mut self,
        request: Builder,
        body: Option<&Value>,
        Call { needs, .. }: &Call<'_>,
    ) -> Result<Response<Incoming>> {
        let explain = |status: StatusCode, message: Name| match status {
            StatusCode::FORBIDDEN if self.has_token => {
                format!("the token was refused ({message}); it must be valid and have {needs}")
            }
            StatusCode::FORBIDDEN => {
                format!("a token with {needs} is needed; set nomad.token_file")
            }
            _ => format!("{status}: {message}"),
        };
        self.connection.send(request, body, explain).await
    }
}

async fn transport(settings: &Settings, network: &Network) -> Result<Transport> {
    match &settings.address {
        AgentAddress::Unix(path) => Ok(Transport::Unix(path.clone())),
        AgentAddress::Tcp { tls, host, port } => {
            // Only this node's addresses are tried. A shell's NOMAD_ADDR often names another
            // machine, whose record must not be compared with this node's network.
            let local: Vec<SocketAddr> = lookup_host((host.as_str(), *port))
                .await?
                .filter(|address| is_local(network, address.ip()))
                .collect();
            ensure!(
                !local.is_empty(),
                "{host} is not an address of this node; set nomad.address to this node's own agent"
            );
            Ok(Transport::Tcp(local, tls.then(|| tls_for(settings, host)).transpose()?))
        }
    }
}

fn tls_for(settings: &Settings, host: &str) -> Result<Tls> {
    Ok(Tls {
        server_name: settings.server_name.as_deref().unwrap_or(host).to_owned(),
        trust: if settings.skip_verify { Trust::Any } else { trusted_roots(settings)? },
        identity: match &settings.identity {
            Some((certificate, key)) => {
                Some(Identity { certificate: Pem::read(certificate)?, key: Pem::read(key)? })
            }
            None => None,
        },
    })
}

/// The CAs to trust: those of the CA file, else of the CA folder, else of the system.
fn trusted_roots(settings: &Settings) -> Result<Trust> {
    let certificates = match (&settings.ca_file, &settings.ca_folder) {
        (Some(file), _) => pem::certificates(file)?,
        (None, Some(folder)) => {
            let entries = folder
                .read_dir()
                .with_context(|| format!("cannot read NOMAD_CAPATH {}", folder.display()))?;
            certificates_in(entries.flatten().map(|entry| entry.path()))
        }
        (None, None) => rustls_native_certs::load_native_certs().certs,
    };
    Trust::from_roots(certificates).context("there is no usable CA certificate; set nomad.ca_file")
}

fn certificates_in(paths: impl Iterator<Item = PathBuf>) -> Vec<CertificateDer<'static>> {
    let files = paths.filter(|path| path.is_file());
    files.flat_map(|path| pem::certificates(&path).unwrap_or_default()).collect()
}
