//! The two sides of one comparison, and the judgements that its rules share.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::offers;
use super::offers::{is_link_local, is_local};
use crate::config::NomadConfig;
use crate::model::facts::coverage::Coverage;
use crate::model::network::name::Name;
use crate::model::network::{Address, AddressState, Link, Network};
use crate::model::requirements::declarations::Declared;
use crate::model::requirements::resolved::Resolved;
use crate::schedulers::nomad::state::{NomadState, Offer, in_network};

/// That of an IPv4 address which a host gives itself when no lease comes.
const SELF_ASSIGNED_PREFIX: u8 = 16;

pub struct Comparison<'a> {
    pub network: &'a Network,
    pub coverage: &'a Coverage,
    pub declared: &'a Declared,
    pub resolved: &'a Resolved,
    pub config: &'a NomadConfig,
    pub nomad: &'a NomadState,
    /// Addresses that Nomad learnt after `network` was read, so that their absence proves nothing.
    pub unread: &'a BTreeSet<IpAddr>,
    /// The device on which each address that the agent advertises was last seen.
    pub advertised_on: &'a BTreeMap<IpAddr, Name>,
    /// Nomad's test for bridge support would pass now.
    pub bridge_module_shows: bool,
}

impl Comparison<'_> {
    /// What the agent would offer if it started now.
    pub fn fresh(&self) -> Vec<Offer> {
        offers::at_start(self.network, &self.nomad.agent, &self.nomad.record.offers)
    }

    /// Whether it is an address that works, will stay, and is not a workload's.
    pub fn is_worth_offering(&self, offer: &Offer) -> bool {
        self.coverage.has_device(&offer.device)
            && !self.is_fallback(offer)
            && self.find(offer).is_some_and(|(link, address)| {
                self.coverage.is_usable(link)
                    && address.state == AddressState::Ready
                    && !address.temporary
            })
    }

    /// Whether it is a link-local address that nobody chose, as 169.254.1.1/32 on a dummy link is.
    pub fn is_fallback(&self, offer: &Offer) -> bool {
        let by_cidr = || {
            let host = self.nomad.agent.host_network(&offer.network);
            let mut cidrs = host.into_iter().flat_map(|host| &host.cidrs).flatten();
            cidrs.any(|cidr| is_link_local(cidr.addr()))
        };
        let by_hand = || {
            let length = self.find(offer).map(|(_, address)| address.id.cidr.prefix_len());
            offer.ip.is_ipv4() && length.is_some_and(|length| length != SELF_ASSIGNED_PREFIX)
        };
        is_link_local(offer.ip) && !by_cidr() && !by_hand()
    }

    /// Whether the node has an address in the network that is not a floating one.
    pub fn has_own_address(&self, network: &str, fresh: &[Offer]) -> bool {
        in_network(fresh, network)
            .any(|offer| !self.declared.is_floating(offer.ip) && !self.is_fallback(offer))
    }

    /// Link-local addresses come and go without a read, so they are never judged.
    pub fn is_gone(&self, ip: IpAddr) -> bool {
        !is_link_local(ip) && !self.unread.contains(&ip) && !is_local(self.network, ip)
    }

    /// Nomad's record has one entry for a device. At a reload, chance decides whether that of
    /// its own bridge is the one with the addresses.
    pub fn reload_may_drop(&self, offer: &Offer) -> bool {
        let NomadState { agent, record, .. } = self.nomad;
        record.offers.bridge && offer.device == agent.bridge_device
    }

    fn find(&self, offer: &Offer) -> Option<(&Link, &Address)> {
        let link = offers::link(self.network, &offer.device)?;
        Some((link, self.network.addresses_on(link.id).find(|address| address.ip() == offer.ip)?))
    }
}
