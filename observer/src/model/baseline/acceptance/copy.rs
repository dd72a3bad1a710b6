//! Copies single facts from the present network into the baseline's network.

use std::collections::{HashMap, HashSet};

use super::hidden::HiddenChange;
use crate::model::baseline::adoption::details::lasting_link;
use crate::model::baseline::adoption::routes::{as_accepted, ids_by_name};
use crate::model::facts::extract::route_key;
use crate::model::facts::key::{Key, Property, RouteKey, SectionKey};
use crate::model::facts::value::Value;
use crate::model::network::attributes::LinkAttributes;
use crate::model::network::name::Name;
use crate::model::network::route::{MAIN_TABLE, Protocol, Route, Slot};
use crate::model::network::setting::SettingValue;
use crate::model::network::{Address, AddressId, Link, LinkId, Network};

/// Gives each of these facts its present value in `accepted`, or removes it if it is gone.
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

/// Gives one detail of a link in `accepted` the value that it had before a hidden change.
pub(super) fn set_back(HiddenChange { key, values, .. }: &HiddenChange, accepted: &mut Network) {
    let id_of = |name: &Name| accepted.link_named(name).map(|link| link.id);
    let (Some(value), Some(id)) = (&values.old, key.device().and_then(id_of)) else {
        return;
    };
    let master = value.named_link().and_then(id_of);
    let Some(link) = accepted.links.get_mut(&id) else {
        return;
    };
    let text = Name::from_escaped(value.to_string());
    match (key, value) {
        (Key::Section(SectionKey { section, name, .. }), _) => {
            let fact = accepted.sections.get_mut(section).and_then(|all| all.facts.get_mut(name));
            fact.into_iter().for_each(|fact| fact.value.text = text.clone());
        }
        (Key::Setting(_, setting), _) => {
            let stored = link.settings.iter_mut().filter(|(other, _)| other == setting);
            stored.for_each(|(_, stored)| *stored = SettingValue::Text(text.clone()));
        }
        (_, Value::Up(up)) => (link.up, link.carrier) = (*up, *up),
        (_, Value::Mtu(mtu)) => link.mtu = *mtu,
        (_, Value::Master(_)) => link.master = master,
        (_, Value::Mac(mac)) => link.permanent_mac.clone_from(mac),
        _ => {}
    }
}

/// A part of a link's attributes.
enum Part {
    /// What the link was made with, which goes with its kind and its settings.
    Own,
    /// Its options as a port, which go with its master.
    AsPort,
}

/// Copies one part of a link's attributes. If the baseline has none, it adopts them all later.
fn copy_attributes(accepted: &mut Link, present: &Link, part: Part) {
    if let Some((old, new)) = accepted.attributes.as_deref().zip(present.attributes.as_deref()) {
        let (own, as_port) = match part {
            Part::Own => (new, old),
            Part::AsPort => (old, new),
        };
        let attributes = LinkAttributes { port: as_port.port.clone(), ..own.clone() };
        accepted.attributes = Some(attributes.into());
    }
}

struct Copier<'a> {
    accepted: &'a mut Network,
    present: &'a Network,
    /// The link ids in `accepted`, by name. The present network may number its links differently.
    ids: HashMap<Name, LinkId>,
    present_ids: HashMap<Name, LinkId>,
    /// The links to remove from `accepted`. They are removed last, since other keys may name them.
    removed: HashSet<LinkId>,
}

