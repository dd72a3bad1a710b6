//! Sets sysctls back, the wider ones first, since a write to them changes the others.

use std::collections::BTreeMap;

use super::plan::{FindingIndex, Plan};
use super::shell::word;
use crate::model::facts::key::Key;
use crate::model::network::name::Name;
use crate::model::network::section::{SYSCTL, SectionFact, SectionValue};
use crate::model::network::sysctl::{LINK_SYSCTLS, Sysctl};
use crate::model::network::{LinkId, MIN_IPV6_MTU};
use crate::model::shared::SharedMap;

/// Marks a sysctl whose value the plan cannot predict. It equals no real value, so the script
/// writes that sysctl in any case.
const UNCERTAIN: &str = "?";

impl Plan<'_> {
    fn sysctls(&mut self) -> &mut SharedMap<Name, SectionFact> {
        &mut self.work.sections.entry(SYSCTL.into()).or_default().facts
    }

    /// Returns a sysctl's planned value. A link that is new, or has just regained IPv6, starts with
    /// the defaults.
    pub(super) fn sysctl(&self, sysctl: &Sysctl) -> Option<&Name> {
        let default = sysctl.leaders().pop().filter(|_| sysctl.link.is_some());
        let value = self.work.section_value(SYSCTL, &sysctl.name);
        value.or_else(|| self.drift.present.section_value(SYSCTL, &default?))
    }

    pub(super) fn rename_sysctls(&mut self, from: &Name, to: &Name) {
        for (family, last) in LINK_SYSCTLS {
            let fact = self.sysctls().remove(&Sysctl::name_for(family, from, last));
            self.sysctls().extend(fact.map(|fact| (Sysctl::name_for(family, to, last), fact)));
        }
    }

    /// Drops a link's sysctls from the plan, for each family whose name starts with `family`.
    pub(super) fn forget_sysctls(&mut self, link: &Name, family: &str) {
        for (known, last) in LINK_SYSCTLS.into_iter().filter(|(known, _)| known.starts_with(family))
        {
            self.sysctls().remove(&Sysctl::name_for(known, link, last));
        }
    }

    pub(super) fn restore_sysctls(&mut self) {
        let accepted = self.drift.accepted.sections.get(&SYSCTL.into());
        let facts = accepted.into_iter().flat_map(|section| &section.facts);
        let mut wanted: Vec<(Sysctl, &SectionFact)> =
            facts.map(|(name, fact)| (Sysctl::named(name.clone()), fact)).collect();
        wanted.retain(|(sysctl, _)| {
            self.drift.facts.old.contains_key(&Key::in_section(&SYSCTL.into(), &sysctl.name))
        });
        wanted.sort_by_key(|(sysctl, _)| sysctl.leaders().len());
        let by_address = self.drift.changes().filter_map(|(finding, change)| match change.key {
            Key::Address(link, ..) => Some((link, finding)),
            _ => None,
        });
        let by_address: BTreeMap<Name, FindingIndex> = by_address.collect();
        for (sysctl, fact) in &wanted {
            // A link may be covered only once its address is back. Its sysctls then have no
            // findings, so their steps serve the address's finding.
            let is_unread = self.work.section_value(SYSCTL, &sysctl.name).is_none();
            let by_address =
                || by_address.get(sysctl.link.as_ref().filter(|_| is_unread)?).copied();
            let finding = self
                .finding_on_link(&Key::in_section(&SYSCTL.into(), &sysctl.name))
                .or_else(by_address);
            let differs = self.sysctl(sysctl).is_some_and(|now| *now != fact.value.text);
            if let Some(finding) = finding
                .or_else(|| self.finding_of_leader(sysctl))
                .filter(|_| differs && self.exists(sysctl))
                && self.write_sysctl(sysctl, fact, finding)
            {
                self.written_sysctls.insert(sysctl.name.clone(), finding);
                self.note_followers(sysctl, &fact.value, &wanted);
            }
        }
    }

    /// Returns the finding whose step has written a wider sysctl that this one follows.
    pub(super) fn finding_of_leader(&self, sysctl: &Sysctl) -> Option<FindingIndex> {
        sysctl.leaders().iter().find_map(|name| self.written_sysctls.get(name).copied())
    }

    fn exists(&self, sysctl: &Sysctl) -> bool {
        let needs = if sysctl.name.starts_with("net.ipv6.") { MIN_IPV6_MTU } else { 0 };
        sysctl.link.iter().all(|name| self.link(name).is_some_and(|link| link.mtu >= needs))
    }

    fn write_sysctl(&mut self, sysctl: &Sysctl, fact: &SectionFact, finding: FindingIndex) -> bool {
        if let Some(why) = self.why_left_to_failover(Some(finding)) {
            self.leave(finding, why);
            return false;
        }
        let value = &fact.value.text;
        if sysctl.name.ends_with(".disable_ipv6") && value.as_str() != "0" {
            let is_all = sysctl.name.contains(".all.");
            let links = self.work.links.values();
            let links = links.filter(|link| is_all || sysctl.link.as_ref() == Some(&link.name));
            let links: Vec<LinkId> = links.map(|link| link.id).collect();
            let addresses = links.iter().flat_map(|id| self.work.addresses_on(*id));
            let addresses = addresses.filter(|address| address.ip().is_ipv6());
            let why = addresses
                .filter_map(|address| {
                    self.why_address_stays(address, self.finding_of_address(address))
                })
                .next();
            if let Some(why) = why {
                self.leave(finding, why);
                return false;
            }
            links.into_iter().for_each(|id| self.lose_ipv6(id, finding));
        }
        let path = sysctl.name.split('.').map(|part| part.replace('/', "."));
        let path = format!("/proc/sys/{}", path.collect::<Vec<String>>().join("/"));
        self.run(finding, format!("echo {} > {}", word(value), word(&path)));
        self.sysctls().insert(sysctl.name.clone(), fact.clone());
        true
    }

    /// Notes the other sysctls that a write to `all` or `default` changes.
    fn note_followers(
        &mut self,
        leader: &Sysctl,
        value: &SectionValue,
        all: &[(Sysctl, &SectionFact)],
    ) {
        let is_default = leader.name.contains(".conf.default.");
        if leader.link.is_some() {
            return;
        }
        for (sysctl, fact) in
            all.iter().filter(|(sysctl, _)| sysctl.leaders().contains(&leader.name))
        {
            let value = match is_default {
                false if leader.is_overwritten_by_all() || sysctl.is_overwritten_by_all() => {
                    value.clone()
                }
                // A write to `default` changes each link on which the key was never written.
                true if self.sysctl(sysctl) != Some(&value.text) => SectionValue::new(UNCERTAIN),
                _ => continue,
            };
            self.sysctls().insert(
                sysctl.name.clone(),
                SectionFact { value, locations: fact.locations.clone() },
            );
        }
    }
}
