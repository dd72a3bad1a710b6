//! The daemon's end of the channel to the confined child.

use std::io::{self, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Zeroable;
use rtnetlink::packet_core::{NLMSG_DONE, NLMSG_ERROR};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, Shutdown};
use rustix::process::{Pid, WaitOptions, waitpid};
use rustix::thread::{CapabilitySet, capabilities};

use super::message::{Attributes, FAMILY_BYTES};
use crate::kernel::netlink::attributes::array_at;
use crate::kernel::netlink::messages;
use crate::kernel::sys::confined::{
    self, BODY_BYTES, Operation, PIECE_BYTES, Query, Reply, Request,
};

/// How long the child and the kernel have for each answer.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Something that answers the queries of nfnetlink. The fuzz target has one of its own.
pub trait Queries {
    /// Passes the family and the attributes of each message in the answer to `each`, until that
    /// returns false. What does not exist gives no message.
    fn ask(&mut self, query: Query, family: u8, filter: &[(u16, &[u8])], each: Each) -> Result<()>;
}

pub type Each<'a> = &'a mut dyn FnMut(u8, Attributes) -> Result<bool>;

pub struct Channel {
    socket: OwnedFd,
    /// This is `None` once the child has been ended.
    child: Option<Pid>,
    serial: u32,
    /// The socket on which the child asks. It is opened at the first query, since that loads a module.
    answers: Option<OwnedFd>,
    buffer: Vec<u8>,
}

/// The one channel, for the threads that take turns on it.
#[derive(Clone)]
pub struct SharedChannel(Arc<Mutex<Channel>>);

