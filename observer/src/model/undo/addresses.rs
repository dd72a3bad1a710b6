//! Adds the missing addresses, deletes the extra ones, and puts back what a deletion takes along.

use std::collections::HashSet;
use std::net::IpAddr;

use super::commands::{self, Written};
use super::plan::{FindingIndex, Plan};
use crate::model::facts::extract::address_key;
use crate::model::facts::key::Key;
use crate::model::network::attributes::AddressAttributes;
use crate::model::network::sysctl::Sysctl;
use crate::model::network::{Address, AddressId, AddressState, Link, LinkId, MIN_IPV6_MTU};
use crate::model::pair::Pair;

impl Plan<'_> {
    pub(super) fn restore_addresses(&mut self) {
        let keys = self.drift.findings_by_key.keys().filter(|key| matches!(key, Key::Address(..)));
        let names = keys.filter_map(Key::device).chain(self.touched_links.keys());
        let mut links: Vec<LinkId> = names.filter_map(|name| self.ids.get(name)).copied().collect();
        links.sort_unstable();
        links.dedup();
        links.into_iter().for_each(|id| self.restore_addresses_on(id));
    }

    /// Lists the addresses that the link should end with: those of the baseline, and the present
    /// ones that are not compared. They are in the order to add them in, so that the kernel picks
    /// the baseline's source addresses again.
    pub(super) fn wanted_on(&self, link: LinkId) -> Vec<Address> {
        let (accepted, present, Pair { old, new }) =
            (self.drift.accepted, self.drift.present, &self.drift.facts);
        let old_link = accepted.link_named(&self.name(link)).map(|link| link.id);
        let stored = old_link.into_iter().flat_map(|id| accepted.addresses_on(id));
        // An address with a narrow scope is no fact. It comes back only if it went with its link.
        let has_gone_with_link = |address: &Address| {
            present
                .links
                .get(&link)
                .is_none_or(|link| address.ip().is_ipv6() && (!link.up || link.mtu < MIN_IPV6_MTU))
        };
        let stored = stored.filter(|address| {
            address_key(accepted, address).is_some_and(|key| old.contains_key(&key))
                || (address.is_narrow_and_manual() && has_gone_with_link(address))
        });
        let others = present.addresses_on(link).filter(|address| {
            (address.is_worth_storing() && address.state == AddressState::Ready)
                && address_key(present, address).is_some_and(|key| !new.contains_key(&key))
        });
        let here = |address: &Address| Address { id: AddressId { link, ..address.id }, ..*address };
        // An older baseline has no attributes for an address that is still there on a renamed link.
        let completed = |address: Address| {
            let attributes = || present.addresses.get(&address.id)?.attributes;
            Address { attributes: address.attributes.or_else(attributes), ..address }
        };
        let mut seen: HashSet<AddressId> = HashSet::new();
        let mut wanted: Vec<Address> = stored
            .chain(others)
            .map(here)
            .map(completed)
            .filter(|address| seen.insert(address.id))
            .collect();
        // The kernel lists IPv4 addresses from the oldest, and IPv6 addresses from the newest.
        wanted.sort_by_key(|address| match address.ip() {
            IpAddr::V4(_) => (false, address.position),
            IpAddr::V6(_) => (true, u32::MAX - address.position),
        });
        let routes = accepted.paths.answers.values().filter_map(|path| path.route.as_ref());
        let sources: HashSet<IpAddr> = routes.filter_map(|route| route.source).collect();
        wanted.sort_by_key(|address| sources.contains(&address.ip()) == address.ip().is_ipv6());
        wanted
    }

    fn restore_addresses_on(&mut self, link: LinkId) {
        let wanted = self.wanted_on(link);
        let ids: HashSet<AddressId> = wanted.iter().map(|address| address.id).collect();
        let extra = self.work.addresses_on(link).filter(|address| !ids.contains(&address.id));
        // Under the link's other name, an address may have been where the baseline has it.
        let by_rename = |address: &Address| {
            let key = address_key(self.drift.present, address)?;
            self.renamed_links
                .get(&link)
                .copied()
                .filter(|_| self.drift.facts.new.contains_key(&key))
        };
        let extra = extra.filter_map(|address| {
            Some((*address, self.finding_of_address(address).or_else(|| by_rename(address))?))
        });
        let mut extra: Vec<(Address, FindingIndex)> = extra.collect();
        // Secondary addresses go before their primary takes them.
        extra.sort_by_key(|(address, _)| std::cmp::Reverse(address.position));
        // A link that loses its last address loses its routes, so the missing ones come first.
        let is_blocked = |new: &Address| {
            extra.iter().any(|(old, _)| is_same_subnet(new, old) || new.ip() == old.ip())
        };
        let (late, early): (Vec<Address>, Vec<Address>) =
            wanted.iter().partition(|address| is_blocked(address));
        self.add_missing(&early);
        for (address, finding) in extra {
            let is_same_family = |other: &&Address| {
                other.is_lasting() && other.ip().is_ipv6() == address.ip().is_ipv6()
            };
            let mut same_family = wanted.iter().filter(is_same_family).peekable();
            let is_stand_in = same_family.peek().is_some()
                && same_family.all(|other| !self.has(other) && self.why_not_added(other).is_some());
            match self.kept_links.get(&link).cloned() {
                Some(why) => self.leave(finding, why),
                None if is_stand_in && self.manager_of(&address, Some(finding)).is_none() => {
                    self.leave(finding, "the baseline's address cannot come back in its place")
                }
                None => _ = self.delete_address(&address, finding),
            }
        }
        self.add_missing(&late);
        if self.renamed_links.contains_key(&link) {
            self.restore_labels(&wanted);
        }
        // A primary address that went may have taken secondaries along that were added early.
        self.add_missing(&early);
    }

    fn has(&self, address: &Address) -> bool {
        self.work.addresses.get(&address.id).is_some_and(|planned| {
            !address.is_lasting() || (planned.is_lasting() && planned.state == AddressState::Ready)
        })
    }

    /// Adds again each address to which a rename has given another label than the baseline's.
    fn restore_labels(&mut self, wanted: &[Address]) {
        let label = |address: &Address| address.attributes?.label;
        for address in wanted {
            let (link, name) = (address.id.link, self.name(address.id.link));
            let old_link = self.drift.accepted.link_named(&name).map(|old| old.id);
            let old = old_link.and_then(|link| {
                self.drift.accepted.addresses.get(&AddressId { link, ..address.id })
            });
            if let Some(finding) = self.renamed_links.get(&link).copied()
                && let Some(planned) = self.work.addresses.get(&address.id).copied()
                && old.and_then(label).is_some_and(|old| Some(old) != label(&planned))
                && self.why_not_added(address).is_none()
            {
                self.delete_address(&planned, finding);
            }
        }
        self.add_missing(wanted);
    }

    fn key_of(&self, address: &Address) -> Key {
        Key::Address(self.name(address.id.link), address.id.cidr, address.id.peer)
    }

    pub(super) fn add_missing(&mut self, wanted: &[Address]) {
        for address in wanted {
            let key = self.key_of(address);
            let Some(finding) = self.finding_on_link(&key).filter(|_| !self.has(address)) else {
                continue;
            };
            if let Some(why) = self.why_not_added(address) {
                self.leave(finding, why);
                continue;
            }
            // The address may be there in another state, or with another prefix length, which IPv6
            // does not allow beside it.
            let is_twin = |other: &&Address| {
                other.id == address.id || (other.ip().is_ipv6() && other.ip() == address.ip())
            };
            let twin = self.work.addresses_on(address.id.link).find(is_twin).copied();
            if twin.is_some_and(|twin| !self.delete_address(&twin, finding)) {
                continue;
            }
            // Whether the kernel kept a secondary address depends on a sysctl, and `replace` works
            // either way.
            let verb = if self.finding_of(&key).is_some() { "add" } else { "replace" };
            for command in self.commands_to_add(verb, address).unwrap_or_default() {
                self.run(finding, command);
            }
            let position = self.next_position(address.ip());
            let address = Address { position, ..*address };
            self.work.addresses.insert(address.id, address);
            self.touch_link(address.id.link, finding);
            self.gain_subnet_routes(vec![address], finding);
        }
    }

    /// A new IPv6 address is first probed for duplicates. That needs carrier, and no route can name
    /// the address meanwhile. Where either matters, the address is added without the probe, and
    /// the flag for that is then cleared.
    fn commands_to_add(&self, verb: &str, address: &Address) -> Written<Vec<String>> {
        let (ip, name) = (address.ip(), self.name(address.id.link));
        let add = commands::add_address(verb, address, &name)?;
        let is_probed = ip.is_ipv6()
            && address.attributes.is_some_and(|known| !known.has(AddressAttributes::NO_DAD));
        let has_carrier = |link: Option<&Link>| link.is_some_and(|link| link.up && link.carrier);
        let can_wait = || {
            let mut routes =
                self.drift.accepted.all_routes().chain(self.drift.present.all_routes());
            (has_carrier(self.link(&name)) && has_carrier(self.drift.accepted.link_named(&name)))
                && routes.all(|route| route.source != Some(ip))
        };
        Ok(match is_probed && !can_wait() {
            true => vec![add + " nodad", commands::add_address("change", address, &name)?],
            false => vec![add],
        })
    }

    fn why_not_added(&self, address: &Address) -> Option<String> {
        let (ip, link) = (address.ip(), self.work.links.get(&address.id.link)?);
        let is_of_other_scope =
            |other: &Address| other.id != address.id && other.scope != address.scope;
        let state = self.work.addresses.get(&address.id).map(|other| other.state);
        if let Some(kind) = self.manager_of(address, self.finding_of(&self.key_of(address))) {
            Some(format!(
                "{ip} was {kind}, so it may be another node's now; have it assigned again"
            ))
        } else if let Err(why) = commands::add_address("add", address, &link.name) {
            Some(why)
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

    /// Lists the IPv4 addresses that share the address's link and subnet, with the primary first.
    pub(super) fn subnet_of(&self, address: &Address) -> Vec<Address> {
        let all =
            self.work.addresses_on(address.id.link).filter(|other| is_same_subnet(other, address));
        let mut all: Vec<Address> = all.copied().collect();
        all.sort_by_key(|other| other.position);
        all
    }

    /// Deletes the address, unless it or a secondary that would go with it has to stay. Returns
    /// whether it was deleted.
    pub(super) fn delete_address(&mut self, address: &Address, finding: FindingIndex) -> bool {
        let name = self.name(address.id.link);
        let promotes = ["all", &name].into_iter().any(|link| {
            let sysctl = Sysctl::named(Sysctl::name_for("ipv4", link, "promote_secondaries"));
            self.sysctl(&sysctl).is_some_and(|value| value.as_str() == "1")
        });
        let mut lost = self.subnet_of(address);
        if promotes || lost.first().is_none_or(|primary| primary.id != address.id) {
            lost = vec![*address];
        }
        let stays = |other: &Address| {
            let why = self.why_address_stays(other, self.finding_of_address(other))?;
            Some(if other.id == address.id {
                why
            } else {
                format!("it would take others along: {why}")
            })
        };
        if let Some(why) = lost.iter().find_map(stays) {
            self.leave(finding, why);
            return false;
        }
        self.lose_addresses(address.id.link, &lost, finding);
        self.run(finding, commands::delete_address(address.id, &name));
        true
    }
}

fn is_same_subnet(one: &Address, other: &Address) -> bool {
    one.ip().is_ipv4() && one.subnet().is_some() && one.subnet() == other.subnet()
}
