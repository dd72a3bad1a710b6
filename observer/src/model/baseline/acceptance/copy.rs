//! Makes single facts of a baseline what they are in the present.

use std::collections::{HashMap, HashSet};

use crate::model::baseline::adoption::details::lasting_link;
use crate::model::baseline::adoption::routes::{as_accepted, ids_by_name};
use crate::model::facts::extract::route_key;
use crate::model::facts::key::{Key, Property, RouteKey, SectionKey};
use crate::model::network::name::Name;
use crate::model::network::route::{MAIN_TABLE, Protocol, Route, Slot};
use crate::model::network::{Address, AddressId, Link, LinkId, Network};

pub fn copy_facts<'a>(
    keys: impl IntoIterator<Item = &'a Key>,
    present: &Network,
    accepted: &mut Network,
) {
    let [ids, present_ids] = [&*accepted, present].map(ids_by_name);
    let mut copier = Copier { accepted, present, ids, present_ids, removed: HashSet::new() };
    keys.into_iter().for_each(|key| copier.copy(key));
    copier.remove_links();
}

struct Copier<'a> {
    accepted: &'a mut Network,
    present: &'a Network,
    /// The two networks number their links differently.
    ids: HashMap<Name, LinkId>,
    present_ids: HashMap<Name, LinkId>,
    /// They go last, since other keys may still name them.
    removed: HashSet<LinkId>,
}

impl<'a> Copier<'a> {
    fn copy(&mut self, key: &Key) {
        match key {
            Key::Link(name) if self.present_link(name).is_none() => {
                self.removed.extend(self.ids.get(name));
            }
            Key::Link(name) => self.edit_link(name, |own, link| {
                (own.kind, own.settings) = (link.kind, link.settings);
                (own.has_local_peer, own.virtual_router) =
                    (link.has_local_peer, link.virtual_router);
            }),
            Key::Property(name, property) => self.copy_property(name, *property),
            Key::Setting(name, setting) => self.edit_link(name, |own, link| {
                let value = link.settings.iter().find(|(other, _)| other == setting);
                let slot = own.settings.iter_mut().find(|(other, _)| other == setting);
                slot.into_iter().zip(value).for_each(|(slot, value)| slot.clone_from(value));
            }),
            Key::Address(name, cidr, peer) => {
                let on = |link: LinkId| AddressId { link, cidr: *cidr, peer: *peer };
                let now =
                    self.present_ids.get(name).and_then(|id| self.present.addresses.get(&on(*id)));
                if let Some(id) = self.id_of(name).map(on) {
                    self.accepted.addresses.remove(&id);
                    self.accepted.addresses.extend(now.map(|now| (id, Address { id, ..*now })));
                }
            }
            Key::Route(route) | Key::RouteOptions(route) => {
                self.copy_routes(route.slot, |_, key| key == &**route)
            }
            Key::SubnetRoute(name, subnet) => {
                let slots = self.accepted.routes.keys().chain(self.present.routes.keys());
                let slots = slots.filter(|slot| slot.destination == *subnet);
                for slot in slots.copied().collect::<HashSet<Slot>>() {
                    self.copy_routes(slot, |route, key| {
                        (route.protocol == Protocol::Kernel || slot.table == MAIN_TABLE)
                            && key.direct_link() == Some(name)
                    });
                }
            }
            Key::Rule(rule) => {
                self.accepted.rules.remove(rule);
                self.accepted.rules.extend(self.present.rules.get(rule).cloned());
            }
            Key::Section(fact) => self.copy_section_fact(fact),
            Key::Path(_) => {}
        }
    }

    fn present_link(&self, name: &Name) -> Option<&'a Link> {
        self.present.links.get(self.present_ids.get(name)?)
    }

    /// A link that the baseline lacks joins it here, with its master.
    fn id_of(&mut self, name: &Name) -> Option<LinkId> {
        if let Some(id) = self.ids.get(name) {
            return Some(*id);
        }
        let link = lasting_link(self.present, self.present_link(name)?);
        // Undo tells a renamed link by its ifindex.
        let id = match self.accepted.links.last_key_value() {
            Some((last, _)) if self.accepted.links.contains_key(&link.id) => last + 1,
            _ => link.id,
        };
        self.ids.insert(name.clone(), id);
        self.accepted.links.insert(id, Link { id, ..link });
        self.copy_property(name, Property::Master);
        Some(id)
    }

    fn edit_link(&mut self, name: &Name, edit: impl FnOnce(&mut Link, Link)) {
        if let Some((link, id)) = self.present_link(name).zip(self.id_of(name))
            && let Some(own) = self.accepted.links.get_mut(&id)
        {
            edit(own, lasting_link(self.present, link));
        }
    }

    fn copy_property(&mut self, name: &Name, property: Property) {
        let master = self.present_link(name).filter(|_| property == Property::Master);
        let master = master.and_then(|link| self.id_of(self.present.name_of(link.master?)?));
        self.edit_link(name, |own, link| match property {
            Property::State => (own.up, own.carrier) = (link.up, link.carrier),
            Property::Carrier => own.carrier = link.carrier,
            Property::Mtu => own.mtu = link.mtu,
            Property::Master => own.master = master,
            Property::Mac => own.permanent_mac = link.permanent_mac,
        });
    }

    fn copy_routes(&mut self, slot: Slot, is_meant: impl Fn(&Route, &RouteKey) -> bool) {
        let present = self.present;
        let keyed = |route: &'a Route| Some((route, route_key(present, route)?));
        let now: Vec<(&Route, RouteKey)> =
            present.routes_in(&slot).iter().filter_map(keyed).collect();
        let mut routes = self.accepted.routes.remove(&slot).unwrap_or_default();
        routes.retain(|own| route_key(self.accepted, own).is_none_or(|key| !is_meant(own, &key)));
        for (route, key) in now.iter().filter(|(route, key)| is_meant(route, key)) {
            key.devices.iter().for_each(|device| _ = self.id_of(device));
            routes.extend(as_accepted(route, present, &self.ids));
        }
        // IPv4 takes the first route of a slot.
        routes.sort_by_cached_key(|own| {
            let key = route_key(self.accepted, own);
            now.iter().position(|(_, other)| key.as_ref() == Some(other))
        });
        self.accepted.routes.extend((!routes.is_empty()).then_some((slot, routes)));
    }

    fn copy_section_fact(&mut self, SectionKey { section, name, .. }: &SectionKey) {
        if let Some(accepted) = self.accepted.sections.get_mut(section) {
            let now = self.present.sections.get(section).and_then(|now| now.facts.get(name));
            accepted.facts.remove(name);
            accepted.facts.extend(now.map(|fact| (name.clone(), fact.clone())));
        }
    }

    /// With all that cannot be there without them.
    fn remove_links(self) {
        let Self { accepted, ids, removed, .. } = self;
        if removed.is_empty() {
            return;
        }
        accepted.links.retain(|id, _| !removed.contains(id));
        for link in accepted.links.values_mut() {
            link.master.take_if(|master| removed.contains(master));
        }
        accepted.addresses.retain(|id, _| !removed.contains(&id.link));
        accepted.retain_routes(|route| route.hops.iter().all(|hop| !removed.contains(&hop.link)));
        for (title, section) in &mut accepted.sections {
            section.facts.retain(|name, _| {
                let link = SectionKey::new(title, name).link;
                link.and_then(|link| ids.get(&link)).is_none_or(|id| !removed.contains(id))
            });
        }
    }
}
