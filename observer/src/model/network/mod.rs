//! A node's network as the kernel describes it, before anything is left out.

mod address;
mod egress;
mod host;
pub(crate) mod link;
pub(crate) mod name;
pub(crate) mod path;
pub(crate) mod prefixes;
pub(crate) mod route;
pub(crate) mod rule;
pub(crate) mod section;
pub(crate) mod setting;
pub(crate) mod sysctl;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

pub(crate) use self::address::subnet_of;
pub use self::address::{Address, AddressId, AddressScope, AddressState};
pub use self::egress::{Egress, Exit};
pub use self::host::{BridgeSupport, Host};
pub(crate) use self::link::LEAST_IPV6_MTU;
pub use self::link::{Link, LinkId};
use self::name::Name;
use self::path::Paths;
use self::route::{HeldRoutes, Hop, Nexthop, Route, Slot};
use self::rule::Rule;
use self::section::{DNS, NAME_SERVERS, ROUTES, Sections};
use self::setting::{Setting, SettingValue};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    pub links: BTreeMap<LinkId, Link>,
    pub addresses: BTreeMap<AddressId, Address>,
    /// Of a routing daemon's, only default, `local` and watched ones. Within a slot, in the
    /// kernel's order.
    pub routes: BTreeMap<Slot, Vec<Route>>,
    /// Further routes that differ from one above only in their options or `variant`. They are no
    /// facts, but each takes a deletion of its own.
    pub twin_routes: Vec<Route>,
    pub held_routes: HeldRoutes,
    pub nexthops: BTreeMap<u32, Nexthop>,
    pub rules: BTreeSet<Rule>,
    pub host: Host,
    pub egress: Egress,
    pub sections: Sections,
    pub paths: Paths,
    pub host_name: Name,
}

impl Network {
    /// Keeps `host` in step.
    pub(crate) fn set_sections(&mut self, sections: Sections) {
        self.host = Host::of(&sections);
        self.sections = sections;
    }

    /// Why a part of the section could not be read.
    pub(crate) fn section_error(&self, name: &str) -> Option<String> {
        Some(format!("section {name}: {}", self.sections.get(&name.into())?.error.as_ref()?))
    }

    /// Whether the `routes` section was read, and whole.
    pub(crate) fn has_static_routes(&self) -> bool {
        self.sections.get(&ROUTES.into()).is_some_and(|section| section.error.is_none())
    }

    pub(crate) fn section_value(&self, section: &str, name: &Name) -> Option<&Name> {
        Some(&self.sections.get(&section.into())?.facts.get(name)?.value.text)
    }

    /// Without those that name a link, which no look-up by address alone reaches.
    pub(crate) fn name_servers(&self) -> impl Iterator<Item = IpAddr> {
        let listed = self.section_value(DNS, &NAME_SERVERS.into()).into_iter();
        listed.flat_map(|listed| listed.split(' ')).filter_map(|server| server.parse().ok())
    }

    pub(crate) fn settings_of(&self, link: &Link) -> impl Iterator<Item = (Setting, Name)> {
        link.settings.iter().map(|(setting, value)| match value {
            SettingValue::Text(text) => (*setting, text.clone()),
            SettingValue::Link(id) => {
                (*setting, self.name_of(*id).cloned().unwrap_or_else(|| "none".into()))
            }
        })
    }

    pub(crate) fn setting_of(&self, link: &Link, wanted: Setting) -> Option<Name> {
        self.settings_of(link).find(|(setting, _)| *setting == wanted).map(|(_, value)| value)
    }

    pub fn name_of(&self, link: LinkId) -> Option<&Name> {
        self.links.get(&link).map(|link| &link.name)
    }

    /// Finds a link by any name that the kernel knows it by.
    pub fn link_named(&self, name: &str) -> Option<&Link> {
        self.links.values().find(|link| link.names().any(|known| known.as_str() == name))
    }

    pub fn addresses_on(&self, link: LinkId) -> impl Iterator<Item = &Address> {
        let cidr = IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0);
        self.addresses
            .range(AddressId { link, cidr, peer: None }..)
            .map(|(_, address)| address)
            .take_while(move |address| address.id.link == link)
    }

    /// On the loopback link an IPv4 address brings its whole subnet.
    pub(crate) fn made_local_by(&self, address: &Address) -> IpNet {
        let is_on_loopback = self.links.get(&address.id.link).is_some_and(Link::is_loopback);
        let subnet = address.subnet().filter(|_| is_on_loopback && address.ip().is_ipv4());
        subnet.unwrap_or(address.ip().into())
    }

    pub(crate) fn address(&self, ip: IpAddr) -> Option<&Address> {
        self.addresses.values().find(|address| address.ip() == ip)
    }

    /// On any link, or by a `local` route.
    pub(crate) fn holds(&self, ip: IpAddr) -> bool {
        let makes_local =
            |route: &Route| route.holds_addresses() && route.slot.destination.contains(&ip);
        ip.is_loopback() || self.address(ip).is_some() || self.all_routes().any(makes_local)
    }

    pub fn all_routes(&self) -> impl Iterator<Item = &Route> {
        self.routes.values().flatten()
    }

    /// In one table, by their metric and then in the kernel's order.
    pub(crate) fn routes_like(&self, slot: Slot) -> impl Iterator<Item = &Route> {
        let slots =
            self.routes.range(Slot { metric: 0, ..slot }..=Slot { metric: u32::MAX, ..slot });
        slots.flat_map(|(_, routes)| routes)
    }

    pub(crate) fn retain_routes(&mut self, mut keep: impl FnMut(&Route) -> bool) {
        self.routes.retain(|_, routes| {
            routes.retain(&mut keep);
            !routes.is_empty()
        });
    }

    pub fn has_route(&self, route: &Route) -> bool {
        self.routes
            .get(&route.slot)
            .is_some_and(|slot| slot.iter().any(|known| known.is_same(route)))
    }

    pub fn add_route(&mut self, route: Route) {
        if !self.has_route(&route) {
            self.routes.entry(route.slot).or_default().push(route);
        }
    }

    /// Dumps can overlap, so a route may come twice.
    pub(crate) fn add_dumped_route(&mut self, route: Route) {
        const MOST_TWINS: usize = 1000;
        if !self.has_route(&route) {
            return self.add_route(route);
        }
        let mut known = self.routes[&route.slot].iter().chain(&self.twin_routes);
        let is_it = |own: &Route| {
            own.is_same(&route) && (own.variant, &own.options) == (route.variant, &route.options)
        };
        if self.twin_routes.len() < MOST_TWINS && !known.any(is_it) {
            self.twin_routes.push(route);
        }
    }

    /// Where a route leads, with nexthop objects and their groups resolved.
    pub fn hops_of(&self, route: &Route) -> Vec<Hop> {
        let single = |id: &u32| match self.nexthops.get(id) {
            Some(Nexthop::Single(hop)) => Some(*hop),
            _ => None,
        };
        match route.nexthop.map(|id| self.nexthops.get(&id)) {
            None => route.hops.clone(),
            Some(None | Some(Nexthop::Blackhole)) => Vec::new(),
            Some(Some(Nexthop::Single(hop))) => vec![*hop],
            Some(Some(Nexthop::Group(members))) => members
                .iter()
                .filter_map(|(id, weight)| Some(Hop { weight: *weight, ..single(id)? }))
                .collect(),
        }
    }
}
