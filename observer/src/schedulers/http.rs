//! An HTTP/1 client over one connection, with bounds on time and size.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::model::network::name::Name;

const MAX_ERROR_CHARACTERS: usize = 300;
/// The limit is generous, because a scheduler lists each workload with its whole specification.
const MAX_BODY_BYTES: usize = 64 << 20;

pub struct Client {
    sender: SendRequest<Full<Bytes>>,
    /// The task that does the connection's I/O. Aborting it closes the connection.
    driver: JoinHandle<()>,
}

impl Client {
    pub async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let driver = tokio::spawn(async {
            // An error of the connection also fails the pending request, which reports it.
            let _ = connection.await;
        });
        Ok(Self { sender, driver })
    }

    pub async fn send(&mut self, request: Request<Bytes>) -> Result<Response<Incoming>> {
        self.sender.ready().await?;
        Ok(self.sender.send_request(request.map(Full::new)).await?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.driver.abort();
    }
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

/// Makes a server's error message safe to log: hides the token, shortens the text and escapes
/// control characters.
pub fn safe_to_log(message: &str, token: Option<&str>) -> Name {
    let text = token.map_or(message.to_owned(), |token| message.replace(token, "<token>"));
    text.trim().chars().take(MAX_ERROR_CHARACTERS).collect::<String>().as_str().into()
}

pub async fn with_timeout<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}")))
}
