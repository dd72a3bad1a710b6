//! Asks for single links, and for the addresses of one link. A walk needs only a few of
//! these, and on a node with thousands of links a full dump would take longer than all the rest.

use anyhow::Result;

use super::attributes::Payload;
use super::constants::{GET, RTM_NEWADDR, RTM_NEWLINK};
use super::socket::{Connection, MAX_MESSAGE_BYTES, attribute};
use super::{address, link};
use crate::model::limits::Limit;
use crate::model::network::name::{Name, unescape};
use crate::model::network::{Address, Link, LinkId};

const IFLA_IFNAME: u16 = 3;
const IFLA_EXT_MASK: u16 = 29;
const RTEXT_FILTER_SKIP_STATS: u32 = 8;

pub struct Objects(Connection);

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
}
