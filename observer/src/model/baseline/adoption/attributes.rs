//! Adopts the attributes that an older baseline lacks, from each object that is still there with the
//! same facts. The undo leaves any other object alone, since it cannot know what that was like.

use std::borrow::Cow;

use super::details::{Counterparts, lasting_link};
use super::routes::{as_accepted, ids_by_name};
use crate::model::facts::extract::route_key;
use crate::model::network::route::{Protocol, Route};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressId, Link, Network};
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

pub fn adopt(accepted: &mut Cow<Network>, present: &Network) {
    let links = Counterparts::new(present);
    let link = |stored: &Link| {
        let link = links.counterpart(stored).filter(|link| link.attributes.is_some())?;
        let link = lasting_link(present, link);
        let master = |network: &Network, link: &Link| network.name_of(link.master?).cloned();
        let mut settings = stored.settings.iter().filter(|(setting, _)| !setting.is_negotiated());
        let is_unchanged = link.kind == stored.kind
            && master(present, &link) == master(accepted, stored)
            && settings.all(|setting| link.settings.contains(setting));
        is_unchanged.then(|| Link { attributes: link.attributes, ..stored.clone() })
    };
    let address = |stored: &Address| {
        let link = links.counterpart(accepted.links.get(&stored.id.link)?)?.id;
        let address = present.addresses.get(&AddressId { link, ..stored.id })?;
        let is_unchanged = (address.scope, address.deprecated) == (stored.scope, stored.deprecated);
        is_unchanged.then_some(Address { attributes: Some(address.attributes?), ..*stored })
    };
    let rule = |stored: &Rule| {
        present.rules.get(stored).filter(|rule| !rule.attributes.0.is_empty()).cloned()
    };
    let lacking = accepted.links.values().filter(|link| link.attributes.is_none());
    let links: Vec<Link> = lacking.filter_map(link).collect();
    let lacking = accepted.addresses.values().filter(|address| address.attributes.is_none());
    let addresses: Vec<Address> = lacking.filter_map(address).collect();
    let lacking = accepted.rules.iter().filter(|rule| rule.attributes.0.is_empty());
    let rules: Vec<Rule> = lacking.filter_map(rule).collect();

    links.into_iter().for_each(|link| _ = accepted.to_mut().links.insert(link.id, link));
    for address in addresses {
        accepted.to_mut().addresses.insert(address.id, address);
    }
    rules.into_iter().for_each(|rule| accepted.to_mut().rules.replace(rule));
    adopt_for_routes(accepted, present);
}

/// A route from a baseline of format 1 also gets its protocol and its options.
fn adopt_for_routes(accepted: &mut Cow<Network>, present: &Network) {
    let ids = std::cell::LazyCell::new(|| ids_by_name(accepted));
    let completed = |(stored, at): (&Route, usize)| {
        let key = route_key(accepted, stored)?;
        let mut candidates = present.routes.get(&stored.slot)?.iter();
        let route = candidates.find(|other| route_key(present, other).as_ref() == Some(&key))?;
        let is_complete = match stored.protocol {
            Protocol::Unknown => route.protocol != Protocol::Unknown,
            _ => route.attributes.is_some() && route.options == stored.options,
        };
        // The protocol decides which section a route is in, so a known one stays.
        let protocol =
            if stored.protocol == Protocol::Unknown { route.protocol } else { stored.protocol };
        let route = as_accepted(route, present, &ids).filter(|_| is_complete)?;
        Some((Route { protocol, ..route }, at))
    };
    let differing = SharedMap::differences(Pair::new(&accepted.routes, &present.routes));
    let all =
        differing.filter_map(|(_, routes)| routes.old).flat_map(|routes| routes.iter().zip(0..));
    let lacking = all.filter(|(route, _)| route.attributes.is_none());
    let completed: Vec<(Route, usize)> = lacking.filter_map(completed).collect();
    for (route, at) in completed {
        if let Some(routes) = accepted.to_mut().routes.get_mut(&route.slot) {
            routes[at] = route;
        }
    }
}
