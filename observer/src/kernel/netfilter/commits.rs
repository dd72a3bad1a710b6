//! A subscription to the events of nftables, for a kernel that allows no fentry.
//!
//! The socket's eBPF filter names the writer of each commit, and the events say what it touched. But
//! while anyone subscribes, the kernel builds a message for every rule that is added or deleted. For
//! a large ruleset that takes a gigabyte, so the subscription is only for small ones.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result};
use aya::programs::ProgramFd;
use rustix::io::Errno;
use rustix::net::RecvFlags;

use super::channel::Channel;
use super::message::Attributes;
use crate::kernel::netlink::messages;
use crate::kernel::sys::{self, confined::Operation};
use crate::model::firewall::writers::{Touched, touched_name};

/// The low byte of the type of the message that ends a commit.
const NEW_GENERATION: u8 = 15;
/// The most chains and sets that are remembered of one commit.
const MAX_TOUCHED: usize = 256;
/// The receive buffer that the socket asks for. The kernel caps it at `net.core.rmem_max`.
const QUEUE_BYTES: usize = 2 << 20;
/// About how many events the kernel puts into one datagram.
const EVENTS_PER_DATAGRAM: usize = 10;

pub struct Commits {
    socket: OwnedFd,
    /// What the commit in progress has touched, or `None` if that is not known in full.
    touched: Option<Touched>,
    /// How many events the commit in progress has sent.
    events: usize,
    /// How many datagrams the socket has had no room for so far.
    drops: u32,
}

/// What one call of `Commits::take` found.
#[derive(Default)]
pub struct Taken {
    pub any: bool,
    /// The generation of each commit that is known in full, and what it touched.
    pub commits: Vec<(u32, Touched)>,
    /// The most events that one commit sent. Those that the socket had no room for count too.
    pub most_events: usize,
}

impl Commits {
    pub fn subscribe(channel: &mut Channel, filter: &ProgramFd) -> Result<Self> {
        let socket =
            channel.call(Operation::Subscribe, 0, &[])?.1.context("no file descriptor is free")?;
        sys::attach_program(&socket, filter)?;
        rustix::net::sockopt::set_socket_recv_buffer_size(&socket, QUEUE_BYTES)?;
        Ok(Self { socket, touched: Some(Touched::new()), events: 0, drops: 0 })
    }

    /// Takes the waiting events, but no more than `max_events` of one commit.
    pub fn take(&mut self, max_events: usize) -> Taken {
        let (mut taken, mut buffer) = (Taken::default(), vec![0; 32 << 10]);
        while taken.most_events <= max_events {
            let length = match rustix::net::recv(&self.socket, &mut buffer[..], RecvFlags::DONTWAIT)
            {
                Ok((length, _)) => length,
                Err(Errno::NOBUFS) => {
                    // What is still queued came before the loss, so no commit's events are whole.
                    while rustix::net::recv(&self.socket, &mut buffer[..], RecvFlags::DONTWAIT)
                        .is_ok()
                    {}
                    let drops = sys::socket_drops(&self.socket).unwrap_or(0);
                    let lost = drops.wrapping_sub(std::mem::replace(&mut self.drops, drops));
                    taken.most_events = taken.most_events.max(lost as usize * EVENTS_PER_DATAGRAM);
                    (self.touched, self.events, taken.any) = (None, 0, true);
                    continue;
                }
                Err(_) => break,
            };
            for message in messages(&buffer[..length]).flatten() {
                self.note(message.message_type() as u8, message.payload(), &mut taken);
            }
        }
        taken
    }

    fn note(&mut self, kind: u8, payload: &[u8], taken: &mut Taken) {
        let (family, message) = Attributes::of_message(payload).unwrap_or_default();
        self.events += 1;
        taken.most_events = taken.most_events.max(self.events);
        if kind == NEW_GENERATION {
            (taken.any, self.events) = (true, 0);
            taken.commits.extend(message.u32(1).zip(self.touched.replace(Touched::new())));
            return;
        }
        // The first kinds are about tables, and the next about chains. All others name their chain,
        // set or object in their second attribute.
        let name = match kind {
            0..=2 | 26 => None,
            3..=5 | 27 => message.name(3),
            _ => message.name(2),
        };
        if let Some((touched, table)) = self.touched.as_mut().zip(message.table(family)) {
            touched.insert(touched_name(table, &name.unwrap_or_default()));
        }
        self.touched.take_if(|touched| touched.len() > MAX_TOUCHED);
    }
}

impl AsFd for Commits {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
