//! Netlink sockets, for requests, dumps and events.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use bytes::{BufMut, BytesMut};
use libc::{
    RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE,
    RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV6_NETCONF, RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE, RTNLGRP_LINK,
    RTNLGRP_NEIGH, RTNLGRP_NEXTHOP, RTNLGRP_TC,
};
use rtnetlink::packet_core::{
    DefaultNla, Emitable, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR,
    NetlinkBuffer,
};
use rtnetlink::sys::protocols::NETLINK_ROUTE;
use rtnetlink::sys::{Socket, SocketAddr};

use super::attributes::{Decoded, Payload, array_at};
use super::constants::HEADER_BYTES;
use super::message::messages;

/// Room for a link with the most altnames that the kernel allows, twice over.
pub const MAX_MESSAGE_BYTES: usize = 128 * 1024;
/// The receive buffer that the event socket asks for. The kernel caps it at `net.core.rmem_max`.
const EVENT_QUEUE_BYTES: i32 = 2 << 20;
/// The multicast groups that the event socket must join. `subscribe` also joins `RTNLGRP_NEXTHOP`
/// where the kernel has it.
const REQUIRED_GROUPS: [u32; 11] = [
    // Links come and go, and change their state, MTU or master. A link that goes down also takes
    // its IPv4 routes with it, and no route message says so.
    RTNLGRP_LINK,
    // Addresses come and go. A deleted IPv4 address can also take routes with it unannounced.
    RTNLGRP_IPV4_IFADDR,
    // Routes are facts themselves, and decide the path to each destination.
    RTNLGRP_IPV4_ROUTE,
    // Policy rules choose the routing table, so they move paths while no route changes.
    RTNLGRP_IPV4_RULE,
    // IPv6 has its own groups for the same three. The address group also tells whether an address
    // has passed duplicate address detection.
    RTNLGRP_IPV6_IFADDR,
    RTNLGRP_IPV6_ROUTE,
    RTNLGRP_IPV6_RULE,
    // These two announce writes to a few sysctls, such as `forwarding` and `rp_filter`. inotify
    // notices a write too, but only a netlink message lets eBPF name the writer.
    RTNLGRP_IPV4_NETCONF,
    RTNLGRP_IPV6_NETCONF,
    // Qdiscs and tc filters.
    RTNLGRP_TC,
    // Permanent neighbours. The socket's filter drops the kernel's own steps for all others.
    RTNLGRP_NEIGH,
];

pub struct Connection {
    socket: Socket,
    buffer: BytesMut,
    /// The size of each receive. The kernel cuts a dump into pieces of this size, up to 32 KiB.
    piece_bytes: usize,
}

impl Connection {
    pub fn open(piece_bytes: usize) -> Result<Self> {
        Self::open_for(NETLINK_ROUTE, piece_bytes)
    }

    pub(super) fn open_for(protocol: isize, piece_bytes: usize) -> Result<Self> {
        let open = || -> io::Result<Socket> {
            let mut socket = Socket::new(protocol)?;
            socket.bind_auto()?;
            socket.connect(&SocketAddr::new(0, 0))?;
            Ok(socket)
        };
        let socket = open().context(
            "cannot open a netlink socket; under systemd, RestrictAddressFamilies= must allow \
             AF_NETLINK",
        )?;
        // Strict checking keeps cached routes out of dumps. Kernels before 4.20 lack it.
        let _ = socket.set_netlink_get_strict_chk(true);
        Ok(Self { socket, buffer: BytesMut::with_capacity(piece_bytes), piece_bytes })
    }

    /// Opens a socket for events. `prepare` runs before any event can arrive, so that it can attach
    /// a filter.
    pub fn subscribe(prepare: impl FnOnce(BorrowedFd) -> Result<()>) -> Result<Self> {
        let connection = Self::open(MAX_MESSAGE_BYTES)?;
        let socket = &connection.socket;
        prepare(socket.as_fd())?;
        socket.set_non_blocking(true)?;
        socket.set_rx_buf_sz(EVENT_QUEUE_BYTES)?;
        for group in REQUIRED_GROUPS {
            socket.add_membership(group).context("cannot subscribe to network changes")?;
        }
        // A route that refers to a nexthop object changes or goes with that object, and there need
        // be no route message. Kernels before 5.3 have no such objects, so a failure is ignored.
        let _ = socket.add_membership(RTNLGRP_NEXTHOP);
        Ok(connection)
    }

    /// Joins a multicast group, and makes the socket non-blocking.
    pub(super) fn listen_to(&self, group: u32) -> io::Result<()> {
        self.socket.set_non_blocking(true)?;
        self.socket.add_membership(group)
    }

    /// Changes the size of later receives.
    ///
    /// The kernel sizes each piece of a dump by the largest receive so far, and makes the first
    /// piece before the next receive. So after an `ask`, the first piece has the old size and the
    /// others have the new size. Choosing the old size thus moves every cut between two pieces.
    pub fn set_piece_bytes(&mut self, piece_bytes: usize) {
        (self.buffer, self.piece_bytes) = (BytesMut::with_capacity(piece_bytes), piece_bytes);
    }

