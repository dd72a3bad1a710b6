//! Remembers when each address last came and went between two reads, which neither read shows.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Instant;

use ipnet::IpNet;

use crate::model::facts::key::Key;
use crate::model::history::Entry;
use crate::model::network::route::RouteKind;

/// The largest number of blips that are remembered. The oldest is forgotten first.
const MAX_BLIPS: usize = 256;

/// The time of the last blip of each address or `local` route, the newest first.
#[derive(Clone, Debug, Default)]
pub struct AddressBlips(VecDeque<(IpNet, Instant)>);

impl AddressBlips {
    pub fn note(&mut self, entries: &[Entry], now: Instant) {
        let keys = entries.iter().filter(|entry| entry.transient).flat_map(|entry| &entry.key);
        for key in keys {
            let prefix = match key {
                Key::Address(_, cidr, _) => cidr.addr().into(),
                Key::Route(route) if route.kind == RouteKind::Local => route.slot.destination,
                _ => continue,
            };
            self.0.retain(|(other, _)| *other != prefix);
            self.0.truncate(MAX_BLIPS - 1);
            self.0.push_front((prefix, now));
        }
    }

    /// Returns when this address last had a blip.
    pub fn last(&self, ip: IpAddr) -> Option<Instant> {
        self.0.iter().find(|(prefix, _)| prefix.contains(&ip)).map(|(_, time)| *time)
    }
}
