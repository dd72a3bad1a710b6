//! A node's network as the kernel describes it, before the config's rules leave anything out.
//!
//! `Network` is the result of one read. Most files here define one kind of object in it: links,
//! addresses, routes, rules, and the sections that collectors read. `route_table` has the methods
//! that find and add routes. `name` makes the kernel's names safe to print, and `prefixes` searches
//! sets of IP prefixes.

mod address;
pub mod attributes;
pub mod bridge_support;
pub mod control;
pub mod link;
pub mod link_kind;
pub mod list_reading;
pub mod listing;
pub mod name;
pub mod neighbour;
pub mod prefixes;
pub mod private;
pub mod protocols;
pub mod route;
mod route_table;
pub mod router_mtu;
pub mod rule;
pub mod section;
pub mod setting;
pub mod sysctl;
pub mod traffic_control;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::IpNet;

use self::attributes::{AddressAttributes, Argument, Arguments, NexthopAttributes};
use self::link_kind::LinkKind;
use self::list_reading::ListReading;
use self::name::Name;
use self::route::{KeptRoutes, Nexthop, Route, Slot};
use self::rule::Rule;
use self::section::{BRIDGE, CNI, DNS, NAME_SERVERS, ROUTES, SectionFact, SectionValue, Sections};
use self::setting::{Setting, SettingValue};
use super::firewall::context::FirewallContext;
use super::pair::Pair;
use super::paths::egress::Egress;
use super::paths::path::Paths;
use super::shared::{SharedMap, SharedSet};

pub use self::address::{Address, AddressId, AddressScope, AddressState, subnet_of};
pub use self::bridge_support::BridgeSupport;
pub use self::link::{Link, LinkId, MIN_IPV6_MTU};

/// One read of the node's network. A clone shares its tables, and so costs next to nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    pub links: SharedMap<LinkId, Link>,
    pub addresses: SharedMap<AddressId, Address>,
    /// The routes of each slot, in the kernel's order. A routing daemon's routes are included only
    /// if they are default, `local` or watched routes.
    pub routes: SharedMap<Slot, Vec<Route>>,
    /// Further routes that differ from one in `routes` only in their options or attributes. They
    /// are not facts, but each has to be deleted separately.
    pub twin_routes: Vec<Route>,
    pub kept_routes: KeptRoutes,
    pub nexthops: SharedMap<u32, Nexthop>,
    pub nexthop_attributes: SharedMap<u32, NexthopAttributes>,
    pub rules: SharedSet<Rule>,

    pub egress: Egress,
    pub sections: Sections,
    /// What this process has no right to read, by section.
    pub unwatched: BTreeMap<Name, String>,
    pub firewall: Arc<FirewallContext>,
    pub paths: Paths,
    pub host_name: Name,
    /// Whether a VRRP daemon runs on the node. This is no fact, and only makes the undo careful.
    pub runs_vrrp: bool,
}

impl Network {
    /// Makes the network share with `other` whatever is equal in both, to save memory and comparisons.
    pub fn share_with(&mut self, other: &Self) {
        self.links.share_with(&other.links);
        self.addresses.share_with(&other.addresses);
        self.routes.share_with(&other.routes);
        let rules = std::mem::replace(&mut self.rules, other.rules.clone());
        self.rules.renew(rules, |_| true, Rule::has_attributes_of);
        self.paths.answers.share_with(&other.paths.answers);
        for (name, section) in &mut self.sections {
            other
                .sections
                .get(name)
                .into_iter()
                .for_each(|known| section.facts.share_with(&known.facts));
        }
    }

    /// The number of objects, section facts and paths.
    pub fn size(&self) -> usize {
        let facts: usize = self.sections.values().map(|section| section.facts.len()).sum();
        let objects =
            self.links.len() + self.addresses.len() + self.routes.len() + self.rules.len();
        objects + facts + self.paths.answers.len()
    }

    /// Returns a message that says why a part of the section could not be read, if that happened.
    pub fn section_error(&self, name: &str) -> Option<String> {
        Some(format!("section {name}: {}", self.sections.get(&name.into())?.error.as_ref()?))
    }

    /// Whether the `routes` section was read in full.
    pub fn has_static_routes(&self) -> bool {
        self.sections.get(&ROUTES.into()).is_some_and(|section| section.error.is_none())
    }

    pub fn section_value(&self, section: &str, name: &Name) -> Option<&Name> {
        Some(&self.section_fact(section, name)?.text)
    }

    pub fn section_fact(&self, section: &str, name: &Name) -> Option<&SectionValue> {
        Some(&self.sections.get(&section.into())?.facts.get(name)?.value)
    }

    /// What a program makes of a section's fact, if that fact is a list.
    pub fn list_reading(&self, section: &str, name: &Name) -> Option<&ListReading> {
        self.section_fact(section, name)?.reading.as_deref()
    }

    /// Whether the kernel can make bridges, according to the `bridge` section.
    pub fn bridge_support(&self) -> BridgeSupport {
        let fact = self.facts_in(BRIDGE).next();
        let word = fact.and_then(|(_, fact)| fact.value.detail.as_deref());
        word.and_then(BridgeSupport::from_word).unwrap_or_default()
    }

    /// The plugins that the `cni` section found, in alphabetical order.
    pub fn cni_plugins(&self) -> impl Iterator<Item = &Name> {
        self.facts_in(CNI).map(|(name, _)| name)
    }