impl SharedChannel {
    pub fn new(channel: Channel) -> Self {
        Self(Arc::new(Mutex::new(channel)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Channel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Channel {
    /// Starts the child. Returns `None` if this process has no right to read the firewall.
    pub fn open() -> Option<Result<Self>> {
        let open = || -> io::Result<Self> {
            let (socket, child) = confined::spawn()?;
            for kind in [Timeout::Send, Timeout::Recv] {
                set_socket_timeout(&socket, kind, Some(TIMEOUT))?;
            }
            Ok(Self {
                socket,
                child: Some(child),
                serial: 0,
                answers: None,
                buffer: vec![0; size_of::<Reply>() + PIECE_BYTES],
            })
        };
        let is_permitted = capabilities(None).ok()?.permitted.contains(CapabilitySet::NET_ADMIN);
        is_permitted.then(|| open().context("cannot start the child process that reads it"))
    }

    /// Ends the child. Every later call fails.
    pub fn end(&mut self) {
        let _ = rustix::net::shutdown(&self.socket, Shutdown::Both);
        if let Some(child) = self.child.take() {
            let _ = rustix::process::kill_process(child, rustix::process::Signal::KILL);
            let _ = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
        }
    }

    /// Has the child do something, and returns the first reply's data and socket.
    pub fn call(
        &mut self,
        operation: Operation,
        argument: u16,
        body: &[u8],
    ) -> io::Result<(&[u8], Option<OwnedFd>)> {
        self.serial = self.serial.wrapping_add(1);
        let mut request = Request {
            serial: self.serial,
            operation: operation as u16,
            argument,
            ..Request::zeroed()
        };
        request.body[..body.len()].copy_from_slice(body);
        retry_on_intr(|| {
            rustix::net::send(&self.socket, bytemuck::bytes_of(&request), SendFlags::NOSIGNAL)
        })
        .map_err(explained)?;
        self.next_reply()
    }

    fn next_reply(&mut self) -> io::Result<(&[u8], Option<OwnedFd>)> {
        loop {
            let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut room);
            let receive = || {
                rustix::net::recvmsg(
                    &self.socket,
                    &mut [IoSliceMut::new(&mut self.buffer)],
                    &mut control,
                    RecvFlags::CMSG_CLOEXEC,
                )
            };
            let length = retry_on_intr(receive).map_err(explained)?.bytes;
            let socket = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
                _ => None,
            });
            let start = self.buffer[..length]
                .get(..size_of::<Reply>())
                .ok_or_else(|| explained(Errno::PIPE))?;
            match bytemuck::pod_read_unaligned(start) {
                Reply { serial, .. } if serial != self.serial => {}
                Reply { errno: 0, .. } => {
                    return Ok((&self.buffer[size_of::<Reply>()..length], socket));
                }
                Reply { errno, .. } => return Err(io::Error::from_raw_os_error(errno)),
            }
        }
    }

    /// Reads the data of all the replies to a call, as one stream.
    pub fn stream(
        &mut self,
        operation: Operation,
        argument: u16,
        body: &[u8],
    ) -> io::Result<impl Read> {
        let end = size_of::<Reply>() + self.call(operation, argument, body)?.0.len();
        Ok(Stream { channel: self, unread: size_of::<Reply>()..end })
    }

    /// Sends a query and passes its answer on. Returns whether all of the answer was taken.
    fn exchange(
        &mut self,
        socket: &OwnedFd,
        query: Query,
        body: &[u8],
        each: Each,
    ) -> Result<bool> {
        self.call(Operation::Ask, query as u16, body)?;
        loop {
            let (_, length) =
                retry_on_intr(|| rustix::net::recv(socket, &mut self.buffer[..], RecvFlags::TRUNC))
                    .map_err(explained)?;
            for message in
                messages(self.buffer.get(..length).context("the kernel's answer is too long")?)
            {
                let message = message.ok().context("the kernel sent a malformed message")?;
                if [NLMSG_DONE, NLMSG_ERROR].contains(&message.message_type()) {
                    return match array_at(message.payload(), 0)
                        .map_or(0, i32::from_ne_bytes)
                        .wrapping_neg()
                    {
                        0 | libc::ENOENT => Ok(true),
                        errno => Err(io::Error::from_raw_os_error(errno).into()),
                    };
                }
                let (family, attributes) = Attributes::of_message(message.payload())?;
                if !each(family, attributes)? || !query.is_dump() {
                    return Ok(!query.is_dump());
                }
            }
        }
    }
}

impl Queries for Channel {
    fn ask(&mut self, query: Query, family: u8, filter: &[(u16, &[u8])], each: Each) -> Result<()> {
        let mut body: Vec<u8> = vec![0; FAMILY_BYTES];
        body[0] = family;
        for (kind, value) in filter {
            body.extend(
                [4 + value.len() as u16, *kind]
                    .into_iter()
                    .flat_map(u16::to_ne_bytes)
                    .chain(value.iter().copied()),
            );
            body.resize(body.len().next_multiple_of(4), 0);
        }
        // The kernel skips an attribute of kind 0, which fills the rest of the fixed length.
        ensure!(body.len() + 4 <= BODY_BYTES, "a name is too long");
        body.extend(((BODY_BYTES - body.len()) as u16).to_ne_bytes());
        let socket = match self.answers.take() {
            Some(socket) => socket,
            None => {
                let Some(socket) = self.call(Operation::Open, 0, &[])?.1 else {
                    bail!("no file descriptor is free");
                };
                set_socket_timeout(&socket, Timeout::Recv, Some(TIMEOUT))?;
                socket
            }
        };
        // A socket with an unfinished answer is not used again.
        if self.exchange(&socket, query, &body, each)? {
            self.answers = Some(socket);
        }
        Ok(())
    }
}

/// The descriptor hangs up when the child ends.
impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.end();
    }
}

pub const CHILD_HAS_ENDED: &str =
    "the child process that reads the firewall has ended; restart netdrift";

fn explained(error: Errno) -> io::Error {
    match error {
        Errno::PIPE | Errno::CONNRESET => io::Error::other(CHILD_HAS_ENDED),
        Errno::AGAIN => io::Error::other(format!("no answer came within {TIMEOUT:?}")),
        other => other.into(),
    }
}

struct Stream<'a> {
    channel: &'a mut Channel,
    /// The part of the channel's buffer that has not been read yet.
    unread: std::ops::Range<usize>,
}

impl Read for Stream<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread =
                size_of::<Reply>()..size_of::<Reply>() + self.channel.next_reply()?.0.len();
        }
        let length = (&self.channel.buffer[self.unread.clone()]).read(room)?;
        self.unread.start += length;
        Ok(length)
    }
}
