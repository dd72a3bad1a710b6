//! Adopts sections, and the link settings and sysctls that show for the first time.

use std::borrow::Cow;
use std::cell::{LazyCell, OnceCell};
use std::collections::HashMap;
use std::sync::Arc;

use super::routes::ids_by_name;
use crate::model::baseline::dependency::is_of_member;
use crate::model::facts::diff::Change;
use crate::model::network::name::Name;
use crate::model::network::section::{
    ROUTES, SETTINGS, Section, SectionFact, Sections, with_readings,
};
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::{Address, AddressId, Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;
use crate::sections::describe;

/// The open drift, which is worked out only if something waits to be adopted.
pub type Drift<'a> = LazyCell<Vec<Change>, Box<dyn FnOnce() -> Vec<Change> + 'a>>;

/// Finds a network's link for a link of another network.
pub(super) struct Counterparts<'a> {
    network: &'a Network,
    ids: OnceCell<HashMap<Name, LinkId>>,
}

impl<'a> Counterparts<'a> {
    pub(super) fn new(network: &'a Network) -> Self {
        Self { network, ids: OnceCell::new() }
    }

    /// Returns the link of the same name. A link has usually kept its id, so the index
    /// by name is built only when that fails.
    pub(super) fn counterpart(&self, link: &Link) -> Option<&'a Link> {
        let links = &self.network.links;
        let by_name =
            || links.get(self.ids.get_or_init(|| ids_by_name(self.network)).get(&link.name)?);
        links.get(&link.id).filter(|other| other.name == link.name).or_else(by_name)
    }
}

/// The sections as a baseline stores them, without errors or causes. The `routes` section is left
/// out unless it was read in full.
pub fn lasting_sections(present: &Network) -> Sections {
    let is_read = |name: &Name| name.as_str() != ROUTES || present.has_static_routes();
    let read = present.sections.iter().filter(|(name, _)| is_read(name));
    read.map(|(name, section)| {
        (
            name.clone(),
            Section {
                locations: section.locations.clone(),
                facts: section.facts.clone(),
                ..Section::default()
            },
        )
    })
    .collect()
}

/// The link as a baseline stores it. Its settings give other links by name, and its sysctls and
/// history-only settings are left out.
pub fn lasting_link(present: &Network, link: &Link) -> Link {
    let settings = present.settings_of(link).filter(|(setting, _)| !setting.is_history_only());
    let settings = settings.map(|(setting, text)| (setting, SettingValue::Text(text))).collect();
    let mut lasting = Link { settings, sysctls: Default::default(), ..link.clone() };
    if let Some((attributes, port)) = lasting.attributes.as_mut().zip(present.port_options_of(link))
        && attributes.port != port
    {
        Arc::make_mut(attributes).port = port;
    }
    lasting
}

/// A fact of the present, as a section's description sees it when it decides on adopting it.
pub struct Candidate<'a> {
    pub name: &'a Name,
    pub value: &'a str,
    /// The baseline's value, if it has one.
    pub accepted: Option<&'a str>,
    /// Whether the fact is only in locations that the baseline has never read.
    pub is_newly_read: bool,
}

/// Adopts new sections and locations, and each fact that its description lets join.
pub fn adopt_sections(accepted: &mut Cow<Network>, present: &Network, drift: &Drift) {
    if let Some(sections) = with_readings(&accepted.sections, &present.sections) {
        accepted.to_mut().sections = sections;
    }
    let unread = Section::default();
    // The `routes` section has to wait for the drift that its routes depend on.
    for (title, section) in present.sections.iter().filter(|(title, _)| title.as_str() != ROUTES) {
        let (description, known) = (describe(title), accepted.sections.get(title));
        if known.is_none() && description.waits_for(drift, present) {
            continue;
        }
        let (is_new, known) = (known.is_none(), known.unwrap_or(&unread));
        let links = LazyCell::new(|| ids_by_name(accepted));
        let differing = SharedMap::differences(Pair::new(&known.facts, &section.facts));
        let adopted = differing.filter_map(|(name, facts)| {
            let (known_fact, fact) = (facts.old, facts.new?);
            let candidate = Candidate {
                name,
                value: &fact.value.text,
                accepted: known_fact.map(|known| known.value.text.as_str()),
                is_newly_read: !known.can_compare(section, name),
            };
            let has_its_link =
                || description.link_of(name).is_none_or(|link| links.contains_key(&link));
            let adopted = match description.joins_baseline(&candidate, drift) && has_its_link() {
                true => fact.clone(),
                false => known_fact?.with_locations_of(fact)?,
            };
            Some((name.clone(), adopted))
        });
        let adopted: Vec<(Name, SectionFact)> = adopted.collect();
        let has_new_location =
            section.locations.iter().any(|location| !known.locations.contains(location));
        if is_new || has_new_location || !adopted.is_empty() {
            let wider = accepted.to_mut().sections.entry(title.clone()).or_default();
            wider.facts.extend(adopted);
            section.locations.iter().for_each(|location| wider.add_location(location, []));
        }
    }
}

/// Marks the baseline's addresses as leased if they are leased in the present. Undo has to know
/// that even after an address is gone, and a baseline of format 1 does not record it.
pub fn adopt_leases(accepted: &mut Cow<Network>, present: &Network) {
    let links = Counterparts::new(accepted);
    let completed = |address: &Address| {
        let link = links.counterpart(present.links.get(&address.id.link)?)?;
        let id = AddressId { link: link.id, ..address.id };
        let stored = accepted.addresses.get(&id).filter(|stored| stored.valid_for.is_none())?;
        Some(Address {
            valid_for: address.valid_for,
            autoconfigured: address.autoconfigured,
            ..*stored
        })
    };
    let leased = present.addresses.values().filter(|address| address.valid_for.is_some());
    for address in leased.filter_map(completed).collect::<Vec<Address>>() {
        accepted.to_mut().addresses.insert(address.id, address);
    }
}

/// Adopts the link settings that the baseline lacks. A speed shows only while a link has carrier,
/// and a baseline of format 1 has no settings at all.
pub fn adopt_settings(accepted: &mut Cow<Network>, present: &Network, drift: &Drift) {
    let links = Counterparts::new(accepted);
    let completed = |link: &Link| {
        let stored = links.counterpart(link).filter(|stored| stored.kind == link.kind)?;
        let is_lacking =
            |setting: Setting| !setting.is_history_only() && !stored.has_setting(setting);
        if stored.has_local_peer >= link.has_local_peer
            && !link.settings.iter().any(|(own, _)| is_lacking(*own))
        {
            return None;
        }
        let mut wider =
            Link { has_local_peer: stored.has_local_peer || link.has_local_peer, ..stored.clone() };
        let is_new = |setting: Setting| {
            !stored.has_setting(setting)
                && (setting != Setting::Aggregation
                    || !drift.iter().any(|change| {
                        is_of_member(change, &link.name, Pair::new(accepted, present))
                    }))
        };
        let all = lasting_link(present, link).settings.into_iter();
        wider.add_settings(all.filter(|(setting, _)| is_new(*setting)));
        (wider != *stored).then_some(wider)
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
