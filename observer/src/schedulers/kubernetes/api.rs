//! The requests that netdrift makes of the API server.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::{Method, Request, Response, StatusCode};
use serde_json::Value;
use tokio::net::lookup_host;

use super::access::Access;
use super::kubeconfig;
use super::objects::NodeList;
use super::settings::Settings;
use crate::config::NodeName;
use crate::model::network::name::Name;
use crate::schedulers::connection::{
    Connection, Endpoint, Refusal, Transport, parse, read_body, with_timeout,
};

pub(super) const SERVER: &str = "an API server";
const TIMEOUT: Duration = Duration::from_secs(10);
const JSON: &str = "application/json";

/// One connection to the API server.
pub(super) struct Api {
    connection: Connection,
    /// The path that precedes every API path.
    prefix: String,
}

impl Api {
    pub(super) async fn open(settings: &Settings) -> Result<Self> {
        let Access { server, tls, token } = match &settings.kubeconfig {
            Some(path) => kubeconfig::read(path)?,
            None => Access::from_service_account()?,
        };
        let bearer = token.iter().map(|token| ("authorization", format!("Bearer {token}")));
        let credentials = bearer.collect();
        let connection = with_timeout(TIMEOUT, async {
            let addresses = lookup_host((server.host.as_str(), server.port)).await?.collect();
            let (transport, authority) =
                (Transport::Tcp(addresses, Some(tls)), server.authority.clone());
            Connection::open(Endpoint { transport, authority, credentials, token }).await
        })
        .await
        .with_context(|| format!("cannot reach the API server at {}", server.authority))?;
        Ok(Self { connection, prefix: server.prefix })
    }

    pub(super) fn local_address(&self) -> Option<IpAddr> {
        self.connection.local_address
    }

    /// Lists the Node of this name. Unlike a request for the object, a list gives a version to
    /// watch from even if there is no such Node.
    pub(super) async fn list(&mut self, node: &NodeName) -> Result<NodeList> {
        with_timeout(TIMEOUT, async { parse(&read_body(self.get(node, "").await?).await?, SERVER) })
            .await
            .context("cannot list nodes")
    }

    /// Starts a watch. The returned body streams the changes after `version`, one per line.
    pub(super) async fn watch(&mut self, node: &NodeName, version: &str) -> Result<Incoming> {
        let query = format!("&watch=true&allowWatchBookmarks=true&resourceVersion={version}");
        let response = with_timeout(TIMEOUT, self.get(node, &query)).await;
        response.map(Response::into_body).context("cannot watch nodes")
    }

    /// Applies a strategic merge patch. It merges lists by their keys, so other programs' entries
    /// stay.
    pub(super) async fn patch(&mut self, path: &str, patch: &Value) -> Result<()> {
        self.write(Method::PATCH, path, "application/strategic-merge-patch+json", patch).await
    }

    /// Creates an object. An existing object of the same name counts as success.
    pub(super) async fn create(&mut self, path: &str, object: &Value) -> Result<()> {
        let exists = |refusal: &Refusal| refusal.status == StatusCode::CONFLICT;
        match self.write(Method::POST, path, JSON, object).await {
            Err(error) if error.downcast_ref().is_some_and(exists) => Ok(()),
            outcome => outcome,
        }
    }

    async fn write(&mut self, method: Method, path: &str, kind: &str, body: &Value) -> Result<()> {
        let request = Request::builder().method(method).uri(self.uri(path));
        let answer = self.connection.send(request.header(CONTENT_TYPE, kind), Some(body), explain);
        with_timeout(TIMEOUT, async { read_body(answer.await?).await.map(drop) }).await
    }

    async fn get(&mut self, node: &NodeName, query: &str) -> Result<Response<Incoming>> {
        let uri = self.uri(&format!("nodes?fieldSelector=metadata.name%3D{node}{query}"));
        self.connection.send(Request::get(uri).header(ACCEPT, JSON), None, explain).await
    }

    fn uri(&self, path: &str) -> String {
        format!("{}/api/v1/{path}", self.prefix)
    }
}

fn explain(status: StatusCode, message: Name) -> String {
    match status {
        StatusCode::UNAUTHORIZED => "the API server refused the credentials".into(),
        _ if message.is_empty() => format!("the API server answered {status}"),
        _ => format!("the API server answered {status}: {message}"),
    }
}
