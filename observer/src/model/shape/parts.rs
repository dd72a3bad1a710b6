//! A shape as the few lines of text that Prometheus compares.

use std::collections::{BTreeMap, BTreeSet};

use super::common::without_own;
use super::route_text::RouteText;
use crate::model::facts::declarations::Declared;
use crate::model::facts::fingerprint::short_digest;
use crate::model::facts::snapshot::{LinkSummary, Snapshot};
use crate::model::network::name::Name;
use crate::model::network::section::{CNI, DNS, ROUTES, SETTINGS, SYSCTL};
use crate::model::network::sysctl::Sysctl;
use crate::model::words::words;

words! {
    /// Each is compared by itself, so one that differs on every node does not hide the others.
    Part {
        Links = "links",
        Gateways = "gateways",
        Routes = "routes",
        Sysctl = "sysctl",
        Dns = "dns",
        Plugins = "plugins",
    }
}

type SectionFacts = BTreeMap<Name, Name>;

/// A part whose section is ignored or cannot be read is not there.
#[derive(Debug, PartialEq)]
pub(crate) struct Shape(BTreeMap<Part, BTreeSet<String>>);

impl Shape {
    pub(crate) fn of(snapshot: &Snapshot, declared: &Declared) -> Self {
        let common = without_own(snapshot, declared);
        let whole = |name: &str| {
            let section = common.sections.get(&name.into());
            section.filter(|section| section.error.is_none()).map(|section| &section.facts)
        };
        let links = common.links.iter().map(|link| link_line(link, whole(SETTINGS)));
        let addresses = common.links.iter().flat_map(|link| {
            link.addresses.iter().map(|subnet| format!("{} in {subnet}", link.name))
        });
        let (gateways, routes): (BTreeSet<String>, BTreeSet<String>) =
            (common.routes.iter().cloned())
                .chain(whole(ROUTES).into_iter().flat_map(lines))
                .partition(|route| RouteText::of(route).is_default());
        let plugins = common.cni_plugins.iter().map(Name::as_str).collect::<Vec<&str>>().join(" ");
        let plugins = [
            format!("bridges {}", common.bridge.as_fact().1.text),
            format!("CNI plugins: {}", if plugins.is_empty() { "none" } else { &plugins }),
        ];
        let rules = common.rules.iter().map(|rule| format!("rule {rule}"));
        let parts = [
            (Part::Links, Some(links.chain(addresses).collect())),
            (Part::Gateways, Some(gateways)),
            (Part::Routes, whole(ROUTES).map(|_| routes.into_iter().chain(rules).collect())),
            (Part::Sysctl, whole(SYSCTL).map(sysctl_lines)),
            (Part::Dns, whole(DNS).map(|facts| lines(facts).collect())),
            (Part::Plugins, whole(CNI).map(|_| plugins.into())),
        ];
        Self(parts.into_iter().filter_map(|(part, lines)| Some((part, lines?))).collect())
    }

    pub(crate) fn fingerprints(&self) -> impl Iterator<Item = (Part, String)> {
        let of = |lines: &BTreeSet<String>| short_digest(lines.iter().flat_map(|own| [own, "\n"]));
        self.0.iter().map(move |(part, lines)| (*part, of(lines)))
    }

    /// The longest parts shrink to their count until all fit.
    pub(crate) fn into_lines(mut self, most: usize) -> impl Iterator<Item = (Part, String)> {
        for _ in Part::ALL {
            let is_too_many = self.0.values().map(BTreeSet::len).sum::<usize>() > most;
            let longest = self.0.iter_mut().max_by_key(|(_, lines)| lines.len());
            if let Some((part, lines)) = longest.filter(|_| is_too_many) {
                *lines = [format!("{} facts about {part}", lines.len())].into();
            }
        }
        self.0.into_iter().flat_map(|(part, lines)| lines.into_iter().map(move |own| (part, own)))
    }
}

fn lines(facts: &SectionFacts) -> impl Iterator<Item = String> {
    facts.iter().map(|(name, value)| format!("{name} {value}").trim_end().to_owned())
}

fn link_line(link: &LinkSummary, settings: Option<&SectionFacts>) -> String {
    let start = format!("{} ", link.name);
    let settings =
        settings.into_iter().flat_map(|all| all.range(Name::from_escaped(start.clone())..));
    let settings =
        settings.map_while(|(name, value)| Some(format!("{} {value}", name.strip_prefix(&start)?)));
    let details: Vec<String> = [link.kind.to_string(), link.state().to_owned()]
        .into_iter()
        .chain(link.master.as_ref().map(|master| format!("master {master}")))
        .chain(settings)
        .collect();
    let mtu = link.known_mtu().map(|mtu| format!("mtu {mtu} ")).unwrap_or_default();
    format!("{start}{mtu}({})", details.join(", "))
}

/// A key that each link has is one line, which names only the links that differ from `default`.
/// Most keys are 0 throughout, and have none.
fn sysctl_lines(facts: &SectionFacts) -> BTreeSet<String> {
    let mut lines: BTreeSet<String> = BTreeSet::new();
    let mut by_link: BTreeMap<String, BTreeMap<&str, &Name>> = BTreeMap::new();
    for (name, value) in facts {
        match Sysctl::split_at_link(name) {
            Some((key, link)) => drop(by_link.entry(key).or_default().insert(link, value)),
            None if value.as_str() == "0" => {}
            None => drop(lines.insert(format!("{name} {value}"))),
        }
    }
    by_link.retain(|_, values| values.values().any(|value| value.as_str() != "0"));
    for (key, values) in by_link {
        let default = values.get("default");
        let others = values.iter().filter(|(_, value)| Some(*value) != default);
        let others = others.map(|(link, value)| format!("{link} {value}"));
        let words: Vec<String> =
            default.map(|value| value.to_string()).into_iter().chain(others).collect();
        lines.insert(format!("{key} {}", words.join(", ")));
    }
    lines
}