impl<'a> Copier<'a> {
    fn copy(&mut self, key: &Key) {
        match key {
            Key::Link(name) if self.present_link(name).is_none() => {
                self.removed.extend(self.ids.get(name));
            }
            Key::Link(name) => self.edit_link(name, |accepted, link| {
                copy_attributes(accepted, &link, Part::Own);
                (accepted.kind, accepted.settings) = (link.kind, link.settings);
                (accepted.has_local_peer, accepted.virtual_router) =
                    (link.has_local_peer, link.virtual_router);
            }),
            Key::Property(name, property) => self.copy_property(name, *property),
            Key::Setting(name, setting) => self.edit_link(name, |accepted, link| {
                copy_attributes(accepted, &link, Part::Own);
                let value = link.settings.iter().find(|(other, _)| other == setting);
                let stored = accepted.settings.iter_mut().find(|(other, _)| other == setting);
                stored.into_iter().zip(value).for_each(|(stored, value)| stored.clone_from(value));
            }),
            Key::Address(name, cidr, peer) => {
                let on = |link: LinkId| AddressId { link, cidr: *cidr, peer: *peer };
                let current =
                    self.present_ids.get(name).and_then(|id| self.present.addresses.get(&on(*id)));
                if let Some(id) = self.find_or_add_link(name).map(on) {
                    self.accepted.addresses.remove(&id);
                    self.accepted
                        .addresses
                        .extend(current.map(|current| (id, Address { id, ..*current })));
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

    /// Returns the link's id in the baseline. If the baseline lacks the link, this adds it, with
    /// its master.
    fn find_or_add_link(&mut self, name: &Name) -> Option<LinkId> {
        if let Some(id) = self.ids.get(name) {
            return Some(*id);
        }
        let link = lasting_link(self.present, self.present_link(name)?);
        // Keep the ifindex if it is free, since undo recognises a renamed link by it.
        let id = match self.accepted.links.iter().next_back() {
            Some((last, _)) if self.accepted.links.contains_key(&link.id) => last + 1,
            _ => link.id,
        };
        self.ids.insert(name.clone(), id);
        self.accepted.links.insert(id, Link { id, ..link });
        self.copy_property(name, Property::Master);
        Some(id)
    }

    /// Calls `edit` with the baseline's link and the present link of this name.
    fn edit_link(&mut self, name: &Name, edit: impl FnOnce(&mut Link, Link)) {
        if let Some((link, id)) = self.present_link(name).zip(self.find_or_add_link(name))
            && let Some(accepted) = self.accepted.links.get_mut(&id)
        {
            edit(accepted, lasting_link(self.present, link));
        }
    }

    fn copy_property(&mut self, name: &Name, property: Property) {
        let master = self.present_link(name).filter(|_| property == Property::Master);
        let master =
            master.and_then(|link| self.find_or_add_link(self.present.name_of(link.master?)?));
        self.edit_link(name, |accepted, link| match property {
            Property::State => (accepted.up, accepted.carrier) = (link.up, link.carrier),
            Property::Carrier => accepted.carrier = link.carrier,
            Property::Mtu => accepted.mtu = link.mtu,
            Property::Master => {
                copy_attributes(accepted, &link, Part::AsPort);
                accepted.master = master;
            }
            Property::Mac => accepted.permanent_mac = link.permanent_mac,
        });
    }

    /// Replaces the selected routes of one slot with their present counterparts.
    fn copy_routes(&mut self, slot: Slot, is_selected: impl Fn(&Route, &RouteKey) -> bool) {
        let present = self.present;
        let keyed = |route: &'a Route| Some((route, route_key(present, route)?));
        let current: Vec<(&Route, RouteKey)> =
            present.routes_in(&slot).iter().filter_map(keyed).collect();
        let mut routes = self.accepted.routes.remove(&slot).unwrap_or_default();
        routes.retain(|route| {
            route_key(self.accepted, route).is_none_or(|key| !is_selected(route, &key))
        });
        for (route, key) in current.iter().filter(|(route, key)| is_selected(route, key)) {
            key.devices.iter().for_each(|device| _ = self.find_or_add_link(device));
            routes.extend(as_accepted(route, present, &self.ids));
        }
        // Keep the present order, since IPv4 uses the first route of a slot.
        routes.sort_by_cached_key(|route| {
            let key = route_key(self.accepted, route);
            current.iter().position(|(_, other)| key.as_ref() == Some(other))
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

    /// Removes the links in `removed`, with the addresses, routes and section facts that need them.
    fn remove_links(self) {
        let Self { accepted, ids, removed, .. } = self;
        if removed.is_empty() {
            return;
        }
        accepted.links.retain(|id, _| !removed.contains(id));
        let is_orphan = |link: &Link| link.master.is_some_and(|master| removed.contains(&master));
        accepted.links.edit(|link| is_orphan(link).then(|| Link { master: None, ..link.clone() }));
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
