//! Asks for the entries and the counters of the neighbour table, and follows the entries of the gateways.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::attributes::{Decoded, Payload, array_at, ip, nested, u16_at, u32_at};
use super::classic_filter;
use super::constants::{AF_BRIDGE, AF_INET, AF_INET6, GET, HEADER_BYTES, RTM_NEWNEIGH};
use super::message::messages;
use super::socket::{Connection, attribute};
use crate::kernel::sys;
use crate::model::event::Content;
use crate::model::network::LinkId;
use crate::model::network::link::Mac;
use crate::model::network::neighbour::{Neighbour, NeighbourState};

const RTM_GETNEIGHTBL: u16 = 66;
const NDA_DST: u16 = 1;
const NDA_LLADDR: u16 = 2;
const NDA_PROBES: u16 = 4;
const NDA_IFINDEX: u16 = 8;
const NDA_MASTER: u16 = 9;
const NDTA_THRESH3: u16 = 4;
const NDTA_STATS: u16 = 7;
/// Where `ndt_stats` holds `ndts_table_fulls`.
const TABLE_FULLS_OFFSET: usize = 80;
/// The size of `ndmsg`.
const NEIGHBOUR_BYTES: usize = 12;
const NUD_INCOMPLETE: u16 = 0x01;
const NUD_REACHABLE: u16 = 0x02;
const NUD_FAILED: u16 = 0x20;
const NUD_NOARP: u16 = 0x40;
const NUD_PERMANENT: u16 = 0x80;
const NTF_EXT_LEARNED: u8 = 0x10;
/// The kernel counts three requests to a known MAC first, and its broadcasts after those. This count is reached with the
/// second broadcast.
const SECOND_BROADCAST: u32 = 5;
/// The kernel sends its second request after a second.
const ANSWER_TIME: Duration = Duration::from_millis(1500);
const MAX_NEIGHBOURS: usize = 16_384;
const PIECE_BYTES: usize = 32 * 1024;

pub struct NeighbourTable(Connection);

impl NeighbourTable {
    pub fn open() -> Result<Self> {
        Connection::open(PIECE_BYTES).map(Self)
    }

