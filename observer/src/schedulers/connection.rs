//! One HTTP/1 connection to a scheduler, over a Unix socket, TCP or TLS, with bounds on time and
//! size. Errors never quote a token.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, RETRY_AFTER, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustix::net::sockopt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::tls::Tls;
use crate::model::network::name::Name;

const MAX_ERROR_CHARACTERS: usize = 300;
/// The limit is generous, because a scheduler lists each workload with its whole specification.
const MAX_BODY_BYTES: usize = 64 << 20;
/// A server that is switched off does not close its connections. With these three settings, TCP
/// keepalive detects that in 25 s.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_PROBES: u32 = 2;

/// Where a scheduler listens, and what each request to it carries.
pub struct Endpoint {
    pub transport: Transport,
    /// The value of the `Host` header.
    pub authority: String,
    /// The headers that authenticate netdrift.
    pub credentials: Vec<(&'static str, String)>,
    /// The token among the credentials, which a server may repeat in an error.
    pub token: Option<String>,
}

pub enum Transport {
    Unix(PathBuf),
    /// The addresses are tried in order.
    Tcp(Vec<SocketAddr>, Option<Tls>),
}

pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    /// The task that does the connection's I/O. Aborting it closes the connection.
    driver: JoinHandle<()>,
    headers: Vec<(&'static str, String)>,
    token: Option<String>,
    /// The source address of a TCP connection. If the node loses it, the connection dies without an
    /// error.
    pub local_address: Option<IpAddr>,
}

/// A request that the server answered with an error.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    /// How long the server asks its clients to stay away.
    pub retry_after: Option<Duration>,
    text: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Refusal {}

impl Connection {
    pub async fn open(endpoint: Endpoint) -> Result<Self> {
        let Endpoint { transport, authority, credentials: mut headers, token } = endpoint;
        let ((sender, driver), local_address) = match transport {
            Transport::Unix(path) => (handshake(UnixStream::connect(path).await?).await?, None),
            Transport::Tcp(addresses, tls) => {
                let stream = TcpStream::connect(&addresses[..]).await?;
                stream.set_nodelay(true)?;
                sockopt::set_socket_keepalive(&stream, true)?;
                sockopt::set_tcp_keepidle(&stream, KEEPALIVE_IDLE)?;
                sockopt::set_tcp_keepintvl(&stream, KEEPALIVE_INTERVAL)?;
                sockopt::set_tcp_keepcnt(&stream, KEEPALIVE_PROBES)?;
                let local_address = Some(stream.local_addr()?.ip());
                match tls {
                    Some(tls) => (handshake(tls.connect(stream).await?).await?, local_address),
                    None => (handshake(stream).await?, local_address),
                }
            }
        };
        headers.push((HOST.as_str(), authority));
        headers.push((USER_AGENT.as_str(), concat!("netdrift/", env!("CARGO_PKG_VERSION")).into()));
        Ok(Self { sender, driver, headers, token, local_address })
    }

    /// Sends a request. An answer that is no success is a `Refusal`, whose text `explain` makes from
    /// the status and the server's message.
    pub async fn send(
        &mut self,
        request: Builder,
        body: Option<&Value>,
        explain: impl FnOnce(StatusCode, Name) -> String,
    ) -> Result<Response<Incoming>> {
        let headers = self.headers.iter();
        let request = headers.fold(request, |request, (name, value)| request.header(*name, value));
        let body = Full::from(body.map(Value::to_string).unwrap_or_default());
        self.sender.ready().await?;
        let response = self.sender.send_request(request.body(body)?).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = number_in(&response, RETRY_AFTER.as_str()).map(Duration::from_secs);
        let body = read_body(response).await.unwrap_or_default();
        // A server sends its message as plain text, or wraps it in JSON.
        let wrapped: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message =
            wrapped["message"].as_str().map_or(String::from_utf8_lossy(&body), Into::into);
        let text = explain(status, safe_to_log(&message, self.token.as_deref()));
        Err(Refusal { status, retry_after, text }.into())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<(SendRequest<Full<Bytes>>, JoinHandle<()>)> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    // An error of the connection also fails the pending request, which reports it.
    Ok((sender, tokio::spawn(async { drop(connection.await) })))
}

/// The value of a header that holds a whole number.
pub fn number_in(response: &Response<Incoming>, header: &str) -> Option<u64> {
    response.headers().get(header)?.to_str().ok()?.parse().ok()
}

pub async fn read_body(response: Response<Incoming>) -> Result<Bytes> {
    match Limited::new(response.into_body(), MAX_BODY_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            bail!("the answer is larger than the limit of 64 MiB")
        }
        Err(error) => Err(anyhow!(error)),
    }
}

/// Parses an answer that should come from `server`. The parser's message is left out, because it
/// can quote the answer, which may hold secrets.
pub fn parse<T: DeserializeOwned>(answer: &[u8], server: &str) -> Result<T> {
    serde_json::from_slice(answer).map_err(|error| {
        anyhow!(
            "it does not answer as {server} does (line {}, column {})",
            error.line(),
            error.column()
        )
    })
}

/// Makes a server's error message safe to log: hides the token, shortens the text and escapes
/// control characters.
pub fn safe_to_log(message: &str, token: Option<&str>) -> Name {
    let text = token.map_or(message.to_owned(), |token| message.replace(token, "<token>"));
    text.trim().chars().take(MAX_ERROR_CHARACTERS).collect::<String>().as_str().into()
}

pub async fn with_timeout<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}")))
}
