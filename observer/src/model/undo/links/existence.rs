//! Deletes and makes links.

use crate::model::facts::key::{Key, Property};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::section::SETTINGS;
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::{Address, Link, LinkId};
use crate::model::side_effects::loss::links_deleted_with;
use crate::model::undo::commands;
use crate::model::undo::plan::{FindingIndex, Plan};
use crate::model::undo::shell::word;

/// The links that come with a tunnel module. The kernel ignores a request to delete one.
const FALLBACK_TUNNELS: [&str; 9] =
    ["tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip6tnl0", "ip6gre0", "ip_vti0", "ip6_vti0"];

impl Plan<'_> {
    /// Deletes the links that were added, and those that must be made anew to change a setting.
    /// Returns the masters that can be deleted only after their ports have been released.
    pub(super) fn delete_links(&mut self, accepted: &[&Link]) -> Vec<(LinkId, FindingIndex)> {
        let added = self.work.links.values().filter(|link| !self.drift.is_in_baseline(&link.name));
        let finding_of = |link: &Link| {
            let finding = self.finding_of(&Key::Link(link.name.clone()));
            finding.or(self.renamed_links.get(&link.id).copied())
        };
        let mut doomed: Vec<(LinkId, FindingIndex)> =
            added.filter_map(|link| Some((link.id, finding_of(link)?))).collect();
        doomed.extend(accepted.iter().filter_map(|link| self.needs_making_anew(link)));
        // The newest link goes first, since a stacked link is always newer than its parent.
        doomed.sort_by_key(|(id, _)| std::cmp::Reverse(*id));
        let is_released = |port: &Link| {
            self.finding_of(&Key::Property(port.name.clone(), Property::Master)).is_some()
                || self.renamed_links.contains_key(&port.id)
        };
        let (emptied, doomed): (Vec<_>, Vec<_>) = doomed.into_iter().partition(|(id, _)| {
            self.ports_of(*id).next().is_some() && self.ports_of(*id).all(is_released)
        });
        doomed.into_iter().for_each(|(id, finding)| self.delete_link(id, finding, accepted));
        emptied
    }

    fn ports_of(&self, master: LinkId) -> impl Iterator<Item = &Link> {
        self.work.links.values().filter(move |port| port.master == Some(master))
    }

    fn needs_making_anew(&self, link: &Link) -> Option<(LinkId, FindingIndex)> {
        let present = self
            .link(&link.name)
            .filter(|present| !self.renamed_links.contains_key(&present.id))?;
        let fixed = link.settings.iter().map(|(setting, _)| *setting);
        let fixed = fixed.filter(|setting| !self.is_set_in_place(link, present, *setting));
        let keys = fixed.map(|setting| Key::Setting(link.name.clone(), setting));
        let finding =
            keys.chain([Key::Link(link.name.clone())]).find_map(|key| self.finding_of(&key))?;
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
        has_parent && commands::add_link(link, self.drift.accepted).is_ok()
    }

    pub(super) fn delete_link(&mut self, id: LinkId, finding: FindingIndex, accepted: &[&Link]) {
        if !self.work.links.contains_key(&id) {
            return;
        }
        if let Some(why) = self.why_left_to_failover(Some(finding)) {
            self.kept_links.insert(id, why);
        }
        let taken = links_deleted_with(&self.work, id);
        if let Some(why) = taken.iter().find_map(|id| self.kept_links.get(id)).cloned() {
            return self.leave(finding, why);
        }
        for link in
            taken.iter().filter_map(|id| self.work.links.get(id)).cloned().collect::<Vec<Link>>()
        {
            let name = &link.name;
            let is_lost = |wanted: &&&Link| wanted.name == *name && !self.can_make(wanted);
            let port = self.ports_of(link.id).next().map(|port| port.name.clone());
            let (why, is_kept) = if let Some(why) = self.why_link_stays(link.id) {
                (why, true)
            } else if let Some(port) = port {
                (format!("deleting {name} would cut off its ports, such as {port}"), true)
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
                self.forget_facts(SETTINGS, &link.name);
                self.touch_master(link.master, finding);
            }
        }
    }

    pub(super) fn make_link(&mut self, link: &Link) {
        let finding = self.finding_on_link(&Key::Link(link.name.clone()));
        let Some(finding) = finding.filter(|_| self.link(&link.name).is_none()) else {
            return;
        };
        if self.misnamed.contains(&link.name) {
            return;
        } else if let Some(why) = self.why_left_to_failover(Some(finding)) {
            return self.leave(finding, why);
        } else if link.virtual_router {
            return self
                .leave(finding, "it has a virtual router's MAC, so it is up to a VRRP daemon");
        }
        let parent = self.drift.accepted.setting_of(link, Setting::Parent);
        let parent = parent.filter(|name| name.as_str() != "none");
        let mtu = match parent.as_ref().map(|name| self.link(name).ok_or(name)).transpose() {
            Ok(parent) => parent.map_or(1500, |parent| parent.mtu),
            Err(name) => return self.leave(finding, format!("its parent {name} is not there")),
        };
        match commands::add_link(link, self.drift.accepted) {
            Ok(commands) => commands.into_iter().for_each(|command| self.run(finding, command)),
            Err(why) => return self.leave(finding, why),
        }
        let id = [&self.work, self.drift.present]
            .iter()
            .filter_map(|network| network.links.keys().last())
            .max();
        let id = id.map_or(1, |last| last + 1);
        // A tunnel's MTU is less than its parent's by an amount that varies.
        let mtu = if matches!(link.kind, LinkKind::Vxlan | LinkKind::Vrf) { 0 } else { mtu };
        let mut made = Link { id, up: false, master: None, mtu, peer: None, ..link.clone() };
        // The baseline names the parent, and the plan finds a link's children by its id.
        for (_, value) in
            made.settings.iter_mut().filter(|(setting, _)| *setting == Setting::Parent)
        {
            if let Some(parent) = parent.as_ref().and_then(|name| self.ids.get(name)) {
                *value = SettingValue::Link(*parent);
            }
        }
        self.work.links.insert(id, made);
        self.ids.insert(link.name.clone(), id);
        self.touch_link(id, finding);
    }
}
