//! Sockets for requests and for events.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use bytes::{BufMut, BytesMut};
use rtnetlink::packet_core::{
    Emitable, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer,
};
use rtnetlink::sys::protocols::NETLINK_ROUTE;
use rtnetlink::sys::{Socket, SocketAddr};

use super::attributes::array_at;
use super::constants::HEADER_BYTES;
use super::message::messages;

/// Room for a link with the most altnames that the kernel allows, twice over.
pub const LARGEST_MESSAGE: usize = 128 * 1024;
/// The kernel caps it at `net.core.rmem_max`.
const EVENT_QUEUE_BYTES: i32 = 2 << 20;
/// Links; addresses, routes and rules for IPv4, and for IPv6; and the sysctls of each.
const GROUPS: [u32; 9] = [1, 5, 7, 8, 9, 11, 19, 24, 25];
const NEXTHOP_GROUP: u32 = 32;

pub struct Connection {
    socket: Socket,
    buffer: BytesMut,
    /// The kernel cuts a dump into pieces of this size, up to 32 KiB.
    piece: usize,
}

impl Connection {
    pub fn open(piece: usize) -> Result<Self> {
        Self::open_for(NETLINK_ROUTE, piece)
    }

    pub(super) fn open_for(protocol: isize, piece: usize) -> Result<Self> {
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
        Ok(Self { socket, buffer: BytesMut::with_capacity(piece), piece })
    }

    /// Opens a socket for events. `prepare` runs before the first can arrive.
    pub fn subscribe(prepare: impl FnOnce(BorrowedFd) -> Result<()>) -> Result<Self> {
        let connection = Self::open(LARGEST_MESSAGE)?;
        let socket = &connection.socket;
        prepare(socket.as_fd())?;
        socket.set_non_blocking(true)?;
        socket.set_rx_buf_sz(EVENT_QUEUE_BYTES)?;
        for group in GROUPS {
            socket.add_membership(group).context("cannot subscribe to network changes")?;
        }
        // Kernels before 5.3 have no nexthop objects.
        let _ = socket.add_membership(NEXTHOP_GROUP);
        Ok(connection)
    }

    pub(super) fn listen_to(&self, group: u32) -> io::Result<()> {
        self.socket.set_non_blocking(true)?;
        self.socket.add_membership(group)
    }

    /// The kernel sizes each piece by the largest receive so far, and makes a dump's first piece
    /// before the next receive. So after an `ask`, this moves every cut of the dump that follows.
    pub fn widen(&mut self, piece: usize) {
        (self.buffer, self.piece) = (BytesMut::with_capacity(piece), piece);
    }

    /// Returns the datagram, and whether it was whole.
    pub fn receive(&mut self) -> io::Result<(&[u8], bool)> {
        self.buffer.clear();
        let length = loop {
            match self.socket.recv(&mut (&mut self.buffer).limit(self.piece), libc::MSG_TRUNC) {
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

    /// Returns the payload of the answer, which may be cut short.
    pub fn ask(&mut self, message_type: u16, payload: &[u8]) -> io::Result<&[u8]> {
        Ok(&self.ask_for_message(message_type, payload)?[HEADER_BYTES..])
    }

    /// As `ask`, with the answer's header.
    pub fn ask_for_message(&mut self, message_type: u16, payload: &[u8]) -> io::Result<&[u8]> {
        self.exchange(message_type, 0, payload)
    }

    /// The start of a dump. The socket is of no further use.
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

    /// As `dump`, with the number of the piece that each message came in.
    pub fn dump_in_pieces(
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

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

pub fn emit(message: &(impl Emitable + ?Sized)) -> Vec<u8> {
    let mut bytes = vec![0; message.buffer_len()];
    message.emit(&mut bytes);
    bytes
}

/// A dump that fails halfway says so only here.
fn check_code(payload: &[u8]) -> io::Result<()> {
    match array_at(payload, 0).map(i32::from_ne_bytes) {
        Ok(code @ ..0) => Err(io::Error::from_raw_os_error(code.saturating_neg())),
        _ => Ok(()),
    }
}
