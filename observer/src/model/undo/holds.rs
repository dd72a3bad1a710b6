//! What the script must leave alone, such as a leased address or the node's only egress, and why.

use super::plan::{FindingIndex, Plan};
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::facts::extract::address_key;
use crate::model::network::route::{Protocol, Route};
use crate::model::network::{Address, AddressScope, LinkId};
use crate::model::owners::is_dhcp_client;

pub(super) const EGRESS_DEPENDS_ON_IT: &str =
    "the node's way out depends on it, and the baseline's way cannot be brought back";

impl Plan<'_> {
    fn actor(&self, finding: Option<FindingIndex>) -> Option<&Actor> {
        Some(&self.drift.findings.get(finding?)?.actor)
    }

    /// Says what kind of address this is, if another program or the kernel manages it. `finding` is
    /// the finding about the address, if there is one.
    pub(super) fn manager_of(
        &self,
        address: &Address,
        finding: Option<FindingIndex>,
    ) -> Option<&'static str> {
        let actor = self.actor(finding);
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
        finding: Option<FindingIndex>,
    ) -> Option<String> {
        match self.manager_of(address, finding) {
            Some(kind) => Some(format!(
                "{} is {kind}, so it is not this script's to take, and the node may depend on it",
                address.ip()
            )),
            None => {
                self.egress.sources.contains(&address.ip()).then(|| EGRESS_DEPENDS_ON_IT.into())
            }
        }
    }

    /// Says why the link must not go down, be deleted or join a master, if there is a reason.
    pub(super) fn why_link_stays(&self, id: LinkId) -> Option<String> {
        let name = self.name(id);
        let managed = self.work.addresses_on(id).find_map(|address| {
            let kind = self.manager_of(address, None)?;
            Some(format!("{name} would lose the {kind} address {}", address.ip()))
        });
        managed.or_else(|| self.egress.links.contains(&name).then(|| EGRESS_DEPENDS_ON_IT.into()))
    }

    /// Says why a present route must not be deleted. `finding` is the finding about that route.
    pub(super) fn why_route_stays(
        &self,
        route: &Route,
        finding: Option<FindingIndex>,
    ) -> Option<String> {
        // A route through a leased subnet may have come with the lease, unless a person added it.
        let is_by_hand =
            self.actor(finding).is_some_and(|actor| actor.is_process() && !is_dhcp_client(actor));
        let came_with = |address: &Address| {
            let uses_address = route.source == Some(address.ip())
                || route.hops.iter().any(|hop| {
                    let target = hop.gateway.map_or(route.slot.destination, Into::into);
                    address.subnet().is_some_and(|subnet| subnet.contains(&target))
                });
            let address_finding = self.finding_of_address(address);
            uses_address
                && self.manager_of(address, address_finding).is_some()
                && (address_finding.is_some() || !is_by_hand)
        };
        let mut addresses = route.hops.iter().flat_map(|hop| self.work.addresses_on(hop.link));
        if let Some(why) = why_not_static(route) {
            Some(why.into())
        } else if route.leased || addresses.any(came_with) {
            Some("it may have come with a leased, advertised or floating address".into())
        } else if self.egress.slots.contains(&route.slot) {
            Some(EGRESS_DEPENDS_ON_IT.into())
        } else {
            route.hops.iter().find_map(|hop| self.kept_links.get(&hop.link).cloned())
        }
    }

    /// Finds the finding about an address that the node has now.
    pub(super) fn finding_of_address(&self, address: &Address) -> Option<FindingIndex> {
        self.finding_of(&address_key(self.drift.present, address)?)
    }
}

pub(super) fn why_not_static(route: &Route) -> Option<&'static str> {
    match route.protocol {
        Protocol::Advertised => Some("it is up to the router that advertises it"),
        Protocol::Daemon => Some("it is up to a routing daemon"),
        _ => None,
    }
}
