//! Decides whether a message needs a read even if it alters no covered fact.

use crate::model::event::{Item, Message, Verb};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::setting::Setting;
use crate::model::network::{Address, AddressState, Link, Network};
use crate::model::side_effects::expected::Expected;

/// How urgently an event calls for a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relevance {
    None,
    /// Only a detail such as a lifetime changed, or a routing daemon acted, so the read is
    /// rate-limited.
    Detail,
    /// The event starts the debounce, which ends in a read.
    Change,
}

impl Relevance {
    pub(super) fn from_flags(change: bool, detail: bool) -> Self {
        match (change, detail) {
            (true, _) => Self::Change,
            (false, true) => Self::Detail,
            (false, false) => Self::None,
        }
    }
}

/// Returns how much a message matters to declared networks and metrics, which depend on more than
/// the facts. `expected` does not have the message yet.
pub fn beyond_facts(
    message: &Message,
    expected: &Expected,
    coverage: &Coverage,
    scope: &Scope,
) -> Relevance {
    let network = expected.network();
    match &message.item {
        Item::Link(link) => link_relevance(link, message, network, coverage, scope),
        Item::Address(address) => {
            address_relevance(address, message.verb, network, coverage, scope)
        }
        Item::Route(route) => {
            // Any default route can move the egress, and a scheduler may depend on its exact form.
            let new_default = route.slot.is_default()
                && (message.verb == Verb::Delete || !network.has_route(route));
            Relevance::from_flags(
                new_default
                    || (route.makes_addresses_local() && scope.concerns(route.slot.destination)),
                false,
            )
        }
        Item::Nexthop(id, nexthop, _) => {
            // A routing daemon's routes are not held, and change or go with their nexthop object.
            let is_altered = |known| message.verb == Verb::Delete || known != nexthop;
            let may_move =
                network.nexthops.get(id).is_some_and(is_altered) && expected.has_moving_route();
            Relevance::from_flags(false, may_move)
        }
        Item::Rule(_) => Relevance::None,
    }
}

fn link_relevance(
    link: &Link,
    message: &Message,
    network: &Network,
    coverage: &Coverage,
    scope: &Scope,
) -> Relevance {
    let Some(known) = network.links.get(&link.id) else {
        return Relevance::from_flags(scope.declared.names_link(link), false);
    };
    let covered = coverage.has_device(&known.name);
    let renamed =
        known.name != link.name || (!message.truncated && known.altnames != link.altnames);
    let changed = message.verb == Verb::Delete
        || renamed
        || coverage.is_usable(known) != coverage.is_usable(link);
    let is_declared = || {
        scope.declared.names_link(link)
            || scope.declared.names_link(known)
            || network.addresses_on(link.id).any(|address| scope.concerns(address.ip().into()))
    };
    let flapped = known.carrier_changes != link.carrier_changes && coverage.needs_carrier(link);
    // The kernel announces no change to a bond's aggregation, so any message about a member may
    // stand for one.
    let master = link.master.and_then(|id| network.links.get(&id));
    let aggregates = master.is_some_and(|master| master.has_setting(Setting::Aggregation));
    Relevance::from_flags(
        (changed && (covered || is_declared())) || (covered && aggregates),
        covered && (flapped || message.truncated || known.sysctls != link.sysctls),
    )
}

fn address_relevance(
    address: &Address,
    verb: Verb,
    network: &Network,
    coverage: &Coverage,
    scope: &Scope,
) -> Relevance {
    let Some(link) = network.links.get(&address.id.link) else {
        return Relevance::Change;
    };
    let changed = verb == Verb::Delete
        || network.addresses.get(&address.id).is_none_or(|known| known.state != address.state);
    let is_declared = scope.concerns(address.ip().into())
        || (scope.declared.names_link(link) && !address.is_link_local());
    let duplicate = address.is_lasting() && address.state == AddressState::Duplicate;
    // A new privacy address becomes the egress source, and a deprecated one stops being it.
    let reported = coverage.has_device(&link.name)
        && (address.temporary || (address.is_lasting() && !changed));
    Relevance::from_flags(changed && (is_declared || duplicate), reported)
}
