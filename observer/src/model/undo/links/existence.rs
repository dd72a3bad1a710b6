//! Renames, deletes and makes links.

use super::properties::is_set_in_place;
use crate::model::facts::key::{Key, Property};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::setting::Setting;
use crate::model::network::{Address, Link, LinkId};
use crate::model::side_effects::loss::links_deleted_with;
use crate::model::undo::commands;
use crate::model::undo::plan::{FindingIndex, Plan};
use crate::model::undo::shell::word;

/// The links that come with a tunnel module. The kernel ignores a request to delete one.
const FALLBACK_TUNNELS: [&str; 9] =
    ["tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip6tnl0", "ip6gre0", "ip_vti0", "ip6_vti0"];

impl Plan<'_> {
    /// Gives back its name to each link of the baseline that is still there under another.
    pub(super) fn rename_links(&mut self, accepted: &[&Link]) {
        for link in accepted {
            let Some(finding) = self.finding_of(&Key::Link(link.name.clone())) else {
                continue;
            };
            let is_same_device = |other: &&Link| {
                (other.kind == link.kind && other.permanent_mac == link.permanent_mac)
                    && (link.permanent_mac.is_some() || other.id == link.id)
                    && !self.drift.is_in_baseline(&other.name)
            };
            let other = self
                .work
                .links
                .values()
                .find(is_same_device)
                .filter(|_| self.link(&link.name).is_none());
            let Some(Link { id, name, .. }) = other.cloned() else {
                continue;
            };
            if let Some(why) = self.why_link_stays(id) {
                self.leave(
                    finding,
                    format!("it is now called {name}, and renaming takes it down: {why}"),
                );
                self.kept_links.insert(id, why);
                continue;
            }
            self.set_down(id, finding);
            self.run(finding, commands::set_link(&name, &format!("name {}", word(&link.name))));
            self.rename_sysctls(&name, &link.name);
            self.touch_link(id, finding);
            self.edit_link(id, |renamed| renamed.name = link.name.clone());
            self.ids.remove(&name);
            self.ids.insert(link.name.clone(), id);
            self.touch_link(id, finding);
        }
    }

    /// Deletes the links that were added, and those that must be made anew to change a setting.
    pub(super) fn delete_links(&mut self, accepted: &[&Link]) {
        let added = self.work.links.values().filter(|link| !self.drift.is_in_baseline(&link.name));
        let mut doomed: Vec<(LinkId, FindingIndex)> = added
            .filter_map(|link| Some((link.id, self.finding_of(&Key::Link(link.name.clone()))?)))
            .collect();
        doomed.extend(accepted.iter().filter_map(|link| self.needs_making_anew(link)));
        // The newest link goes first, since a stacked link is always newer than its parent.
        doomed.sort_by_key(|(id, _)| std::cmp::Reverse(*id));
        for (id, finding) in doomed {
            if self.work.links.contains_key(&id) {
                self.delete_link(id, finding, accepted);
            }
        }
    }

    fn needs_making_anew(&self, link: &Link) -> Option<(LinkId, FindingIndex)> {
        let fixed = link.settings.iter().map(|(setting, _)| *setting);
        let fixed = fixed.filter(|setting| !is_set_in_place(link, *setting));
        let keys = fixed.map(|setting| Key::Setting(link.name.clone(), setting));
        let finding =
            keys.chain([Key::Link(link.name.clone())]).find_map(|key| self.finding_of(&key))?;
        // A link that was renamed has the finding of a removed one.
        let present =
            self.link(&link.name).filter(|_| !self.touched_links.contains_key(&link.name))?;
        self.can_make(link).then_some((present.id, finding))
    }

    /// Whether the baseline holds enough to create the link, and its parent is or can be there.
    fn can_make(&self, link: &Link) -> bool {
        let parent = self.drift.accepted.setting_of(link, Setting::Parent);
        let has_parent = parent.filter(|name| name.as_str() != "none").is_none_or(|name| {
            self.link(&name).is_some()
                || self.drift.accepted.link_named(&name).is_some_and(|parent| {
                    !parent.has_setting(Setting::Parent) && self.can_make(parent)
                })
        });
        has_parent && commands::add_link(link, self.drift.accepted).is_some()
    }

    fn delete_link(&mut self, id: LinkId, finding: FindingIndex, accepted: &[&Link]) {
        let taken = links_deleted_with(&self.work, id);
        if let Some(why) = self.kept_links.get(&id).cloned() {
            return self.leave(finding, why);
        }
        for link in
            taken.iter().filter_map(|id| self.work.links.get(id)).cloned().collect::<Vec<Link>>()
        {
            let name = &link.name;
            let is_lost = |wanted: &&&Link| wanted.name == *name && !self.can_make(wanted);
            let ports = self.work.links.values().filter(|port| port.master == Some(link.id));
            let ports: Vec<Name> = ports.map(|port| port.name.clone()).collect();
            let (why, is_kept) = if let Some(why) = self.why_link_stays(link.id) {
                (why, true)
            } else if let Some(port) = ports.first() {
                let is_released = |port: &Name| {
                    self.finding_of(&Key::Property(port.clone(), Property::Master)).is_some()
                };
                let why = format!("deleting {name} would cut off its ports, such as {port}");
                (why, !ports.iter().all(is_released))
            } else if matches!(link.kind, LinkKind::Device | LinkKind::Loopback)
                || FALLBACK_TUNNELS.contains(&name.as_str())
            {
                (format!("{name} comes with its hardware or its module"), false)
            } else if accepted.iter().any(|wanted| is_lost(&wanted)) {
                (format!("{name} would go with it, and cannot be made again"), false)
            } else {
                continue;
            };
            if is_kept && !self.drift.is_in_baseline(&self.name(id)) {
                self.kept_links.insert(id, why.clone());
            }
            return self.leave(finding, why);
        }
        for id in &taken {
            self.lose_link(*id, finding);
            let addresses: Vec<Address> = self.work.addresses_on(*id).copied().collect();
            self.lose_addresses(*id, &addresses, finding);
        }
        self.run(finding, format!("ip link del dev {}", word(&self.name(id))));
        for id in &taken {
            if let Some(link) = self.work.links.remove(id) {
                self.ids.remove(&link.name);
                self.forget_sysctls(&link.name, "");
                self.touch_master(link.master, finding);
            }
        }
    }

    pub(super) fn make_link(&mut self, link: &Link) {
        let finding = self.finding_on_link(&Key::Link(link.name.clone()));
        let Some(finding) = finding.filter(|_| self.link(&link.name).is_none()) else {
            return;
        };
        let parent = self.drift.accepted.setting_of(link, Setting::Parent);
        let parent = parent.filter(|name| name.as_str() != "none");
        let mtu = match parent.as_ref().map(|name| self.link(name).ok_or(name)).transpose() {
            Ok(parent) => parent.map_or(1500, |parent| parent.mtu),
            Err(name) => return self.leave(finding, format!("its parent {name} is not there")),
        };
        let Some(command) = commands::add_link(link, self.drift.accepted) else {
            return self.leave(
                finding,
                match &link.kind {
                    LinkKind::Device => {
                        "it is hardware; look at its driver and at `dmesg`".to_owned()
                    }
                    kind => format!("the baseline does not hold all that a {kind} is made from"),
                },
            );
        };
        self.run(finding, command);
        let id = [&self.work, self.drift.present]
            .iter()
            .filter_map(|network| network.links.keys().last())
            .max();
        let id = id.map_or(1, |last| last + 1);
        // A tunnel's MTU is less than its parent's by an amount that varies.
        let mtu = if matches!(link.kind, LinkKind::Vxlan | LinkKind::Vrf) { 0 } else { mtu };
        self.work
            .links
            .insert(id, Link { id, up: false, master: None, mtu, peer: None, ..link.clone() });
        self.ids.insert(link.name.clone(), id);
        self.touch_link(id, finding);
    }
}