    /// Returns the next datagram, and whether all of it fitted in the buffer.
    pub fn receive(&mut self) -> io::Result<(&[u8], bool)> {
        self.buffer.clear();
        let length = loop {
            match self.socket.recv(&mut (&mut self.buffer).limit(self.piece_bytes), libc::MSG_TRUNC)
            {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                received => break received?,
            }
        };
        Ok((&self.buffer, length <= self.buffer.len()))
    }

    fn send(&self, message_type: u16, flags: u16, payload: &[u8]) -> io::Result<()> {
        let mut request = BytesMut::zeroed(HEADER_BYTES);
        request.put_slice(payload);
        let length = request.len() as u32;
        let mut header = NetlinkBuffer::new(&mut request[..]);
        header.set_length(length);
        header.set_message_type(message_type);
        header.set_flags(NLM_F_REQUEST | flags);
        self.socket.send(&request, 0).map(drop)
    }

    /// Sends a request, and returns the payload of the answer, which may be cut short.
    pub fn ask(&mut self, message_type: u16, payload: &[u8]) -> io::Result<&[u8]> {
        Ok(&self.ask_for_message(message_type, payload)?[HEADER_BYTES..])
    }

    /// Sends a request, and returns the answer with its header.
    pub fn ask_for_message(&mut self, message_type: u16, payload: &[u8]) -> io::Result<&[u8]> {
        self.exchange(message_type, 0, payload)
    }

    /// Starts a dump, and returns only its first piece. The rest stays unread, so the socket is of
    /// no further use.
    pub fn first_piece(&mut self, message_type: u16, payload: &[u8]) -> io::Result<&[u8]> {
        self.exchange(message_type, NLM_F_DUMP, payload)
    }

    fn exchange(&mut self, message_type: u16, flags: u16, payload: &[u8]) -> io::Result<&[u8]> {
        self.send(message_type, flags, payload)?;
        let (answer, _) = self.receive()?;
        let (header, payload) =
            answer.split_at_checked(HEADER_BYTES).ok_or(ErrorKind::InvalidData)?;
        if NetlinkBuffer::new(header).message_type() == NLMSG_ERROR {
            check_code(payload)?;
        }
        Ok(answer)
    }

    /// Runs a dump, and calls `each` with every message and the index of the piece that it came in.
    /// Returns false if the kernel marked the dump as interrupted by a change.
    pub fn dump(
        &mut self,
        message_type: u16,
        payload: &[u8],
        mut each: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<bool> {
        self.send(message_type, NLM_F_DUMP, payload)?;
        let (mut consistent, mut piece) = (true, 0);
        loop {
            let (datagram, whole) = self.receive()?;
            anyhow::ensure!(
                whole,
                "the kernel sent a message of more than {} bytes",
                datagram.len()
            );
            for message in messages(datagram) {
                let message = message.ok().context("the kernel sent a malformed message")?;
                consistent &= message.flags() & NLM_F_DUMP_INTR == 0;
                if matches!(message.message_type(), NLMSG_DONE | NLMSG_ERROR) {
                    check_code(message.payload())?;
                    return Ok(consistent);
                }
                each(piece, message.into_inner())?;
            }
            piece += 1;
        }
    }
}

impl Connection {
    /// Runs a dump, and returns the first `max` things that `decode` makes of its messages. It takes the
    /// connection, since the rest of the dump may stay unread.
    pub(super) fn list<T>(
        mut self,
        message_type: u16,
        payload: &[u8],
        max: usize,
        decode: impl Fn(Payload) -> Decoded<Option<T>>,
    ) -> Result<Vec<T>> {
        let mut found: Vec<T> = Vec::new();
        let dumped = self.dump(message_type, payload, |_, message| {
            found.extend(
                decode(Payload { bytes: &message[HEADER_BYTES..], truncated: false })
                    .ok()
                    .flatten(),
            );
            anyhow::ensure!(found.len() < max, "there are enough");
            Ok(())
        });
        if found.len() < max { dumped.map(|_| found) } else { Ok(found) }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Builds one attribute of a request.
pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    emit(&DefaultNla::new(kind, value.into()))
}

pub fn emit(message: &(impl Emitable + ?Sized)) -> Vec<u8> {
    let mut bytes = vec![0; message.buffer_len()];
    message.emit(&mut bytes);
    bytes
}

/// Checks the error code in an `NLMSG_ERROR` or `NLMSG_DONE` payload. A dump that fails halfway
/// reports its failure only in this code.
fn check_code(payload: &[u8]) -> io::Result<()> {
    match array_at(payload, 0).map(i32::from_ne_bytes) {
        Ok(code @ ..0) => Err(io::Error::from_raw_os_error(code.saturating_neg())),
        _ => Ok(()),
    }
}
