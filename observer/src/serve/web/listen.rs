//! Opens the listening sockets for `--web.listen-address`.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs},
};

use anyhow::{Context, Result, anyhow};
use rustix::{
    io::Errno,
    net::{self, AddressFamily, SocketFlags, SocketType, sockopt},
};

const BACKLOG: i32 = 1024;
/// This bounds the kernel memory that a client can hold by not reading.
const SEND_BUFFER_BYTES: usize = 64 * 1024;
/// The kernel drops a client that takes no data for this long, so the server needs no timer for it.
const STALLED_READER_MILLISECONDS: u32 = 30_000;

#[derive(Debug)]
pub struct Listeners(Vec<TcpListener>);

impl Listeners {
    /// Returns the bound addresses. Where port 0 was asked for, they have the port that the kernel
    /// chose.
    #[cfg(test)]
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.iter().flat_map(TcpListener::local_addr).collect()
    }

    pub(super) fn into_sockets(self) -> Vec<TcpListener> {
        self.0
    }
}

/// Listens on `host:port`, or on every address of both families for `:port`.
pub fn bind(address: &str) -> Result<Listeners> {
    let address = address.trim();
    let (host, port) = address
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)))
        .with_context(|| {
            format!(
                "{address:?} is not a listen address: \
                 write :10947, 192.0.2.10:10947 or [2001:db8::10]:10947"
            )
        })?;
    let sockets = if host.is_empty() {
        listen_everywhere(port).map(|socket| vec![socket])
    } else {
        listen_on_each(address)
    };
    sockets.map(Listeners).map_err(|error| {
        let cause = match error.kind() {
            ErrorKind::AddrInUse => {
                "the port is already in use; choose another with --web.listen-address".into()
            }
            ErrorKind::AddrNotAvailable => "this machine has no such address".into(),
            _ => error.to_string(),
        };
        anyhow!("cannot listen on {address}: {cause}")
    })
}

/// Listens on both families with one IPv6 socket, or on IPv4 alone if the machine has no IPv6.
fn listen_everywhere(port: u16) -> io::Result<TcpListener> {
    match listen((Ipv6Addr::UNSPECIFIED, port).into()) {
        Err(error) if is_unavailable(&error) => listen((Ipv4Addr::UNSPECIFIED, port).into()),
        result => result,
    }
}

/// Listens on each address that the host resolves to. Addresses that the machine lacks are skipped,
/// since a name such as `localhost` may include a family that is switched off.
fn listen_on_each(address: &str) -> io::Result<Vec<TcpListener>> {
    let mut candidates: Vec<_> = address.to_socket_addrs()?.collect();
    candidates.sort();
    candidates.dedup();
    let mut sockets = Vec::new();
    let mut missing = io::Error::from(ErrorKind::AddrNotAvailable);
    for candidate in candidates {
        match listen(candidate) {
            Ok(socket) => sockets.push(socket),
            Err(error) if is_unavailable(&error) => missing = error,
            Err(error) => return Err(error),
        }
    }
    if sockets.is_empty() {
        return Err(missing);
    }
    Ok(sockets)
}

fn is_unavailable(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL))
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
    net::bind(&socket, &address)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}