    /// Returns one entry, if the table has it.
    pub fn entry(&mut self, link: LinkId, address: IpAddr) -> io::Result<Option<Neighbour>> {
        let (family, bytes): (u8, Vec<u8>) = match address {
            IpAddr::V4(address) => (AF_INET, address.octets().into()),
            IpAddr::V6(address) => (AF_INET6, address.octets().into()),
        };
        let request = [header(family, link), attribute(NDA_DST, &bytes)].concat();
        match self.0.ask(RTM_NEWNEIGH + GET, &request) {
            Ok(bytes) => Ok(decode(Payload { bytes, truncated: false }).ok().flatten()),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Like `entry`, but waits a moment for the answer to a request that the kernel has just sent. Under traffic a dead
    /// neighbour spends a third of its time in that state.
    pub fn answered_entry(
        &mut self,
        link: LinkId,
        address: IpAddr,
    ) -> io::Result<Option<Neighbour>> {
        let end = Instant::now() + ANSWER_TIME;
        loop {
            match self.entry(link, address)? {
                Some(entry) if entry.state == NeighbourState::Asked && Instant::now() < end => {
                    sleep(ANSWER_TIME / 30)
                }
                entry => return Ok(entry),
            }
        }
    }

    pub fn entries_on(self, link: LinkId) -> Result<Vec<Neighbour>> {
        let request = [header(0, 0), attribute(NDA_IFINDEX, &link.to_ne_bytes())].concat();
        self.0.list(RTM_NEWNEIGH + GET, &request, MAX_NEIGHBOURS, decode)
    }

    /// Returns up to `max` permanent entries of the links that are wanted.
    pub fn permanent_entries(
        self,
        is_wanted: impl Fn(LinkId) -> bool,
        max: usize,
    ) -> Result<Vec<Neighbour>> {
        let is_kept =
            |entry: &Neighbour| entry.state == NeighbourState::Permanent && is_wanted(entry.link);
        self.0.list(RTM_NEWNEIGH + GET, &header(0, 0), max, |payload| {
            Ok(decode(payload)?.filter(is_kept))
        })
    }

    /// Looks a MAC up in a bridge's forwarding table.
    pub fn port_of(&mut self, bridge: LinkId, mac: Mac) -> Option<LinkId> {
        let (mac, bridge) =
            (attribute(NDA_LLADDR, &mac), attribute(NDA_MASTER, &bridge.to_ne_bytes()));
        let request = [header(AF_BRIDGE, 0), mac, bridge].concat();
        u32_at(self.0.ask(RTM_NEWNEIGH + GET, &request).ok()?, 4).ok()
    }
}

fn header(family: u8, link: LinkId) -> Vec<u8> {
    [[family, 0, 0, 0], link.to_ne_bytes(), [0; 4]].concat()
}

/// Returns how often a family's table has refused an entry, and its `gc_thresh3`. All namespaces share both. A kernel that
/// lacks the family gives `None`.
pub fn refusals_and_size(family: u8) -> Result<Option<(u64, u64)>> {
    // The table comes first in the dump, and the parameters of every link after it.
    let mut connection = Connection::open(4096)?;
    let piece = connection.first_piece(RTM_GETNEIGHTBL, &[family, 0, 0, 0])?;
    let counters = || {
        let values = messages(piece).next()?.ok()?.into_inner().get(HEADER_BYTES + 4..)?;
        let refusals = array_at(nested(values, NDTA_STATS).next()?, TABLE_FULLS_OFFSET).ok()?;
        let size = u32_at(nested(values, NDTA_THRESH3).next()?, 0).ok()?;
        Some((u64::from_ne_bytes(refusals), size.into()))
    };
    Ok(counters())
}

fn decode(payload: Payload) -> Decoded<Option<Neighbour>> {
    let (header, values) = payload.split::<NEIGHBOUR_BYTES>()?;
    let (mut address, mut mac, mut probes) = (None, None, 0);
    for (kind, value) in values.flatten().filter(|_| matches!(header[0], AF_INET | AF_INET6)) {
        match kind {
            NDA_DST => address = ip(header[0], value).ok(),
            NDA_LLADDR => mac = value.try_into().ok(),
            NDA_PROBES => probes = u32_at(value, 0)?,
            _ => {}
        }
    }
    let (link, has_asked_all) = (u32_at(header, 4)?, probes >= SECOND_BROADCAST);
    let state = match u16_at(header, 8)? {
        NUD_PERMANENT if header[10] & NTF_EXT_LEARNED == 0 => NeighbourState::Permanent,
        NUD_PERMANENT | NUD_NOARP => NeighbourState::NeverAsked,
        NUD_REACHABLE => NeighbourState::Reachable,
        NUD_INCOMPLETE if has_asked_all => NeighbourState::Unanswered,
        NUD_INCOMPLETE => NeighbourState::Asked,
        NUD_FAILED => NeighbourState::Failed { has_asked_all },
        _ => NeighbourState::Unconfirmed,
    };
    Ok(address.map(|address| Neighbour { link, address, mac, state }))
}

pub(super) fn content(payload: Payload, is_deleted: bool) -> Option<Content> {
    let Neighbour { link, address, mac, state } = decode(payload).ok()??;
    let permanent_mac = mac.filter(|_| !is_deleted && state == NeighbourState::Permanent);
    Some(Content::Neighbour { link, address, permanent_mac })
}

/// A subscription to the entries of a few addresses. The kernel drops all other messages.
pub struct Subscription(Connection);

impl Subscription {
    pub fn open() -> Result<Self> {
        let subscription = Self(Connection::open(4096)?);
        subscription.follow(&[])?;
        subscription.0.listen_to(libc::RTNLGRP_NEIGH).context("cannot subscribe to neighbours")?;
        Ok(subscription)
    }

    /// Follows these addresses. The messages of one that has a MAC here are dropped for as long as it keeps that MAC.
    pub fn follow(&self, addresses: &[(IpAddr, Option<Mac>)]) -> Result<()> {
        sys::set_socket_filter(&self.0, &classic_filter::for_neighbours(addresses))
            .context("cannot filter the neighbours' events")
    }

    /// Takes the waiting entries, without those that a request has set or deleted.
    pub fn take(&mut self) -> Vec<Neighbour> {
        let mut entries: Vec<Neighbour> = Vec::new();
        loop {
            match self.0.receive() {
                Ok((datagram, _)) => {
                    entries.extend(messages(datagram).flatten().filter_map(|message| {
                        let payload = Payload { bytes: message.payload(), truncated: false };
                        let is_kernels =
                            (message.message_type(), message.port_number()) == (RTM_NEWNEIGH, 0);
                        decode(payload).ok()?.filter(|_| is_kernels)
                    }))
                }
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {}
                Err(_) => return entries,
            }
        }
    }
}

impl AsFd for Subscription {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
