//! Asks for single links, and for the addresses and neighbours of one link. A walk needs only a few of
//! these, and on a node with thousands of links a full dump would take longer than all the rest.

use std::io;

use anyhow::Result;
use rtnetlink::packet_core::DefaultNla;

use super::attributes::{Decoded, Payload, array_at, ip, u16_at, u32_at};
use super::constants::{GET, RTM_NEWADDR, RTM_NEWLINK};
use super::socket::{Connection, MAX_MESSAGE_BYTES, emit};
use super::{address, link};
use crate::model::limits::Limit;
use crate::model::network::name::{Name, unescape};
use crate::model::network::{Address, Link, LinkId};
use crate::model::walk::host::Neighbour;

const RTM_GETNEIGH: u16 = 30;
const AF_BRIDGE: u8 = 7;
const IFLA_IFNAME: u16 = 3;
const IFLA_EXT_MASK: u16 = 29;
const RTEXT_FILTER_SKIP_STATS: u32 = 8;
const NDA_DST: u16 = 1;
const NDA_LLADDR: u16 = 2;
const NDA_IFINDEX: u16 = 8;
const NDA_MASTER: u16 = 9;
/// The size of `ndmsg`.
const NEIGHBOUR_BYTES: usize = 12;
/// The states `NUD_NOARP` and `NUD_PERMANENT`, in which the kernel never asks for the MAC.
const NEVER_ASKED: u16 = 0x40 | 0x80;
const MAX_NEIGHBOURS: usize = 16_384;

pub struct Objects(Connection);

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    emit(&DefaultNla::new(kind, value.into()))
}

impl Objects {
    pub fn open() -> Result<Self> {
        Connection::open(MAX_MESSAGE_BYTES).map(Self)
    }

    pub fn link(&mut self, id: LinkId) -> Option<Link> {
        self.ask_for_link(id, Vec::new())
    }

    pub fn link_named(&mut self, name: &Name) -> Option<Link> {
        self.ask_for_link(0, attribute(IFLA_IFNAME, &[unescape(name), vec![0]].concat()))
    }

    fn ask_for_link(&mut self, id: LinkId, name: Vec<u8>) -> Option<Link> {
        let no_statistics = attribute(IFLA_EXT_MASK, &RTEXT_FILTER_SKIP_STATS.to_ne_bytes());
        let request = [&[0; 4][..], &id.to_ne_bytes(), &[0; 8], &no_statistics, &name].concat();
        link::decode(Payload {
            bytes: self.0.ask(RTM_NEWLINK + GET, &request).ok()?,
            truncated: false,
        })
        .ok()?
    }

    pub fn addresses(link: Option<LinkId>) -> Result<Vec<Address>> {
        let request = [[0; 4], link.unwrap_or(0).to_ne_bytes()].concat();
        Self::open()?.0.list(
            RTM_NEWADDR + GET,
            &request,
            Limit::Addresses.maximum(),
            address::decode,
        )
    }

    pub fn neighbours(link: LinkId) -> Result<Vec<Neighbour>> {
        let request =
            [vec![0; NEIGHBOUR_BYTES], attribute(NDA_IFINDEX, &link.to_ne_bytes())].concat();
        Self::open()?.0.list(RTM_GETNEIGH, &request, MAX_NEIGHBOURS, decode_neighbour)
    }

    /// Looks a MAC up in a bridge's forwarding table.
    pub fn port_of(&mut self, bridge: LinkId, mac: [u8; 6]) -> io::Result<LinkId> {
        let mut request = vec![0; NEIGHBOUR_BYTES];
        request[0] = AF_BRIDGE;
        request.extend(
            [attribute(NDA_LLADDR, &mac), attribute(NDA_MASTER, &bridge.to_ne_bytes())].concat(),
        );
        u32_at(self.0.ask(RTM_GETNEIGH, &request)?, 4)
            .map_err(|_| io::ErrorKind::InvalidData.into())
    }
}

fn decode_neighbour(payload: Payload) -> Decoded<Option<Neighbour>> {
    let (header, values) = payload.split::<NEIGHBOUR_BYTES>()?;
    let (mut address, mut mac) = (None, None);
    for (kind, value) in values.flatten() {
        match kind {
            NDA_DST => address = ip(header[0], value).ok(),
            NDA_LLADDR => mac = array_at(value, 0).ok(),
            _ => {}
        }
    }
    let is_permanent = u16_at(header, 8)? & NEVER_ASKED != 0;
    Ok(address.map(|address| Neighbour { address, mac, is_permanent }))
}
