//! Sets a link's master, settings, MTU and state back.

use std::collections::{BTreeSet, HashSet};

use crate::model::facts::key::{Key, Property};
use crate::model::findings::kind::Source;
use crate::model::findings::{Finding, FindingKey};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::{Address, Link, LinkId, MIN_IPV6_MTU};
use crate::model::paths::detached_ports::DetachedPort;
use crate::model::undo::commands::{set_link, setting_words};
use crate::model::undo::plan::{Owner, Plan};
use crate::model::undo::shell::word;

pub(super) fn is_set_in_place(link: &Link, setting: Setting) -> bool {
    matches!(
        (&link.kind, setting),
        (
            LinkKind::Macvlan | LinkKind::Macvtap | LinkKind::Ipvlan | LinkKind::Ipvtap,
            Setting::Mode
        ) | (LinkKind::Vxlan, Setting::Local | Setting::Remote)
            | (LinkKind::Geneve, Setting::Remote)
    )
}

impl Plan<'_> {
    /// The link as the steps so far leave it, and the finding that a step on the property is for.
    fn find(&self, link: &Link, property: Property) -> Option<(Link, Owner)> {
        let owner = self.owner_on_link(&Key::Property(link.name.clone(), property))?;
        Some((self.link(&link.name)?.clone(), owner))
    }

    fn accepted_master(&self, link: &Link) -> Option<Name> {
        self.drift.accepted.name_of(link.master?).cloned()
    }

    pub(super) fn release_port(&mut self, link: &Link) {
        let Some((own, owner)) = self.find(link, Property::Master) else {
            return;
        };
        let master = own.master.and_then(|id| self.work.links.get(&id)).cloned();
        let Some(master) =
            master.filter(|now| Some(&now.name) != self.accepted_master(link).as_ref())
        else {
            return;
        };
        let is_bridge = master.is_bridge();
        let why =
            self.why_link_stays(master.id).or_else(|| self.kept_links.get(&master.id).cloned());
        if let Some(why) = why.or_else(|| self.why_link_stays(own.id).filter(|_| !is_bridge)) {
            self.kept_links.insert(own.id, format!("{} stays a port of {}", own.name, master.name));
            return self.leave(owner, why);
        }
        if !is_bridge {
            self.set_down(own.id, owner);
        }
        self.run(owner, set_link(&own.name, "nomaster"));
        self.edit_link(own.id, |own| own.master = None);
        self.touch_master(Some(master.id), owner);
    }

    /// A bridge has carrier until it gets its first port, and none once its last has left.
    pub(super) fn note_emptied_bridges(&mut self) {
        let masters: HashSet<LinkId> =
            self.work.links.values().filter_map(|own| own.master).collect();
        let had_ports = self.drift.present.links.values().filter_map(|own| own.master);
        for id in had_ports.filter(|id| !masters.contains(id)).collect::<BTreeSet<LinkId>>() {
            let owner = self.touched_links.get(&self.name(id)).copied();
            for (child, owner) in self.children_of(id).iter().zip(owner.into_iter().cycle()) {
                self.edit_link(child.id, |own| own.carrier = false);
                self.touch_link(child.id, owner);
            }
        }
    }

    fn parent_of(&self, link: &Link) -> Option<&Link> {
        self.link(&self.work.setting_of(link, Setting::Parent)?)
    }

    fn children_of(&self, id: LinkId) -> Vec<Link> {
        let parent = (Setting::Parent, SettingValue::Link(id));
        self.work.links.values().filter(|own| own.settings.contains(&parent)).cloned().collect()
    }

    pub(super) fn join_master(&mut self, link: &Link) {
        let Some((own, name)) = self.link(&link.name).cloned().zip(self.accepted_master(link))
        else {
            return;
        };
        let key = Key::Property(link.name.clone(), Property::Master);
        let owner = self.owner_on_link(&key).or(self.touched_links.get(&name).copied());
        let Some(owner) = owner.filter(|_| own.master.is_none()) else {
            return;
        };
        let Some(master) = self.link(&name).cloned() else {
            return self.leave(owner, format!("its master {name} is not there"));
        };
        if let Some(why) = self.why_link_stays(own.id) {
            return self.leave(owner, why);
        }
        if !master.is_bridge() {
            self.set_down(own.id, owner);
        }
        self.attach(own.id, master.id, owner);
    }

    fn attach(&mut self, port: LinkId, master: LinkId, owner: Owner) {
        self.run(
            owner,
            set_link(&self.name(port), &format!("master {}", word(&self.name(master)))),
        );
        self.edit_link(port, |own| own.master = Some(master));
        self.touch_master(Some(master), owner);
    }

    /// A bridge's MTU follows its ports', unless it was ever set.
    pub(super) fn touch_master(&mut self, master: Option<LinkId>, owner: Owner) {
        let Some(Link { id, mtu, .. }) = master.and_then(|id| self.work.links.get(&id)).cloned()
        else {
            return;
        };
        let ports = self.work.links.values().filter(|port| port.master == Some(id));
        if ports.map(|port| port.mtu).min().is_some_and(|least| least != mtu) {
            self.edit_link(id, |own| own.mtu = 0);
        }
        self.touch_link(id, owner);
    }

    pub(super) fn attach_guests(&mut self, detached: &[DetachedPort]) {
        for DetachedPort { port, bridge, .. } in detached {
            let key = Some(FindingKey::Fact(Key::Link(bridge.clone())));
            let is_its = |finding: &Finding| finding.source == Source::Path && finding.key == key;
            let owner = self.drift.findings.iter().position(is_its);
            let owner = owner.or(self.touched_links.get(bridge).copied());
            let [port, bridge] = [port, bridge].map(|name| self.link(name).cloned());
            if let (Some(owner), Some(port), Some(bridge)) = (owner, port, bridge)
                && port.master.is_none()
                && bridge.is_bridge()
            {
                self.attach(port.id, bridge.id, owner);
            }
        }
    }

    pub(super) fn restore_settings(&mut self, link: &Link) {
        for (setting, value) in self.drift.accepted.settings_of(link) {
            let owner = self.owner(&Key::Setting(link.name.clone(), setting));
            let Some((owner, own)) = owner.zip(self.link(&link.name).cloned()) else {
                continue;
            };
            let is_same = self.work.setting_of(&own, setting).as_ref() == Some(&value);
            if !is_same && is_set_in_place(link, setting) && value.as_str() != "none" {
                let words = format!("type {} {}", link.kind, setting_words(setting, &value));
                self.run(owner, set_link(&link.name, &words));
                self.edit_link(own.id, |own| {
                    let slot = own.settings.iter_mut().find(|(known, _)| *known == setting);
                    slot.into_iter().for_each(|(_, own)| *own = SettingValue::Text(value.clone()));
                });
            }
        }
    }

    pub(super) fn restore_mtu(&mut self, link: &Link) {
        let found = self.find(link, Property::Mtu).filter(|(own, _)| own.mtu != link.mtu);
        let Some((own, owner)) = found else {
            return;
        };
        if let Some(parent) =
            self.parent_of(&own).filter(|parent| (1..link.mtu).contains(&parent.mtu))
        {
            let why = format!("its parent {} stays at MTU {}", parent.name, parent.mtu);
            return self.leave(owner, why);
        }
        if link.mtu < MIN_IPV6_MTU {
            if let Some(why) = self.why_link_stays(own.id) {
                return self.leave(owner, why);
            }
            self.lose_ipv6(own.id, owner);
        }
        self.run(owner, set_link(&link.name, &format!("mtu {}", link.mtu)));
        self.note_mtu(&own, link.mtu, owner);
        for child in self.children_of(own.id).iter().filter(|child| child.mtu > link.mtu) {
            self.note_mtu(child, link.mtu, owner);
        }
    }

    fn note_mtu(&mut self, link: &Link, mtu: u32, owner: Owner) {
        if (link.mtu < MIN_IPV6_MTU) != (mtu < MIN_IPV6_MTU) {
            self.forget_sysctls(&link.name, "ipv6");
        }
        self.edit_link(link.id, |own| own.mtu = mtu);
        self.touch_link(link.id, owner);
        self.touch_master(link.master, owner);
    }

    pub(super) fn restore_state(&mut self, link: &Link) {
        match self.find(link, Property::State).filter(|(own, _)| own.up != link.up) {
            Some((own, owner)) if link.up => self.set_up(&own, owner),
            Some((own, owner)) => match self.why_link_stays(own.id) {
                Some(why) => self.leave(owner, why),
                None => self.set_down(own.id, owner),
            },
            None => {}
        }
    }

    fn set_up(&mut self, link: &Link, owner: Owner) {
        self.run(owner, set_link(&link.name, "up"));
        let peer = link.peer.and_then(|id| self.work.links.get(&id));
        let carrier = peer.is_none_or(|peer| peer.up)
            && self.parent_of(link).is_none_or(|parent| parent.carrier);
        self.edit_link(link.id, |own| (own.up, own.carrier) = (true, carrier));
        link.peer.into_iter().for_each(|id| self.edit_link(id, |peer| peer.carrier = carrier));
        self.touch_link(link.id, owner);
        let addresses: Vec<Address> = self.work.addresses_on(link.id).copied().collect();
        self.gain_subnet_routes(addresses, owner);
    }

    pub(super) fn set_down(&mut self, id: LinkId, owner: Owner) {
        if self.work.links.get(&id).is_some_and(|link| link.up) {
            self.lose_link(id, owner);
            self.run(owner, set_link(&self.name(id), "down"));
            self.edit_link(id, |own| own.up = false);
        }
    }
}
