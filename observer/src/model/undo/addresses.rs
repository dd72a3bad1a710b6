//! Adds the missing addresses, deletes the extra ones, and puts back what a deletion takes along.

use std::collections::HashSet;
use std::net::IpAddr;

use super::commands;
use super::plan::{Owner, Plan};
use crate::model::facts::extract::address_key;
use crate::model::facts::key::Key;
use crate::model::network::sysctl::Sysctl;
use crate::model::network::{Address, AddressId, AddressState, LinkId, MIN_IPV6_MTU};
use crate::model::pair::Pair;

impl Plan<'_> {
    pub(super) fn restore_addresses(&mut self) {
        let keys = self.drift.owners.keys().filter(|key| matches!(key, Key::Address(..)));
        let names = keys.filter_map(Key::device).chain(self.touched_links.keys());
        let mut links: Vec<LinkId> = names.filter_map(|name| self.ids.get(name)).copied().collect();
        links.sort_unstable();
        links.dedup();
        links.into_iter().for_each(|id| self.restore_addresses_on(id));
    }

    /// The baseline's, and those of the present that are not compared. Source addresses come first,
    /// since the first of an IPv4 subnet is its primary.
    pub(super) fn wanted_on(&self, link: LinkId) -> Vec<Address> {
        let (accepted, present, Pair { old, new }) =
            (self.drift.accepted, self.drift.present, &self.drift.facts);
        let own = accepted.link_named(&self.name(link)).map(|link| link.id);
        let own = own.into_iter().flat_map(|id| accepted.addresses_on(id));
        let own =
            own.filter(|own| address_key(accepted, own).is_some_and(|key| old.contains_key(&key)));
        let others = present.addresses_on(link).filter(|own| {
            (own.is_lasting() && own.state == AddressState::Ready)
                && address_key(present, own).is_some_and(|key| !new.contains_key(&key))
        });
        let here = |own: &Address| Address { id: AddressId { link, ..own.id }, ..*own };
        let mut wanted: Vec<Address> = own.chain(others).map(here).collect();
        let ways = accepted.paths.answers.values().filter_map(|path| path.route.as_ref());
        let sources: HashSet<IpAddr> = ways.filter_map(|way| way.source).collect();
        wanted.sort_by_key(|own| sources.contains(&own.ip()) == own.ip().is_ipv6());
        wanted
    }

    fn restore_addresses_on(&mut self, link: LinkId) {
        let wanted = self.wanted_on(link);
        let ids: HashSet<AddressId> = wanted.iter().map(|address| address.id).collect();
        let extra = self.work.addresses_on(link).filter(|address| !ids.contains(&address.id));
        let extra = extra.filter_map(|own| Some((*own, self.owner_of_address(own)?)));
        let mut extra: Vec<(Address, Owner)> = extra.collect();
        // Secondary addresses go before their primary takes them.
        extra.sort_by_key(|(address, _)| std::cmp::Reverse(address.position));
        // A link that loses its last address loses its routes, so the missing ones come first.
        let is_in_the_way = |own: &Address| {
            extra.iter().any(|(other, _)| is_same_subnet(own, other) || own.ip() == other.ip())
        };
        let (late, early): (Vec<Address>, Vec<Address>) =
            wanted.iter().partition(|own| is_in_the_way(own));
        self.add_missing(&early);
        for (address, owner) in extra {
            let is_kin = |own: &&Address| own.ip().is_ipv6() == address.ip().is_ipv6();
            let mut kin = wanted.iter().filter(is_kin).peekable();
            let is_stand_in = kin.peek().is_some()
                && kin.all(|own| !self.has(own) && self.why_not_added(own).is_some());
            match self.kept_links.get(&link).cloned() {
                Some(why) => self.leave(owner, why),
                None if is_stand_in && self.manager_of(&address, Some(owner)).is_none() => {
                    self.leave(owner, "the baseline's address cannot come back in its place")
                }
                None => _ = self.delete_address(&address, owner),
            }
        }
        self.add_missing(&late);
    }

    fn has(&self, address: &Address) -> bool {
        let own = self.work.addresses.get(&address.id);
        own.is_some_and(|own| own.is_lasting() && own.state == AddressState::Ready)
    }

    fn key_of(&self, address: &Address) -> Key {
        Key::Address(self.name(address.id.link), address.id.cidr, address.id.peer)
    }

    pub(super) fn add_missing(&mut self, wanted: &[Address]) {
        for address in wanted {
            let key = self.key_of(address);
            let Some(owner) = self.owner_on_link(&key).filter(|_| !self.has(address)) else {
                continue;
            };
            if let Some(why) = self.why_not_added(address) {
                self.leave(owner, why);
                continue;
            }
            // It is there in another state, or with another prefix length that IPv6 does not allow.
            let is_twin = |own: &&Address| {
                own.id == address.id || (own.ip().is_ipv6() && own.ip() == address.ip())
            };
            let twin = self.work.addresses_on(address.id.link).find(is_twin).copied();
            if twin.is_some_and(|twin| !self.delete_address(&twin, owner)) {
                continue;
            }
            // Whether the kernel kept a secondary address depends on a sysctl.
            let verb = if self.owner(&key).is_some() { "add" } else { "replace" };
            self.run(owner, commands::address(verb, address.id, &self.name(address.id.link)));
            let position = self.next_position(address.ip());
            let address = Address { position, ..*address };
            self.work.addresses.insert(address.id, address);
            self.touch_link(address.id.link, owner);
            let is_secondary =
                self.subnet_of(&address).first().is_some_and(|own| own.id != address.id);
            self.gain_subnet_routes(Vec::from_iter((!is_secondary).then_some(address)), owner);
        }
    }

    fn why_not_added(&self, address: &Address) -> Option<String> {
        let (ip, link) = (address.ip(), self.work.links.get(&address.id.link)?);
        let is_of_other_scope = |own: &Address| own.id != address.id && !own.is_lasting();
        let state = self.work.addresses.get(&address.id).map(|own| own.state);
        if let Some(kind) = self.manager_of(address, self.owner(&self.key_of(address))) {
            Some(format!(
                "{ip} was {kind}, so it may be another node's now; have it assigned again"
            ))
        } else if state == Some(AddressState::Duplicate) {
            Some(format!("another machine uses {ip}"))
        } else if ip.is_ipv6() && (1..MIN_IPV6_MTU).contains(&link.mtu) {
            Some(format!("the MTU of {} is too low for IPv6", link.name))
        } else if self.subnet_of(address).iter().any(is_of_other_scope) {
            Some(format!("its subnet is on {} with another scope", link.name))
        } else {
            self.kept_links.get(&link.id).cloned()
        }
    }

    /// The IPv4 addresses of its subnet on its link, the primary first.
    pub(super) fn subnet_of(&self, address: &Address) -> Vec<Address> {
        let all =
            self.work.addresses_on(address.id.link).filter(|own| is_same_subnet(own, address));
        let mut all: Vec<Address> = all.copied().collect();
        all.sort_by_key(|own| own.position);
        all
    }

    /// Returns whether it goes.
    pub(super) fn delete_address(&mut self, address: &Address, owner: Owner) -> bool {
        let name = self.name(address.id.link);
        let promotes = ["all", &name].into_iter().any(|link| {
            let sysctl = Sysctl::named(Sysctl::name_for("ipv4", link, "promote_secondaries"));
            self.sysctl(&sysctl).is_some_and(|value| value.as_str() == "1")
        });
        let mut lost = self.subnet_of(address);
        if promotes || lost.first().is_none_or(|primary| primary.id != address.id) {
            lost = vec![*address];
        }
        let stays = |own: &Address| {
            let why = self.why_address_stays(own, self.owner_of_address(own))?;
            Some(if own.id == address.id {
                why
            } else {
                format!("it would take others along: {why}")
            })
        };
        if let Some(why) = lost.iter().find_map(stays) {
            self.leave(owner, why);
            return false;
        }
        self.lose_addresses(address.id.link, &lost, owner);
        self.run(owner, commands::address("del", address.id, &name));
        true
    }
}

fn is_same_subnet(one: &Address, other: &Address) -> bool {
    one.ip().is_ipv4() && one.subnet().is_some() && one.subnet() == other.subnet()
}
