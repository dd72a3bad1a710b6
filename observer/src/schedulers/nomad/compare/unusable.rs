//! Finds the host networks in which Nomad has no working address to offer.

use std::net::IpAddr;

use ipnet::IpNet;

use super::comparison::Comparison;
use super::problem::Problem;
use crate::model::network::name::Name;
use crate::schedulers::nomad::state::{HostNetwork, Offer, Offers, in_network};

impl Comparison<'_> {
    pub(super) fn unusable(
        &self,
        name: &Name,
        offered: &Offers,
        fresh: &[Offer],
    ) -> Option<Problem> {
        self.missing(name, offered, fresh)
            .or_else(|| self.link_local(name, offered, fresh))
            .or_else(|| self.absent(name, offered, fresh))
    }

    /// Finds a network that the node has and Nomad lacks. A further address in a network that Nomad
    /// already offers is not worth a finding or a reload.
    fn missing(&self, name: &Name, offered: &Offers, fresh: &[Offer]) -> Option<Problem> {
        let wanted = in_network(fresh, name).find(|offer| self.is_worth_offering(offer))?;
        let prefers_ipv6 = self.nomad.agent.prefers_ipv6;
        let is_adequate = |offer: &Offer| {
            !self.is_fallback(offer)
                && [wanted.ip.is_ipv6(), prefers_ipv6].contains(&offer.ip.is_ipv6())
        };
        (!offered.in_network(name).any(is_adequate)).then(|| Problem::NetworkMissing {
            wanted: wanted.clone(),
            instead: offered.in_network(name).next().map(|offer| offer.ip),
        })
    }

    /// Finds a network whose ports get a link-local address, or would after a repair.
    fn link_local(&self, name: &Name, offered: &Offers, fresh: &[Offer]) -> Option<Problem> {
        let first = offered.in_network(name).next()?;
        if self.is_fallback(first) {
            return Some(Problem::NetworkLinkLocal { offer: first.clone(), lost: Vec::new() });
        }
        let next = in_network(fresh, name).next().filter(|offer| self.is_fallback(offer))?;
        let lost: Vec<IpAddr> = offered.in_network(name).map(|offer| offer.ip).collect();
        let all_gone = lost.iter().all(|ip| self.is_gone(*ip));
        all_gone.then(|| Problem::NetworkLinkLocal { offer: next.clone(), lost })
    }

    /// Finds a network in which Nomad offers nothing, unless the node is right to lack it.
    fn absent(&self, name: &Name, offered: &Offers, fresh: &[Offer]) -> Option<Problem> {
        let host = self.nomad.agent.host_network(name);
        let is_on_uncovered_device = in_network(fresh, name)
            .any(|offer| !self.is_fallback(offer) && !self.coverage.has_device(&offer.device));
        let is_floating =
            |host: &HostNetwork| host.is_floating(self.declared, self.has_own_address(name, fresh));
        let is_fine = offered.in_network(name).next().is_some()
            || is_on_uncovered_device
            || self.config.is_optional(name)
            || host.is_some_and(is_floating);
        (!is_fine).then(|| Problem::NetworkAbsent {
            network: name.clone(),
            local_route: host.and_then(|host| self.local_route_in(host)),
        })
    }

    /// Finds a `local` route that overlaps the host network. The kernel also keeps such a route for
    /// each address of a link, and those routes are skipped.
    fn local_route_in(&self, host: &HostNetwork) -> Option<IpNet> {
        let cidrs = host.cidrs.as_ref()?;
        let is_of_a_link =
            |ip: IpAddr| self.network.addresses.values().any(|address| address.ip() == ip);
        let routes = self.network.all_routes().filter(|route| route.makes_addresses_local());
        routes.map(|route| route.slot.destination).find(|held| {
            cidrs.iter().any(|cidr| cidr.contains(held) || held.contains(cidr))
                && !is_of_a_link(held.addr())
        })
    }
}
