//! Opens the listening sockets for `--web.listen-address`.
//!
//! A broken network must not keep the daemon from starting, since that is what it is there to
//! report. So it listens on an address that the node lacks, and waits for a name to resolve.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use tokio::net::lookup_host;
use tokio::time::sleep;

const BACKLOG: i32 = 1024;
/// This bounds the kernel memory that a client can hold by not reading.
const SEND_BUFFER_BYTES: usize = 64 * 1024;
/// The kernel drops a client that takes no data for this long, so the server needs no timer for it.
const STALLED_READER_MILLISECONDS: u32 = 30_000;
/// The pause between two attempts to resolve a name.
const RESOLVE_RETRY: Duration = Duration::from_secs(5);

/// What one `--web.listen-address` has led to.
#[derive(Debug)]
pub enum Listener {
    Open(Vec<TcpListener>),
    /// A `name:port` whose name has no address yet.
    Unresolved(String),
}

impl Listener {
    /// The inodes by which the kernel's list of sockets names these.
    pub fn inodes(&self) -> Vec<u64> {
        match self {
            Self::Open(sockets) => sockets
                .iter()
                .filter_map(|socket| Some(rustix::fs::fstat(socket).ok()?.st_ino))
                .collect(),
            Self::Unresolved(_) => Vec::new(),
        }
    }

    /// Returns the sockets, after waiting for the name if need be.
    pub(super) async fn into_sockets(self) -> Vec<TcpListener> {
        let address = match self {
            Self::Open(sockets) => return sockets,
            Self::Unresolved(address) => address,
        };
        loop {
            sleep(RESOLVE_RETRY).await;
            if let Ok(candidates) = lookup_host(&address).await {
                return listen_on_each(&address, candidates)
                    .inspect(|_| log::info!("listening on {address}"))
                    .inspect_err(|error| log::error!("{error}"))
                    .unwrap_or_default();
            }
        }
    }
}

/// Listens on `host:port`, or on every address of both families for `:port`.
pub fn bind(address: &str) -> Result<Listener> {
    let address = address.trim();
    let parts = address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    if let Some(("", port)) = parts {
        let socket = listen_everywhere(port).map_err(|error| explain(address, &error))?;
        return Ok(Listener::Open(vec![socket]));
    }
    match address.to_socket_addrs() {
        Ok(candidates) => listen_on_each(address, candidates).map(Listener::Open),
        Err(error) if parts.is_some_and(|(host, _)| is_host_name(host)) => {
            log::warn!("cannot listen on {address} until its name resolves: {error}");
            Ok(Listener::Unresolved(address.to_owned()))
        }
        Err(_) => bail!(
            "{address:?} is not a listen address: \
             write :10947, 192.0.2.10:10947 or [2001:db8::10]:10947"
        ),
    }
}

/// Whether the text could ever resolve, unlike a mistyped address.
fn is_host_name(host: &str) -> bool {
    host.contains(char::is_alphabetic)
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn explain(address: &str, error: &io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "cannot listen on {address}: the port is already in use; choose another with \
             --web.listen-address"
        ),
        _ => anyhow!("cannot listen on {address}: {error}"),
    }
}

/// Listens on both families with one IPv6 socket, or on IPv4 alone if the machine has no IPv6.
fn listen_everywhere(port: u16) -> io::Result<TcpListener> {
    match listen((Ipv6Addr::UNSPECIFIED, port).into()) {
        Err(error) if lacks_family(&error) => listen((Ipv4Addr::UNSPECIFIED, port).into()),
        result => result,
    }
}

/// Listens on each address of a host. A family that the kernel lacks is skipped, since a name such
/// as `localhost` has both.
fn listen_on_each(
    address: &str,
    candidates: impl Iterator<Item = SocketAddr>,
) -> Result<Vec<TcpListener>> {
    let mut results: Vec<io::Result<TcpListener>> =
        candidates.collect::<BTreeSet<SocketAddr>>().into_iter().map(listen).collect();
    if results.iter().any(Result::is_ok) {
        results.retain(|result| !result.as_ref().is_err_and(lacks_family));
    }
    results.into_iter().map(|result| result.map_err(|error| explain(address, &error))).collect()
}

fn lacks_family(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::AFNOSUPPORT)
}

/// Opens one listening socket. Accepted connections inherit the options that are set here.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(family, SocketType::STREAM, flags, None)?;
    if address.is_ipv6() {
        // Take IPv4 connections too, whatever net.ipv6.bindv6only says.
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    sockopt::set_socket_reuseaddr(&socket, true)?;
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_socket_send_buffer_size(&socket, SEND_BUFFER_BYTES)?;
    sockopt::set_tcp_user_timeout(&socket, STALLED_READER_MILLISECONDS)?;
    match net::bind(&socket, &address) {
        Err(Errno::ADDRNOTAVAIL) => {
            log::warn!("this node lacks {}; netdrift answers there once it is back", address.ip());
            // Despite its name, this option covers IPv6 too.
            sockopt::set_ip_freebind(&socket, true)?;
            net::bind(&socket, &address)?;
        }
        bound => bound?,
    }
    net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}
