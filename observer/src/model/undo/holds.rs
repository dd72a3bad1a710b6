//! What the script must leave alone, such as a leased address or the node's only egress, and why.

use super::plan::{FindingIndex, Plan};
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::facts::extract::address_key;
use crate::model::managed::floating::may_float;
use crate::model::managed::handover::is_marked_rule;
use crate::model::network::protocols::RTPROT_KEEPALIVED;
use crate::model::network::route::{Protocol, Route};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::{Address, AddressId, LinkId};
use crate::model::owners::{failover_program, is_dhcp_client};

impl Plan<'_> {
    fn actor(&self, finding: Option<FindingIndex>) -> Option<&Actor> {
        Some(&self.drift.findings.get(finding?)?.actor)
    }

    /// Gives the reason to leave a finding alone if a failover program made the change. Undoing it
    /// would put one address on two nodes, or on none.
    pub(super) fn why_left_to_failover(&self, finding: Option<FindingIndex>) -> Option<String> {
        let program = failover_program(self.actor(finding)?)?;
        Some(format!("{program} made this change, and it decides which node holds an address"))
    }

    /// Says what kind of address this is, if another program or the kernel manages it. `finding` is
    /// the finding about the address, if there is one.
    pub(super) fn manager_of(
        &self,
        address: &Address,
        finding: Option<FindingIndex>,
    ) -> Option<String> {
        let actor = self.actor(finding);
        let is_marked = address.attributes.is_some_and(|known| known.protocol == RTPROT_KEEPALIVED);
        let learnt = self.drift.scope.learnt_floating().find(|known| known.address == address.ip());
        let program = learnt.map(|known| known.program.as_str());
        let program =
            program.or(actor.and_then(failover_program)).or(is_marked.then_some("keepalived"));
        if !address.is_worth_storing() && !address.temporary {
            None
        } else if self.drift.scope.declared.is_floating(address.ip()) {
            Some("floating".into())
        } else if let Some(program) = program {
            Some(format!("floating under {program}"))
        } else if address.autoconfigured {
            Some("advertised".into())
        } else if address.valid_for.is_some()
            // Some DHCP clients give a leased address no lifetime.
            || actor.is_some_and(|actor| actor.kind == ActorKind::Kernel || is_dhcp_client(actor))
        {
            Some("leased".into())
        } else {
            self.may_be_vrrps(address, actor).then(|| "perhaps floating under VRRP".into())
        }
    }

    /// Whether the address may belong to a VRRP daemon on this node. Its actor does not rule that
    /// out: it can be unknown, or whoever took the link down. Only a process that added it does.
    fn may_be_vrrps(&self, address: &Address, actor: Option<&Actor>) -> bool {
        let (accepted, present) = (self.drift.accepted, self.drift.present);
        let was_floating = || {
            let link = accepted.link_named(&self.name(address.id.link));
            let id = AddressId { link: link?.id, ..address.id };
            accepted.addresses.get(&id).filter(|known| may_float(known, accepted))
        };
        (accepted.runs_vrrp || present.runs_vrrp)
            && match present.addresses.contains_key(&address.id) {
                true => may_float(address, present) && !actor.is_some_and(Actor::is_process),
                false => was_floating().is_some(),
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
            None => self.why_protected(self.protection.sources.contains(&address.ip())),
        }
    }

    pub(super) fn why_protected(&self, is_protected: bool) -> Option<String> {
        is_protected.then(|| self.protection.why.clone())
    }

    /// Says why a rule must be neither added nor deleted, if there is a reason.
    pub(super) fn why_rule_is_held(&self, rule: &Rule, finding: FindingIndex) -> Option<String> {
        let mut tables = self.protection.slots.iter().map(|slot| RuleAction::Lookup(slot.table));
        let is_protected = (self.work.rules.contains(rule)
            && tables.any(|action| action == rule.action))
            || self.protection.destinations.iter().any(|ip| rule.may_match((*ip).into(), None));
        self.why_left_to_failover(Some(finding))
            .or_else(|| is_marked_rule(rule).then(|| "it is up to keepalived".into()))
            .or_else(|| self.why_protected(is_protected))
    }

    /// Says why the link must not go down, be deleted or join a master, if there is a reason.
    pub(super) fn why_link_stays(&self, id: LinkId) -> Option<String> {
        let name = self.name(id);
        let managed = self.work.addresses_on(id).find_map(|address| {
            let kind = self.manager_of(address, self.finding_of_address(address))?;
            Some(format!("{name} would lose the {kind} address {}", address.ip()))
        });
        managed.or_else(|| self.why_protected(self.protection.links.contains(&id)))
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
        } else if let Some(why) = self.why_left_to_failover(finding) {
            Some(why)
        } else if route.leased || addresses.any(came_with) {
            Some("it may have come with a leased, advertised or floating address".into())
        } else if let Some(why) = self.why_protected(self.protection.slots.contains(&route.slot)) {
            Some(why)
        } else {
            let is_mistake =
                |link: &LinkId| route.slot.is_default() && self.drift.workload_links.contains(link);
            let links = route.hops.iter().map(|hop| &hop.link);
            links.filter(|link| !is_mistake(link)).find_map(|id| self.kept_links.get(id).cloned())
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
