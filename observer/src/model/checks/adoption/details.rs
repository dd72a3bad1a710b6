//! Adopts sections, and the link settings and sysctls that show for the first time.

use std::borrow::Cow;
use std::cell::{LazyCell, OnceCell};
use std::collections::{HashMap, HashSet};

use ipnet::IpNet;

use super::routes::ids_by_name;
use crate::model::checks::dependency::is_of_member;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::Key;
use crate::model::network::name::Name;
use crate::model::network::section::{DNS, ROUTES, SETTINGS, SYSCTL, Section, Sections};
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::sysctl::Sysctl;
use crate::model::network::{Address, AddressId, Link, LinkId, Network};

/// The open drift, which is worked out only if something waits to be adopted.
pub(crate) type Drift<'a> = LazyCell<Vec<Change>, Box<dyn FnOnce() -> Vec<Change> + 'a>>;

struct AcceptedLinks<'a> {
    network: &'a Network,
    ids: OnceCell<HashMap<Name, LinkId>>,
}

impl<'a> AcceptedLinks<'a> {
    fn of(network: &'a Network) -> Self {
        Self { network, ids: OnceCell::new() }
    }

    /// The one of the same name. It has usually kept its id, which spares indexing them all.
    fn counterpart(&self, link: &Link) -> Option<&'a Link> {
        let links = &self.network.links;
        let by_name =
            || links.get(self.ids.get_or_init(|| ids_by_name(self.network)).get(&link.name)?);
        links.get(&link.id).filter(|own| own.name == link.name).or_else(by_name)
    }
}

/// Without errors. A `routes` section that could not be read has looked nowhere.
pub(crate) fn lasting_sections(present: &Network) -> Sections {
    let is_read = |name: &Name| name.as_str() != ROUTES || present.has_static_routes();
    let read = present.sections.iter().filter(|(name, _)| is_read(name));
    read.map(|(name, section)| (name.clone(), Section { error: None, ..section.clone() })).collect()
}

/// With no ifindex in its settings, and none that are only history.
pub(crate) fn lasting_link(present: &Network, link: &Link) -> Link {
    let settings = present.settings_of(link).filter(|(setting, _)| !setting.is_history_only());
    let settings = settings.map(|(setting, text)| (setting, SettingValue::Text(text))).collect();
    Link { settings, sysctls: Default::default(), ..link.clone() }
}

pub(crate) fn places(accepted: &mut Cow<Network>, present: &Network, drift: &Drift) {
    for (name, section) in &present.sections {
        let known = accepted.sections.get(name);
        let is_deferred = name.as_str() == DNS && known.is_none() && may_move_dns(present, drift);
        if [ROUTES, SYSCTL].contains(&name.as_str()) || is_deferred {
            continue;
        }
        let mut wider = known.cloned().unwrap_or_default();
        wider.adopt_new_places(section);
        if known != Some(&wider) {
            let mut sections = accepted.sections.clone();
            sections.insert(name.clone(), wider);
            accepted.to_mut().set_sections(sections);
        }
    }
}

/// Name servers come and go with a lease.
fn may_move_dns(present: &Network, drift: &Drift) -> bool {
    let leased = present.addresses.values().filter(|address| address.valid_for.is_some());
    let leased: HashSet<IpNet> = leased.map(|address| address.id.cidr).collect();
    drift.iter().any(|change| match (&change.key, change.action) {
        (Key::Address(_, cidr, _), Action::Added) => leased.contains(cidr),
        (Key::Address(..), _) => present.name_servers().next().is_none(),
        _ => false,
    })
}

pub(crate) fn sysctls(accepted: &mut Cow<Network>, present: &Network, drift: &Drift) {
    let Some(section) = present.sections.get(&SYSCTL.into()) else {
        return;
    };
    let links = LazyCell::new(|| ids_by_name(accepted));
    let lacks_ipv6 = LazyCell::new(|| drift.iter().any(removes_ipv6));
    let joins = |name: &Name, value: &str| match accepted.section_value(SYSCTL, name) {
        Some(known) => {
            known.as_str() == "0"
                && value != "0"
                && Sysctl::named(name.clone()).is_switched_on_by_runtimes()
        }
        // Undoing the drift may take another value.
        None => {
            let sysctl = Sysctl::named(name.clone());
            sysctl.link.iter().all(|link| links.contains_key(link))
                && !(sysctl.holds_ipv6_back(value) && *lacks_ipv6)
        }
    };
    let new = section.facts.iter().filter(|(name, fact)| joins(name, &fact.value.text));
    let new: Vec<_> = new.map(|(name, fact)| (name.clone(), fact.clone())).collect();
    let known = accepted.sections.get(&SYSCTL.into()).map_or(&[][..], |known| &known.places);
    let places: Vec<String> =
        section.places.iter().filter(|place| !known.contains(place)).cloned().collect();
    if !new.is_empty() || !places.is_empty() {
        let own = accepted.to_mut().sections.entry(SYSCTL.into()).or_default();
        own.facts.extend(new);
        own.places.extend(places);
    }
}

fn removes_ipv6(change: &Change) -> bool {
    change.action == Action::Removed
        && match &change.key {
            Key::Address(_, cidr, _) => cidr.addr().is_ipv6(),
            Key::Route(route) => route.slot.is_ipv6(),
            _ => false,
        }
}

/// Undo has to know which addresses were leased, also once they are gone. Release 0.1.0 did not say.
pub(crate) fn leases(accepted: &mut Cow<Network>, present: &Network) {
    let links = AcceptedLinks::of(accepted);
    let completed = |address: &Address| {
        let link = links.counterpart(present.links.get(&address.id.link)?)?;
        let id = AddressId { link: link.id, ..address.id };
        let own = accepted.addresses.get(&id).filter(|own| own.valid_for.is_none())?;
        Some(Address {
            valid_for: address.valid_for,
            autoconfigured: address.autoconfigured,
            ..*own
        })
    };
    let leased = present.addresses.values().filter(|address| address.valid_for.is_some());
    for address in leased.filter_map(completed).collect::<Vec<Address>>() {
        accepted.to_mut().addresses.insert(address.id, address);
    }
}

/// A speed shows only with carrier, and release 0.1.0 stored no settings.
pub(crate) fn settings(accepted: &mut Cow<Network>, present: &Network, drift: &Drift) {
    let links = AcceptedLinks::of(accepted);
    let completed = |link: &Link| {
        let own = links.counterpart(link).filter(|own| own.kind == link.kind)?;
        let mut wider =
            Link { has_local_peer: own.has_local_peer || link.has_local_peer, ..own.clone() };
        let is_new = |setting: Setting| {
            !own.has_setting(setting)
                && (setting != Setting::Aggregation
                    || !drift
                        .iter()
                        .any(|change| is_of_member(change, &link.name, [accepted, present])))
        };
        let all = lasting_link(present, link).settings.into_iter();
        wider.add_settings(all.filter(|(setting, _)| is_new(*setting)));
        (wider != *own).then_some(wider)
    };
    let is_bridged_peer = |link: &Link| link.has_local_peer && link.master.is_some();
    let is_upgrade = !accepted.sections.contains_key(&SETTINGS.into());
    let candidates = present.links.values();
    let candidates = candidates
        .filter(|link| !link.settings.is_empty() || (is_upgrade && is_bridged_peer(link)));
    for link in candidates.filter_map(completed).collect::<Vec<Link>>() {
        accepted.to_mut().links.insert(link.id, link);
    }
}
