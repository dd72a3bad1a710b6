//! One HTTPS connection to the API server.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{Method, Request, Response, StatusCode};
use rustix::net::sockopt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpStream;

use super::access::{Access, Server};
use super::kubeconfig;
use super::objects::{Failure, List, Resource};
use super::settings::Settings;
use crate::config::NodeName;
use crate::schedulers::http::{Client, read_body, safe_to_log, with_timeout};
use crate::schedulers::tls;

const TIMEOUT: Duration = Duration::from_secs(10);
/// A server that is switched off does not close its connections. With these three settings, TCP
/// keepalive detects that in 25 s.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_PROBES: u32 = 2;

pub(super) struct Connection {
    client: Client,
    server: Server,
    token: Option<String>,
    /// The connection's source address. If the node loses it, the connection dies without an error.
    pub(super) local_address: IpAddr,
}

impl Connection {
    pub(super) async fn open(settings: &Settings) -> Result<Self> {
        let Access { server, server_name, trust, identity, token } = match &settings.kubeconfig {
            Some(path) => kubeconfig::read(path)?,
            None => Access::from_service_account()?,
        };
        let (client, local_address) = with_timeout(TIMEOUT, async {
            let stream = TcpStream::connect((server.host.as_str(), server.port)).await?;
            stream.set_nodelay(true)?;
            sockopt::set_socket_keepalive(&stream, true)?;
            sockopt::set_tcp_keepidle(&stream, KEEPALIVE_IDLE)?;
            sockopt::set_tcp_keepintvl(&stream, KEEPALIVE_INTERVAL)?;
            sockopt::set_tcp_keepcnt(&stream, KEEPALIVE_PROBES)?;
            let local_address = stream.local_addr()?.ip();
            let name = server_name.as_deref().unwrap_or(&server.host);
            let stream = tls::connect(stream, name, trust, identity).await?;
            Ok((Client::over(stream).await?, local_address))
        })
        .await
        .with_context(|| format!("cannot reach the API server at {}", server.authority))?;
        Ok(Self { client, server, token, local_address })
    }

    /// Lists the objects of type `T` that belong to the node.
    pub(super) async fn list<T: Resource>(&mut self, node: &NodeName) -> Result<List<T>> {
        let query = if T::METADATA_ONLY { "resourceVersion=0" } else { "" };
        let request = self.get::<T>(node, query, "PartialObjectMetadataList");
        with_timeout(TIMEOUT, async {
            parse(&read_body(self.send(request, Bytes::new()).await?).await?)
        })
        .await
        .with_context(|| format!("cannot list {}", T::PLURAL))
    }

    /// Starts a watch. The returned body streams the changes after `version`, one per line.
    pub(super) async fn watch<T: Resource>(
        &mut self,
        node: &NodeName,
        version: &str,
    ) -> Result<Incoming> {
        let query = format!("watch=true&allowWatchBookmarks=true&resourceVersion={version}");
        let request = self.get::<T>(node, &query, "PartialObjectMetadata");
        let response = with_timeout(TIMEOUT, self.send(request, Bytes::new())).await;
        response.map(Response::into_body).with_context(|| format!("cannot watch {}", T::PLURAL))
    }

    /// Applies a strategic merge patch. It merges lists by their keys, so other programs' entries
    /// stay.
    pub(super) async fn patch(&mut self, path: &str, patch: &Value) -> Result<()> {
        self.write(Method::PATCH, path, "application/strategic-merge-patch+json", patch).await
    }

    /// Creates an object. An existing object of the same name counts as success.
    pub(super) async fn create(&mut self, path: &str, object: &Value) -> Result<()> {
        self.write(Method::POST, path, "application/json", object).await
    }

    async fn write(&mut self, method: Method, path: &str, kind: &str, body: &Value) -> Result<()> {
        let request = self.request(method, path).header(CONTENT_TYPE, kind);
        with_timeout(TIMEOUT, async {
            read_body(self.send(request, body.to_string().into()).await?).await.map(drop)
        })
        .await
    }

    /// Builds a request for the node's objects of type `T`. `metadata_kind` is the form of answer
    /// to ask for if `T` needs only metadata.
    fn get<T: Resource>(&self, node: &NodeName, query: &str, metadata_kind: &str) -> Builder {
        let path = format!("{}?fieldSelector={}%3D{node}&{query}", T::PLURAL, T::NODE_FIELD);
        let accepted = match T::METADATA_ONLY {
            true => format!("application/json;as={metadata_kind};g=meta.k8s.io;v=v1"),
            false => "application/json".to_owned(),
        };
        self.request(Method::GET, &path).header(ACCEPT, accepted)
    }

    fn request(&self, method: Method, path: &str) -> Builder {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/api/v1/{path}", self.server.prefix))
            .header(HOST, &self.server.authority)
            .header(USER_AGENT, concat!("netdrift/", env!("CARGO_PKG_VERSION")));
        match &self.token {
            Some(token) => request.header(AUTHORIZATION, format!("Bearer {token}")),
            None => request,
        }
    }

    async fn send(&mut self, request: Builder, body: Bytes) -> Result<Response<Incoming>> {
        let creates = request.method_ref() == Some(&Method::POST);
        let response = self.client.send(request.body(body)?).await?;
        let status = response.status();
        if status.is_success() || (creates && status == StatusCode::CONFLICT) {
            return Ok(response);
        }
        let body = read_body(response).await.unwrap_or_default();
        let failure: Failure = serde_json::from_slice(&body).unwrap_or_default();
        let message = safe_to_log(&failure.message, self.token.as_deref());
        match status {
            StatusCode::UNAUTHORIZED => bail!("the API server refused the credentials"),
            _ if message.is_empty() => bail!("the API server answered {status}"),
            _ => bail!("the API server answered {status}: {message}"),
        }
    }
}

/// Parses an answer. The parser's error message is left out, because it can quote the answer.
pub(super) fn parse<T: DeserializeOwned>(answer: &[u8]) -> Result<T> {
    serde_json::from_slice(answer)
        .map_err(|error| anyhow!("the answer is not an API server's (column {})", error.column()))
}
