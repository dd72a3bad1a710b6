//! Reads the part of a large table that events may have changed, and takes the rest from the last
//! read.

use std::collections::BTreeSet;

use anyhow::Result;

use super::pass::{Pass, has_code};
use super::table::{Table, link_request};
use crate::kernel::netlink::socket::{Connection, MAX_MESSAGE_BYTES};
use crate::kernel::netlink::{self, GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE, RTM_NEWRULE};
use crate::model::event::Item;
use crate::model::network::{LinkId, Network};
use crate::model::pair::Pair;
use crate::model::reads::touched::Reread;
use crate::model::shared::SharedMap;
use crate::model::subset::Subset;

/// A request for one link costs as much as this many links in a full dump.
const LINKS_PER_REQUEST: usize = 3;
/// A request for one link's addresses costs as much as this many addresses in a full dump.
const ADDRESSES_PER_REQUEST: usize = 50;

impl Pass<'_> {
    /// Reads a table of `size` entries in part. Returns whether the result is complete, or `None`
    /// if the table needs a full dump.
    pub(super) fn reread(
        &mut self,
        table: Table,
        size: usize,
        reread: &Reread,
    ) -> Result<Option<bool>> {
        let touched = &reread.touched;
        let if_cheaper = |links: &Subset<LinkId>, cost: usize| {
            links.get().filter(|links| links.len() * cost < size).cloned()
        };
        match table.kind {
            RTM_NEWLINK => if_cheaper(&touched.links, LINKS_PER_REQUEST)
                .map(|ids| self.reread_links(&ids))
                .transpose(),
            RTM_NEWADDR => {
                let ids = if_cheaper(&touched.addresses, ADDRESSES_PER_REQUEST);
                ids.map(|ids| self.reread_addresses(table, ids, &reread.last)).transpose()
            }
            RTM_NEWROUTE => match &reread.slots {
                Some(slots) => self.reread_routes(table, slots, &reread.last),
                None => Ok(None),
            },
            RTM_NEWRULE => Ok((!touched.rules).then_some(true)),
            _ => Ok((!touched.nexthops).then_some(true)),
        }
    }

    fn reread_links(&mut self, asked: &BTreeSet<LinkId>) -> Result<bool> {
        let (mut connection, mut is_whole) = (Connection::open(MAX_MESSAGE_BYTES)?, true);
        for id in asked {
            let answer = match connection.ask_for_message(RTM_NEWLINK + GET, &link_request(*id)) {
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
                answer => answer?,
            };
            match netlink::decode(answer, &[]).map(|message| Some(message?.item)) {
                Ok(Some(link @ Item::Link(_))) => self.add([link].into_iter()),
                _ => (self.reading.undecodable, is_whole) = (self.reading.undecodable + 1, false),
            }
        }
        self.renew(Table::LINKS, |id| asked.contains(&id), |_| false)?;
        Ok(is_whole)
    }

    fn reread_addresses(
        &mut self,
        table: Table,
        mut asked: BTreeSet<LinkId>,
        last: &Network,
    ) -> Result<bool> {
        let mut is_whole = true;
        for link in &asked {
            match self.dump(table, &table.request_for_addresses_on(*link)) {
                Err(error) if has_code(&error, &[libc::ENODEV]) => {}
                dumped => is_whole &= dumped?.0,
            }
        }
        let links = SharedMap::differences(Pair::new(&last.links, &self.reading.network.links));
        asked.extend(links.filter(|(_, links)| links.new.is_none()).map(|(id, _)| *id));
        self.renew(table, |id| asked.contains(&id), |_| false)?;
        Ok(is_whole)
    }
}
