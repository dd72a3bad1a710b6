//! The two sides of one comparison, and the tests that its rules share.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::offers;
use super::offers::is_local;
use crate::config::NomadConfig;
use crate::model::facts::coverage::Coverage;
use crate::model::network::name::Name;
use crate::model::network::private::is_link_local;
use crate::model::network::{Address, AddressState, Link, Network};
use crate::model::requirements::declarations::Declared;
use crate::model::requirements::resolved::Resolved;
use crate::schedulers::nomad::state::{NomadState, Offer, in_network};

/// The prefix length of the IPv4 link-local address that a host gives itself when no lease comes.
const SELF_ASSIGNED_PREFIX: u8 = 16;

/// The node's network and netdrift's config on one side, and Nomad's state on the other.
pub struct Comparison<'a> {
    pub network: &'a Network,
    pub coverage: &'a Coverage,
    pub declared: &'a Declared,
    pub resolved: &'a Resolved,
    pub config: &'a NomadConfig,
    pub nomad: &'a NomadState,
    /// The addresses that Nomad learnt after `network` was read. Their absence proves nothing.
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

    /// Whether the offer's address works, will stay, and is not on a workload's or an ignored
    /// device.
    pub fn is_worth_offering(&self, offer: &Offer) -> bool {
        self.coverage.has_device(&offer.device)
            && !self.is_fallback(offer)
            && self.find(offer).is_some_and(|(link, address)| {
                self.coverage.is_usable(link)
                    && address.state == AddressState::Ready
                    && !address.temporary
            })
    }

    /// Whether the offer is a link-local address that nobody chose. An address counts as chosen if
    /// its host network has a link-local CIDR, or if it was added by hand, like 169.254.1.1/32 on a
    /// dummy link.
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

    /// Whether the node has an address in the host network that is neither floating nor a fallback.
    pub fn has_own_address(&self, network: &str, fresh: &[Offer]) -> bool {
        in_network(fresh, network)
            .any(|offer| !self.declared.is_floating(offer.ip) && !self.is_fallback(offer))
    }

    /// Whether the node is known to have lost the address. Link-local addresses come and go without
    /// a read, so they never count as gone.
    pub fn is_gone(&self, ip: IpAddr) -> bool {
        !is_link_local(ip) && !self.unread.contains(&ip) && !is_local(self.network, ip)
    }

    /// Whether a reload may lose the offer, because it is on Nomad's own bridge.
    ///
    /// The record has one entry per device, and the agent makes two for its bridge. At a reload,
    /// chance decides whether the entry with the addresses is kept.
    pub fn reload_may_drop(&self, offer: &Offer) -> bool {
        let NomadState { agent, record, .. } = self.nomad;
        record.offers.bridge && offer.device == agent.bridge_device
    }

    fn find(&self, offer: &Offer) -> Option<(&Link, &Address)> {
        let link = offers::link(self.network, &offer.device)?;
        Some((link, self.network.addresses_on(link.id).find(|address| address.ip() == offer.ip)?))
    }
}
