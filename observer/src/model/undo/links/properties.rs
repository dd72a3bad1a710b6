//! Sets a link's master, settings, MTU and state back.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use crate::model::facts::key::{Key, Property};
use crate::model::findings::kind::Source;
use crate::model::findings::{Finding, FindingKey};
use crate::model::network::attributes::Arguments;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::{Address, Link, LinkId, MIN_IPV6_MTU};
use crate::model::paths::detached_ports::DetachedPort;
use crate::model::undo::commands::{self, is_group, set_link, setting_words};
use crate::model::undo::plan::{FindingIndex, Plan};
use crate::model::undo::shell::word;

impl Plan<'_> {
    /// Whether `ip link set` can change the setting back, so that the link need not be made anew.
    pub(super) fn is_set_in_place(&self, link: &Link, planned: &Link, setting: Setting) -> bool {
        use LinkKind::{Geneve, Ipvlan, Ipvtap, Macvlan, Macvtap, Vxlan};
        let values = [(self.drift.accepted, link), (&self.work, planned)]
            .map(|(network, link)| network.setting_of(link, setting).unwrap_or_default());
        let [old, new] = values.each_ref().map(|value| value.parse::<IpAddr>().ok());
        match (&link.kind, setting) {
            (Macvlan | Macvtap | Ipvlan | Ipvtap, Setting::Mode) => {
                values.iter().all(|mode| !matches!(mode.as_str(), "passthru" | "source"))
            }
            // An endpoint can neither be unset nor change its family.
            (Vxlan, Setting::Local | Setting::Remote) | (Geneve, Setting::Remote) => old
                .is_some_and(|old| new.map_or(old.is_ipv4(), |new| old.is_ipv4() == new.is_ipv4())),
            _ => false,
        }
    }

    /// Returns the link as the steps so far leave it, and the finding that a step on the property
    /// would serve.
    fn find(&self, link: &Link, property: Property) -> Option<(Link, FindingIndex)> {
        let finding = self.finding_on_link(&Key::Property(link.name.clone(), property))?;
        Some((self.link(&link.name)?.clone(), finding))
    }

    fn accepted_master(&self, link: &Link) -> Option<Name> {
        self.drift.accepted.name_of(link.master?).cloned()
    }

    pub(super) fn release_port(&mut self, link: &Link) {
        let Some((planned, finding)) = self.find(link, Property::Master) else {
            return;
        };
        let master = planned.master.and_then(|id| self.work.links.get(&id)).cloned();
        let Some(master) =
            master.filter(|now| Some(&now.name) != self.accepted_master(link).as_ref())
        else {
            return;
        };
        let is_bridge = master.is_bridge();
        let why =
            self.why_link_stays(master.id).or_else(|| self.kept_links.get(&master.id).cloned());
        if let Some(why) = why.or_else(|| self.why_link_stays(planned.id).filter(|_| !is_bridge)) {
            self.kept_links
                .insert(planned.id, format!("{} stays a port of {}", planned.name, master.name));
            return self.leave(finding, why);
        }
        if !is_bridge {
            self.set_down(planned.id, finding);
        }
        self.run(finding, set_link(&planned.name, "nomaster"));
        self.edit_link(planned.id, |planned| planned.master = None);
        self.touch_master(Some(master.id), finding);
    }

    /// Notes that an emptied bridge and the links on it lose carrier. A bridge has carrier until it gets
    /// its first port, and none once its last port has left.
    pub(super) fn note_emptied_bridges(&mut self) {
        let masters: HashSet<LinkId> =
            self.work.links.values().filter_map(|link| link.master).collect();
        let had_ports = self.drift.present.links.values().filter_map(|link| link.master);
        for id in had_ports.filter(|id| !masters.contains(id)).collect::<BTreeSet<LinkId>>() {
            let finding = self.touched_links.get(&self.name(id)).copied();
            self.edit_link(id, |master| master.carrier &= !master.is_bridge());
            for (child, finding) in self.children_of(id).iter().zip(finding.into_iter().cycle()) {
                self.edit_link(child.id, |planned| planned.carrier = false);
                self.touch_link(child.id, finding);
            }
        }
    }

    fn parent_of(&self, link: &Link) -> Option<&Link> {
        self.link(&self.work.setting_of(link, Setting::Parent)?)
    }

    fn children_of(&self, id: LinkId) -> Vec<Link> {
        let parent = (Setting::Parent, SettingValue::Link(id));
        self.work.links.values().filter(|link| link.settings.contains(&parent)).cloned().collect()
    }

    pub(super) fn join_master(&mut self, link: &Link) {
        let Some((planned, name)) = self.link(&link.name).cloned().zip(self.accepted_master(link))
        else {
            return;
        };
        let key = Key::Property(link.name.clone(), Property::Master);
        let finding = self.finding_on_link(&key).or(self.touched_links.get(&name).copied());
        let Some(finding) = finding.filter(|_| planned.master.is_none()) else {
            return;
        };
        let Some(master) = self.link(&name).cloned() else {
            return self.leave(finding, format!("its master {name} is not there"));
        };
        if let Some(why) = self.why_link_stays(planned.id) {
            return self.leave(finding, why);
        }
        let options = self.drift.accepted.port_options_of(link);
        self.attach(&planned, &master, options.as_ref(), finding);
    }

    fn attach(
        &mut self,
        port: &Link,
        master: &Link,
        options: Option<&Arguments>,
        finding: FindingIndex,
    ) {
        let commands = match commands::attach(&port.name, master, options) {
            Ok(commands) => commands,
            Err(why) => {
                return self
                    .leave(finding, format!("{} stays off {}: {why}", port.name, master.name));
            }
        };
        if !master.is_bridge() {
            self.set_down(port.id, finding);
        }
        commands.into_iter().for_each(|command| self.run(finding, command));
        self.edit_link(port.id, |planned| planned.master = Some(master.id));
        self.touch_master(Some(master.id), finding);
    }

    /// Notes that a master's ports changed. A bridge's MTU follows that of its ports unless it was
    /// ever set, so the plan marks it with 0 as unknown.
    pub(super) fn touch_master(&mut self, master: Option<LinkId>, finding: FindingIndex) {
        let Some(Link { id, mtu, .. }) = master.and_then(|id| self.work.links.get(&id)).cloned()
        else {
            return;
        };
        let ports = self.work.links.values().filter(|port| port.master == Some(id));
        if ports.map(|port| port.mtu).min().is_some_and(|lowest| lowest != mtu) {
            self.edit_link(id, |planned| planned.mtu = 0);
        }
        self.touch_link(id, finding);
    }

    /// Puts the guests' ports back on the bridge that they were detached from.
    pub(super) fn attach_guests(&mut self, detached: &[DetachedPort]) {
        for DetachedPort { port, bridge, options, .. } in detached {
            let key = Some(FindingKey::Fact(Key::Link(bridge.clone())));
            let is_about_bridge =
                |finding: &Finding| finding.source == Source::Path && finding.key == key;
            let finding = self.drift.findings.iter().copied().position(is_about_bridge);
            let finding = finding.or(self.touched_links.get(bridge).copied());
            let [port, bridge] = [port, bridge].map(|name| self.link(name).cloned());
            if let (Some(finding), Some(port), Some(bridge)) = (finding, port, bridge)
                && port.master.is_none()
                && bridge.is_bridge()
            {
                self.attach(&port, &bridge, options.as_ref(), finding);
            }
        }
    }

    pub(super) fn restore_settings(&mut self, link: &Link) {
        for (setting, value) in self.drift.accepted.settings_of(link) {
            let finding = self.finding_of(&Key::Setting(link.name.clone(), setting));
            let Some((finding, planned)) = finding.zip(self.link(&link.name).cloned()) else {
                continue;
            };
            let present = self.work.setting_of(&planned, setting).unwrap_or_default();
            if present != value && self.is_set_in_place(link, &planned, setting) {
                let mut words = format!("type {} {}", link.kind, setting_words(setting, &value));
                // `ip` wants a group's link with it. Most kernels join and leave a group only when
                // the tunnel comes up and goes down.
                if is_group(&value) || is_group(&present) {
                    let parent = self.parent_of(&planned).map(|parent| word(&parent.name));
                    let no_parent = (parent.is_none() && is_group(&value))
                        .then(|| "a group needs a parent link".into());
                    if let Some(why) = no_parent.or_else(|| self.why_link_stays(planned.id)) {
                        self.leave(finding, why);
                        continue;
                    }
                    words.extend(parent.map(|parent| format!(" dev {parent}")));
                    self.set_down(planned.id, finding);
                }
                self.run(finding, set_link(&link.name, &words));
                self.edit_link(planned.id, |planned| {
                    let entry = planned.settings.iter_mut().find(|(known, _)| *known == setting);
                    entry
                        .into_iter()
                        .for_each(|(_, stored)| *stored = SettingValue::Text(value.clone()));
                });
            }
        }
    }

    pub(super) fn restore_mtu(&mut self, link: &Link) {
        let found = self.find(link, Property::Mtu).filter(|(planned, _)| planned.mtu != link.mtu);
        let Some((planned, finding)) = found else {
            return;
        };
        if let Some(parent) =
            self.parent_of(&planned).filter(|parent| (1..link.mtu).contains(&parent.mtu))
        {
            let why = format!("its parent {} stays at MTU {}", parent.name, parent.mtu);
            return self.leave(finding, why);
        }
        if link.mtu < MIN_IPV6_MTU {
            if let Some(why) = self.why_link_stays(planned.id) {
                return self.leave(finding, why);
            }
            self.lose_ipv6(planned.id, finding);
        }
        self.run(finding, set_link(&link.name, &format!("mtu {}", link.mtu)));
        self.note_mtu(&planned, link.mtu, finding);
        for child in self.children_of(planned.id).iter().filter(|child| child.mtu > link.mtu) {
            self.note_mtu(child, link.mtu, finding);
        }
    }

    fn note_mtu(&mut self, link: &Link, mtu: u32, finding: FindingIndex) {
        if (link.mtu < MIN_IPV6_MTU) != (mtu < MIN_IPV6_MTU) {
            self.forget_sysctls(&link.name, "ipv6");
        }
        self.edit_link(link.id, |planned| planned.mtu = mtu);
        self.touch_link(link.id, finding);
        self.touch_master(link.master, finding);
    }

    pub(super) fn restore_state(&mut self, link: &Link) {
        match self.find(link, Property::State).filter(|(planned, _)| planned.up != link.up) {
            Some((planned, finding)) if link.up => self.set_up(&planned, finding),
            Some((planned, finding)) => match self.why_link_stays(planned.id) {
                Some(why) => self.leave(finding, why),
                None => self.set_down(planned.id, finding),
            },
            None => {}
        }
    }

    fn set_up(&mut self, link: &Link, finding: FindingIndex) {
        self.run(finding, set_link(&link.name, "up"));
        let peer = link.peer.and_then(|id| self.work.links.get(&id));
        let carrier = peer.is_none_or(|peer| peer.up)
            && self.parent_of(link).is_none_or(|parent| parent.carrier);
        self.edit_link(link.id, |planned| (planned.up, planned.carrier) = (true, carrier));
        link.peer.into_iter().for_each(|id| self.edit_link(id, |peer| peer.carrier = carrier));
        self.touch_link(link.id, finding);
        let addresses: Vec<Address> = self.work.addresses_on(link.id).copied().collect();
        self.gain_subnet_routes(addresses, finding);
    }

    pub(super) fn set_down(&mut self, id: LinkId, finding: FindingIndex) {
        if self.work.links.get(&id).is_some_and(|link| link.up) {
            self.lose_link(id, finding);
            self.run(finding, set_link(&self.name(id), "down"));
            self.edit_link(id, |planned| planned.up = false);
        }
    }
}
