//! The read-only HTTP server for metrics, health and the status page.
//!
//! `listen` opens the sockets, this file accepts and serves connections, and `routes` answers each
//! request from the shared state in `server`. `connections` bounds what clients can hold. `config`
//! reads `--web.config.file`, whose sections are in `tls` (with `algorithms`), `auth`, `headers`
//! and `rate_limit`. Unless that file authenticates clients, `allow` says which addresses may
//! connect. `refusal_log` logs refused clients.

mod algorithms;
mod allow;
mod auth;
mod config;
mod connections;
mod headers;
mod listen;
mod rate_limit;
mod refusal_log;
mod routes;
mod server;
#[cfg(test)]
mod tests;
mod tls;

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use self::auth::PasswordChecker;
use self::connections::Connection;
use self::refusal_log::CERTIFICATE;
use self::server::Server;

pub use self::{
    allow::Allowed,
    config::WebConfig,
    listen::{Listener, bind},
    server::Site,
};

/// The limit on the request line and the headers together. hyper allows no lower limit.
const MAX_HEAD_BYTES: usize = 8192;
/// How many encrypted bytes may be buffered for one slow reader.
const MAX_TLS_BUFFER_BYTES: usize = 16 * 1024;
/// The time that a client has from connecting to the end of its first request's headers, including
/// the TLS handshake.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Serves until the future is dropped.
pub async fn serve(
    listeners: Vec<Listener>,
    config: WebConfig,
    allowed: Allowed,
    site: Arc<dyn Site>,
) {
    let server = Arc::new(Server {
        allowed,
        config,
        site,
        connections: Arc::default(),
        passwords: PasswordChecker::default(),
        rate_limiter: Default::default(),
        refusals: Default::default(),
    });
    let mut listening = JoinSet::new();
    for listener in listeners {
        let server = server.clone();
        listening.spawn(async move {
            let sockets = listener.into_sockets().await.into_iter();
            let acceptors = sockets.map(|socket| accept(socket, server.clone()));
            acceptors.collect::<JoinSet<()>>().join_all().await
        });
    }
    listening.join_all().await;
}

async fn accept(listener: TcpListener, server: Arc<Server>) {
    let listener = match tokio::net::TcpListener::from_std(listener) {
        Ok(listener) => listener,
        Err(error) => return log::error!("cannot serve HTTP: {error}"),
    };
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                // A socket for both families shows an IPv4 client as an IPv6 address.
                let connection = server.connections.admit(from.ip().to_canonical());
                tokio::spawn(serve_connection(stream, connection, server.clone()));
                // Yielding lets an evicted connection close, and the new one start, before the next
                // connection is accepted.
                yield_now().await;
            }
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                log::warn!("cannot accept an HTTP connection: {error}");
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// Serves one connection. Only its first request has a deadline. After that it stays open until it
/// is evicted to make room, so a scraper's kept-alive connection needs no timer.
async fn serve_connection(stream: TcpStream, connection: Connection, server: Arc<Server>) {
    let overdue = async {
        tokio::select! {
            () = sleep(FIRST_REQUEST_TIMEOUT) => {}
            () = connection.first_request() => std::future::pending().await,
        }
    };
    let exchange = async {
        // Buffers are allocated only once the client has sent something.
        stream.readable().await?;
        Box::pin(serve_tls_or_plain(stream, &connection, &server)).await
    };
    tokio::select! {
        () = connection.evicted() => {}
        () = overdue => {}
        result = exchange => if let Err(error) = result {
            log::debug!("HTTP connection from {}: {error}", connection.peer().address);
        },
    }
}

async fn serve_tls_or_plain(
    stream: TcpStream,
    connection: &Connection,
    server: &Server,
) -> anyhow::Result<()> {
    let Some(tls) = server.config.current().tls.clone() else {
        return serve_http(stream, connection, &[], server).await;
    };
    let stream = tls
        .acceptor
        .accept_with(stream, |session| {
            session.set_buffer_limit(Some(MAX_TLS_BUFFER_BYTES));
        })
        .await
        .inspect_err(|error| {
            if let Some(cause) = refusal_log::certificate_problem(error) {
                server.refusals.note(CERTIFICATE, connection.peer().address, &cause);
            }
        })?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let names =
        certificate.map(|certificate| tls::subject_alt_names(certificate)).unwrap_or_default();
    serve_http(stream, connection, &names, server).await
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: &Connection,
    client_names: &[String],
    server: &Server,
) -> anyhow::Result<()> {
    let service = service_fn(|request| async move {
        connection.begin_request();
        // Yielding keeps pipelined requests from starving the other tasks on this thread.
        yield_now().await;
        Ok::<_, Infallible>(routes::respond(request, connection, client_names, server).await)
    });
    http1::Builder::new()
        .max_buf_size(MAX_HEAD_BYTES)
        .header_read_timeout(None)
        // A client such as `printf … | nc` shuts down its sending side before it reads the answer.
        .half_close(true)
        // Without vectored writes, hyper copies a body into its own buffer, where
        // `Connection::charge` cannot count it.
        .writev(true)
        .serve_connection(TokioIo::new(stream), service)
        .await?;
    Ok(())
}
