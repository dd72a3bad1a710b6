//! When each address last came and went between two reads, which no read shows.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Instant;

use ipnet::IpNet;

use crate::model::facts::key::Key;
use crate::model::history::Entry;
use crate::model::network::route::RouteKind;

const MAX_LEN: usize = 256;

/// The newest first.
#[derive(Clone, Debug, Default)]
pub struct AddressBlips(VecDeque<(IpNet, Instant)>);

impl AddressBlips {
    pub fn note(&mut self, entries: &[Entry], now: Instant) {
        let keys = entries.iter().filter(|entry| entry.transient).flat_map(|entry| &entry.key);
        for key in keys {
            let held = match key {
                Key::Address(_, cidr, _) => cidr.addr().into(),
                Key::Route(route) if route.kind == RouteKind::Local => route.slot.destination,
                _ => continue,
            };
            self.0.retain(|(other, _)| *other != held);
            self.0.truncate(MAX_LEN - 1);
            self.0.push_front((held, now));
        }
    }

    pub fn last(&self, ip: IpAddr) -> Option<Instant> {
        self.0.iter().find(|(held, _)| held.contains(&ip)).map(|(_, time)| *time)
    }
}
