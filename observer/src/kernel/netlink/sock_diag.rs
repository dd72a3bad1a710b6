//! Lists the node's TCP and UDP sockets, as `ss` does. That needs no capability.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use rtnetlink::sys::protocols::NETLINK_SOCK_DIAG;

use super::attributes::{Decoded, Payload, Undecodable, array_at, ip, u32_at};
use super::constants::{AF_INET, AF_INET6};
use super::socket::Connection;
use crate::model::harm::sockets::{Established, MAX_SOCKETS};
use crate::model::walk::host::{Listener, Transport};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The sizes of `inet_diag_req_v2` and `inet_diag_msg`.
const REQUEST_BYTES: usize = 56;
const ANSWER_BYTES: usize = 72;
const PIECE_BYTES: usize = 32 << 10;

const INET_DIAG_SKV6ONLY: u16 = 11;
const INET_DIAG_CGROUP_ID: u16 = 21;
const INET_DIAG_SOCKOPT: u16 = 22;
/// The bits for `IP_FREEBIND` and `IP_TRANSPARENT`, in the first byte of `inet_diag_sockopt`.
const BINDS_ANY_ADDRESS: u8 = 0x04 | 0x20;

pub const FAMILIES: [u8; 2] = [AF_INET, AF_INET6];

const TCP_CLOSE: u32 = 7;
const TCP_LISTEN: u32 = 10;
/// The states of a connection whose handshake has succeeded: `ESTABLISHED`, both `FIN_WAIT`s, `TIME_WAIT`
/// and `CLOSE_WAIT`.
const CONNECTED: u32 = 1 << 1 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 8;

/// The sockets that take connections, on one port or on all, up to `MAX_SOCKETS` of each family.
pub fn listeners(transport: Transport, port: Option<u16>) -> Result<Vec<Listener>> {
    // A UDP socket that is not connected counts as closed.
    let state = if transport == Transport::Tcp { TCP_LISTEN } else { TCP_CLOSE };
    let [ipv4, ipv6] =
        FAMILIES.map(|family| list(family, transport, 1 << state, port.unwrap_or(0)));
    Ok(ipv4?
        .into_iter()
        .chain(ipv6?)
        .map(|(socket, _)| socket)
        .filter(|socket| socket.address.port() != 0)
        .collect())
}

pub fn connections(family: u8) -> Result<Vec<Established>> {
    let established = |(socket, remote): (Listener, SocketAddr)| Established {
        local: socket.address,
        remote,
        user: Some(socket.user).filter(|_| socket.inode != 0),
        is_bound_to_device: socket.device.is_some(),
    };
    Ok(list(family, Transport::Tcp, CONNECTED, 0)?.into_iter().map(established).collect())
}

/// Returns each socket with its remote address.
fn list(
    family: u8,
    transport: Transport,
    states: u32,
    port: u16,
) -> Result<Vec<(Listener, SocketAddr)>> {
    let mut request =
        [&[family, transport.number(), 0, 0][..], &states.to_ne_bytes(), &port.to_be_bytes()]
            .concat();
    request.resize(REQUEST_BYTES, 0);
    let decode = |payload: Payload| decode(transport, payload).map(Some);
    Connection::open_for(NETLINK_SOCK_DIAG, PIECE_BYTES)?
        .list(SOCK_DIAG_BY_FAMILY, &request, MAX_SOCKETS, decode)
        .with_context(|| format!("the kernel does not list {transport} sockets"))
}

fn decode(transport: Transport, payload: Payload) -> Decoded<(Listener, SocketAddr)> {
    let (header, values) = payload.split::<ANSWER_BYTES>()?;
    // An IPv6 socket that talks IPv4 has mapped addresses.
    let end = |address: usize, port: usize| {
        let address = ip(header[0], &header[address..])?.to_canonical();
        Ok::<SocketAddr, Undecodable>(SocketAddr::new(
            address,
            u16::from_be_bytes(array_at(header, port)?),
        ))
    };
    let mut socket = Listener {
        transport,
        address: end(8, 4)?,
        is_dual_stack: false,
        device: Some(u32_at(header, 40)?).filter(|link| *link != 0),
        user: u32_at(header, 64)?,
        is_freebind: false,
        cgroup: None,
        is_own: false,
        inode: u32_at(header, 68)?,
    };
    for (kind, value) in values.flatten() {
        match (kind, value) {
            (INET_DIAG_SKV6ONLY, [0]) => {
                socket.is_dual_stack =
                    socket.address.is_ipv6() && socket.address.ip().is_unspecified()
            }
            (INET_DIAG_CGROUP_ID, _) => {
                socket.cgroup = Some(u64::from_ne_bytes(array_at(value, 0)?))
            }
            (INET_DIAG_SOCKOPT, [flags, ..]) => socket.is_freebind = flags & BINDS_ANY_ADDRESS != 0,
            _ => {}
        }
    }
    Ok((socket, end(24, 6)?))
}
