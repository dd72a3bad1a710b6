//! Gives each link of the baseline its name back, also when another link has taken that name.

use std::collections::HashSet;

use crate::model::facts::key::Key;
use crate::model::network::attributes::Label;
use crate::model::network::name::Name;
use crate::model::network::{Address, Link, LinkId};
use crate::model::undo::commands;
use crate::model::undo::plan::{FindingIndex, Plan};
use crate::model::undo::shell::word;

struct Rename<'a> {
    id: LinkId,
    name: &'a Name,
    finding: FindingIndex,
}

impl Plan<'_> {
    pub(super) fn rename_links(&mut self, accepted: &[&Link]) {
        let mut renames: Vec<Rename> = Vec::new();
        for link in accepted {
            let Some(device) = self.renamed_device(link, &renames) else {
                continue;
            };
            let names = [&link.name, &device.name];
            let about_link = names.map(|name| self.finding_of(&Key::Link(name.clone())));
            let keys = self.drift.findings_by_key.iter();
            let on_link =
                keys.filter(|(key, _)| key.devices().iter().any(|name| names.contains(&name)));
            let on_link = on_link.map(|(_, finding)| *finding).min();
            if let Some(finding) = about_link[0].or(about_link[1]).or(on_link) {
                renames.push(Rename { id: device.id, name: &link.name, finding });
            }
        }
        // A link that keeps its name can block the rename of the next one.
        while let Some((at, why)) = (renames.iter().enumerate())
            .find_map(|(at, rename)| Some((at, self.why_not_renamed(rename, &renames)?)))
        {
            let Rename { id, name, finding } = renames.remove(at);
            let why = format!("{name} is now called {}, and {why}", self.name(id));
            let holder = self.ids.get(name).copied();
            self.kept_links.extend(holder.into_iter().chain([id]).map(|id| (id, why.clone())));
            self.misnamed.insert(name.clone());
            self.leave(finding, why);
        }
        for Rename { id, name, finding } in renames {
            if let Some(holder) = self.ids.get(name).copied() {
                let mut spare =
                    (holder..).map(|number| Name::from_escaped(format!("undo{number}")));
                let spare = spare.find(|name| self.link(name).is_none()).unwrap_or_default();
                self.rename(holder, &spare, finding);
            }
            self.rename(id, name, finding);
        }
    }

    /// Finds the device that was this link in the baseline, if it now has another name.
    fn renamed_device(&self, link: &Link, renames: &[Rename]) -> Option<&Link> {
        if self.link(&link.name).is_some_and(|holder| self.is_same_device(link, holder)) {
            return None;
        }
        // Several links can have one permanent MAC, such as the ports of a switch.
        let is_free = |other: &Link| {
            let namesake = self.drift.accepted.link_named(&other.name);
            namesake.is_none_or(|namesake| !self.is_same_device(namesake, other))
                && renames.iter().all(|rename| rename.id != other.id)
        };
        let mut links = self.work.links.get(&link.id).into_iter().chain(self.work.links.values());
        links.find(|other| self.is_same_device(link, other) && is_free(other))
    }

    /// Hardware is known by its permanent MAC. Any other link is known by its ifindex, but a reboot
    /// may give that to another link, so there has to be a second sign.
    fn is_same_device(&self, old: &Link, new: &Link) -> bool {
        let mac = |link: &Link| link.attributes.as_ref()?.mac.filter(|mac| *mac != [0; 6]);
        let has_second_sign = || {
            let is_shared = |address: &Address| {
                self.work.addresses_on(new.id).any(|other| other.id.cidr == address.id.cidr)
            };
            let is_unmistakable = !old.kind.can_be_made()
                || old.attributes.is_none()
                || self.drift.accepted.addresses_on(old.id).any(is_shared);
            old.name == new.name
                || (mac(old).is_some() && mac(old) == mac(new))
                || (is_unmistakable && !self.drift.is_in_baseline(&new.name))
        };
        (&old.kind, &old.permanent_mac) == (&new.kind, &new.permanent_mac)
            && (old.permanent_mac.is_some() || (old.id == new.id && has_second_sign()))
    }

    fn why_not_renamed(&self, rename: &Rename, all: &[Rename]) -> Option<String> {
        if let Some(why) = self.why_link_stays(rename.id) {
            return Some(format!("renaming takes it down: {why}"));
        }
        let renamed: HashSet<LinkId> = all.iter().map(|rename| rename.id).collect();
        let holder = self.link(rename.name).filter(|holder| !renamed.contains(&holder.id))?;
        let mut ports = self.work.links.values().filter(|port| port.master == Some(holder.id));
        let guest = ports
            .find(|port| !renamed.contains(&port.id) && !self.drift.is_in_baseline(&port.name));
        let why = (self.kept_links.get(&holder.id).cloned())
            .or_else(|| self.why_link_stays(holder.id))
            .or_else(|| Some(format!("it has ports, such as {}", guest?.name)))?;
        Some(format!("the link that has its name must stay: {why}"))
    }

    fn rename(&mut self, id: LinkId, name: &Name, finding: FindingIndex) {
        let old = self.name(id);
        self.set_down(id, finding);
        self.run(finding, commands::set_link(&old, &format!("name {}", word(name))));
        self.rename_sysctls(&old, name);
        self.relabel(id, name);
        self.touch_link(id, finding);
        self.edit_link(id, |renamed| renamed.name = name.clone());
        self.ids.remove(&old);
        self.ids.insert(name.clone(), id);
        self.touch_link(id, finding);
        self.renamed_links.insert(id, finding);
    }

    /// Notes the labels that the kernel gives a renamed link's IPv4 addresses. The first gets the
    /// new name. Each other keeps what follows its colon, or gets its number there.
    fn relabel(&mut self, id: LinkId, name: &Name) {
        let ipv4 = self.work.addresses_on(id).filter(|address| address.ip().is_ipv4());
        let mut addresses: Vec<Address> = ipv4.copied().collect();
        addresses.sort_by_key(|address| address.position);
        for (mut address, number) in addresses.into_iter().zip(1..) {
            if let Some(label) = address.attributes.as_mut().and_then(|known| known.label.as_mut())
            {
                *label = match Name::from(*label).split_once(':') {
                    _ if number == 1 => name.clone().into(),
                    Some((_, suffix)) => {
                        Label::from(Name::from_escaped(format!("{name}:{suffix}")))
                    }
                    None => Label::from(Name::from_escaped(format!("{name}:{number}"))),
                };
            }
            self.work.addresses.insert(address.id, address);
        }
    }
}