    fn facts_in(&self, section: &str) -> impl Iterator<Item = (&Name, &SectionFact)> + use<'_> {
        self.sections.get(&section.into()).into_iter().flat_map(|section| &section.facts)
    }

    /// The addresses of the name servers in use. Those that name a link, such as `fe80::1%eth0`,
    /// are left out, since a route look-up by address alone cannot reach them.
    pub fn name_servers(&self) -> impl Iterator<Item = IpAddr> {
        let listed = self.facts_in(DNS).filter(|(name, _)| name.as_str() == NAME_SERVERS);
        listed
            .flat_map(|(_, fact)| fact.value.entries_in_use())
            .filter_map(|server| server.parse().ok())
    }

    /// The link's settings as text. A setting that refers to another link gives that link's name.
    pub fn settings_of(&self, link: &Link) -> impl Iterator<Item = (Setting, Name)> {
        link.settings.iter().map(|(setting, value)| match value {
            SettingValue::Text(text) => (*setting, text.clone()),
            SettingValue::Link(id) => {
                (*setting, self.name_of(*id).cloned().unwrap_or_else(|| "none".into()))
            }
        })
    }

    pub fn setting_of(&self, link: &Link, wanted: Setting) -> Option<Name> {
        self.settings_of(link).find(|(setting, _)| *setting == wanted).map(|(_, value)| value)
    }

    /// The link's options as a port, with any other link that they refer to given by its name.
    pub fn port_options_of(&self, link: &Link) -> Option<Arguments> {
        let named = |argument: &Argument| match argument {
            Argument::Link(id) => Argument::Word(self.name_of(*id).cloned().unwrap_or_default()),
            other => other.clone(),
        };
        Some(link.attributes.as_ref()?.port.0.iter().map(named).collect())
    }

    /// Adds a rule from a dump. If the network has a rule that differs only in its attributes, the
    /// new one becomes a further entry in that rule's attributes.
    pub fn add_dumped_rule(&mut self, mut rule: Rule) {
        // Each twin is compared with all earlier twins, so their number has to be bounded.
        const MAX_TWINS: usize = 100;
        if let Some(known) = self.rules.get(&rule) {
            let is_new = |twin: &Rule| !known.twins().any(|other| other.is_exactly(twin));
            let new = rule.twins().filter(is_new).flat_map(|twin| twin.attributes.0);
            rule.attributes.0 =
                known.attributes.0.iter().cloned().chain(new).take(MAX_TWINS).collect();
        }
        self.rules.replace(rule);
    }

    pub fn name_of(&self, link: LinkId) -> Option<&Name> {
        self.links.get(&link).map(|link| &link.name)
    }

    /// Finds a link by any name that the kernel knows it by.
    pub fn link_named(&self, name: &str) -> Option<&Link> {
        self.links.values().find(|link| link.names().any(|known| known.as_str() == name))
    }

    /// The link, and those that carry all or a part of its traffic: its parent, its members, and its ports that are
    /// no workloads'.
    pub fn links_under<'a>(
        &'a self,
        link: &'a Link,
        is_own: impl Fn(&Link) -> bool,
    ) -> Vec<&'a Link> {
        let (mut found, mut next): (Vec<&Link>, usize) = (vec![link], 0);
        while let Some(upper) = found.get(next).copied() {
            let has_ports =
                matches!(upper.kind, LinkKind::Bridge | LinkKind::Bond | LinkKind::Team);
            let ports = self.links.values().take_while(|_| has_ports).filter(|port| {
                port.master == Some(upper.id) && (!upper.is_bridge() || is_own(port))
            });
            let parent = upper.settings.iter().find_map(|setting| match setting {
                (Setting::Parent, SettingValue::Link(id)) => self.links.get(id),
                _ => None,
            });
            for lower in ports.chain(parent) {
                if found.iter().all(|known| known.id != lower.id) {
                    found.push(lower);
                }
            }
            next += 1;
        }
        found
    }

    pub fn addresses_on(&self, link: LinkId) -> impl DoubleEndedIterator<Item = &Address> + Clone {
        let cidr = IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0);
        let highest = IpAddr::V6(Ipv6Addr::from_bits(u128::MAX));
        let first = AddressId { link, cidr, peer: None };
        let last = AddressId { link, cidr: highest.into(), peer: Some(highest) };
        self.addresses.range(first..=last).map(|(_, address)| address)
    }

    /// The addresses that differ in more than the lifetime that they have left.
    pub fn changed_addresses(
        networks: Pair<&Self>,
    ) -> impl Iterator<Item = (&AddressId, Pair<Option<&Address>>)> {
        let timeless = |address: &Address| {
            let attributes =
                address.attributes.map(|known| AddressAttributes { preferred_for: None, ..known });
            Address { valid_for: None, attributes, ..*address }
        };
        let differing = SharedMap::differences(networks.map(|network| &network.addresses));
        differing.filter(move |(_, both)| both.old.map(timeless) != both.new.map(timeless))
    }

    /// The prefix that an address makes local to this node. That is the address alone, except that
    /// an IPv4 address on the loopback link makes its whole subnet local.
    pub fn made_local_by(&self, address: &Address) -> IpNet {
        let is_on_loopback = self.links.get(&address.id.link).is_some_and(Link::is_loopback);
        let subnet = address.subnet().filter(|_| is_on_loopback && address.ip().is_ipv4());
        subnet.unwrap_or(address.ip().into())
    }

    pub fn address(&self, ip: IpAddr) -> Option<&Address> {
        self.addresses.values().find(|address| address.ip() == ip)
    }

    /// Whether the IP is local to this node, through an address on any link or a `local` route.
    pub fn holds(&self, ip: IpAddr) -> bool {
        let makes_local =
            |route: &Route| route.makes_addresses_local() && route.slot.destination.contains(&ip);
        ip.is_loopback() || self.address(ip).is_some() || self.all_routes().any(makes_local)
    }
}
