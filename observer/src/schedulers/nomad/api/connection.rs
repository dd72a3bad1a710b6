//! One HTTP connection to the agent on this node, over a Unix socket, TCP or TLS.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HOST, USER_AGENT};
use hyper::{Method, Request, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::CertificateDer;

use super::settings::Settings;
use crate::config::AgentAddress;
use crate::model::network::Network;
use crate::os::pem;
use crate::os::pem::Pem;
use crate::schedulers::http::{Client, read_body, safe_to_log, with_timeout};
use crate::schedulers::nomad::compare::offers::is_local;
use crate::schedulers::tls;
use crate::schedulers::tls::{Identity, Trust};

/// The timeout of a request. It allows for the 5 s that the agent holds a request while the servers
/// elect a leader.
const TIMEOUT: Duration = Duration::from_secs(15);
/// How long a blocking query waits for a change.
const BLOCK_FOR: Duration = Duration::from_secs(60);

pub struct AgentConnection {
    client: Client,
    address: AgentAddress,
    token: Option<String>,
    basic_auth: Option<String>,
}

/// A request's path, and the ACL rule to name in the error if the request is refused.
pub(super) struct Call<'a> {
    pub(super) path: &'a str,
    pub(super) needs: &'a str,
}

impl AgentConnection {
    pub async fn open(settings: &Settings, network: &Network) -> Result<Self> {
        let token = settings.token()?;
        let client = with_timeout(TIMEOUT, connect(settings, network))
            .await
            .with_context(|| format!("cannot reach the Nomad agent at {}", settings.address))?;
        Ok(Self {
            client,
            address: settings.address.clone(),
            token,
            basic_auth: settings.basic_auth.clone(),
        })
    }

    /// Returns the answer, and the index on which a blocking query can wait for its next change.
    pub(super) async fn get<T: DeserializeOwned>(&mut self, call: Call<'_>) -> Result<(T, u64)> {
        let (body, index) = with_timeout(TIMEOUT, async {
            let response = self.send(Method::GET, &call, Bytes::new()).await?;
            let index = response.headers().get("x-nomad-index");
            let index = index.and_then(|value| value.to_str().ok()?.parse().ok());
            Ok((read_body(response).await?, index.unwrap_or(0)))
        })
        .await
        .with_context(|| format!("cannot read {} from Nomad", call.path))?;
        // The parser's message is left out: it can quote the answer, and the agent's config holds
        // secrets.
        let answer = serde_json::from_slice(&body).map_err(|error| {
            anyhow!(
                "{}{} does not answer as Nomad does (line {}, column {})",
                self.address,
                call.path,
                error.line(),
                error.column()
            )
        })?;
        Ok((answer, index))
    }

    pub(super) async fn post(&mut self, call: Call<'_>, body: &serde_json::Value) -> Result<()> {
        with_timeout(TIMEOUT, self.send(Method::POST, &call, body.to_string().into()))
            .await
            .map(drop)
            .with_context(|| format!("cannot write {} to Nomad", call.path))
    }

    /// A blocking query: returns when the answer has changed since `index`, or after a minute.
    pub(super) async fn block(mut self, call: Call<'_>, index: u64) -> Result<()> {
        let path = format!("{}?index={}&wait={}s", call.path, index.max(1), BLOCK_FOR.as_secs());
        let call = Call { path: &path, ..call };
        with_timeout(BLOCK_FOR + TIMEOUT, self.send(Method::GET, &call, Bytes::new()))
            .await
            .map(drop)
    }

    async fn send(
        &mut self,
        method: Method,
        call: &Call<'_>,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        let mut request = Request::builder()
            .method(method)
            .uri(call.path)
            .header(HOST, self.address.authority())
            .header(USER_AGENT, concat!("netdrift/", env!("CARGO_PKG_VERSION")));
        if let Some(token) = &self.token {
            request = request.header("x-nomad-token", token);
        }
        if let Some(credentials) = &self.basic_auth {
            request = request
                .header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(credentials)));
        }
        let response = self.client.send(request.body(body)?).await?;
        let status = response.status();
        if status == StatusCode::OK {
            return Ok(response);
        }
        let body = read_body(response).await.unwrap_or_default();
        let message = safe_to_log(&String::from_utf8_lossy(&body), self.token.as_deref());
        if status != StatusCode::FORBIDDEN {
            bail!("{status}: {message}");
        }
        match self.token {
            Some(_) => {
                bail!("the token was refused ({message}); it must be valid and have {}", call.needs)
            }
            None => bail!("a token with {} is needed; set nomad.token_file", call.needs),
        }
    }
}

async fn connect(settings: &Settings, network: &Network) -> Result<Client> {
    match &settings.address {
        AgentAddress::Unix(path) => Client::over(UnixStream::connect(path).await?).await,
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
            let stream = TcpStream::connect(&local[..]).await?;
            stream.set_nodelay(true)?;
            if *tls {
                Client::over(handshake(settings, host, stream).await?).await
            } else {
                Client::over(stream).await
            }
        }
    }
}

async fn handshake(
    settings: &Settings,
    host: &str,
    stream: TcpStream,
) -> Result<TlsStream<TcpStream>> {
    let trust = if settings.skip_verify { Trust::Any } else { trusted_roots(settings)? };
    let server_name = settings.server_name.as_deref().unwrap_or(host);
    let identity = match &settings.identity {
        Some((certificate, key)) => {
            Some(Identity { certificate: Pem::read(certificate)?, key: Pem::read(key)? })
        }
        None => None,
    };
    tls::connect(stream, server_name, trust, identity).await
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
