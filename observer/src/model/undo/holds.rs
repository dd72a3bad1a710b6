//! What the script must leave alone, and why.

use super::plan::{Owner, Plan};
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::facts::extract::address_key;
use crate::model::network::route::{Protocol, Route};
use crate::model::network::{Address, AddressScope, LinkId};
use crate::model::owners::is_dhcp_client;

pub(super) const WAY_OUT: &str =
    "the node's way out depends on it, and the baseline's way cannot be brought back";

impl Plan<'_> {
    fn actor(&self, owner: Option<Owner>) -> Option<&Actor> {
        Some(&self.drift.findings.get(owner?)?.actor)
    }

    /// What kind of address it is, if something else manages it. `owner` is its own finding.
    pub(super) fn manager_of(
        &self,
        address: &Address,
        owner: Option<Owner>,
    ) -> Option<&'static str> {
        let actor = self.actor(owner);
        if address.scope != AddressScope::Global {
            None
        } else if self.drift.scope.declared.is_floating(address.ip()) {
            Some("floating")
        } else if address.autoconfigured {
            Some("advertised")
        } else if address.valid_for.is_some()
// Some DHCP clients give a leased address no lifetime.

            || actor.is_some_and(|actor| actor.kind == ActorKind::Kernel || is_dhcp_client(actor))
        {
            Some("leased")
        } else {
            None
        }
    }

    pub(super) fn why_address_stays(
        &self,
        address: &Address,
        owner: Option<Owner>,
    ) -> Option<String> {
        match self.manager_of(address, owner) {
            Some(kind) => Some(format!(
                "{} is {kind}, so it is not this script's to take, and the node may depend on it",
                address.ip()
            )),
            None => self.way_out.sources.contains(&address.ip()).then(|| WAY_OUT.into()),
        }
    }

    /// Why it must not go down, be deleted or join a master.
    pub(super) fn why_link_stays(&self, id: LinkId) -> Option<String> {
        let name = self.name(id);
        let managed = self.work.addresses_on(id).find_map(|address| {
            let kind = self.manager_of(address, None)?;
            Some(format!("{name} would lose the {kind} address {}", address.ip()))
        });
        managed.or_else(|| self.way_out.links.contains(&name).then(|| WAY_OUT.into()))
    }

    /// For a route of the present. `owner` is its own finding.
    pub(super) fn why_route_stays(&self, route: &Route, owner: Option<Owner>) -> Option<String> {
        // A person's route through a leased subnet is theirs, and any other may be the lease's.
        let is_by_hand =
            self.actor(owner).is_some_and(|own| own.is_process() && !is_dhcp_client(own));
        let is_leases = |address: &Address| {
            let is_its = route.source == Some(address.ip())
                || route.hops.iter().any(|hop| {
                    let target = hop.gateway.map_or(route.slot.destination, Into::into);
                    address.subnet().is_some_and(|subnet| subnet.contains(&target))
                });
            let own = self.owner_of_address(address);
            is_its && self.manager_of(address, own).is_some() && (own.is_some() || !is_by_hand)
        };
        let mut addresses = route.hops.iter().flat_map(|hop| self.work.addresses_on(hop.link));
        if let Some(why) = why_not_static(route) {
            Some(why.into())
        } else if route.leased || addresses.any(is_leases) {
            Some("it may have come with a leased, advertised or floating address".into())
        } else if self.way_out.slots.contains(&route.slot) {
            Some(WAY_OUT.into())
        } else {
            route.hops.iter().find_map(|hop| self.kept_links.get(&hop.link).cloned())
        }
    }

    /// For an address of the present.
    pub(super) fn owner_of_address(&self, address: &Address) -> Option<Owner> {
        self.owner(&address_key(self.drift.present, address)?)
    }
}

pub(super) fn why_not_static(route: &Route) -> Option<&'static str> {
    match route.protocol {
        Protocol::Advertised => Some("it is up to the router that advertises it"),
        Protocol::Daemon => Some("it is up to a routing daemon"),
        _ => None,
    }
}
