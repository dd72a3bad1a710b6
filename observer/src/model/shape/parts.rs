//! A shape as the few lines of text that Prometheus compares.

use std::collections::{BTreeMap, BTreeSet};

use super::common::without_node_specifics;
use super::route_text::RouteText;
use crate::model::facts::fingerprint::short_digest;
use crate::model::facts::snapshot::{LinkSummary, SectionFacts, Snapshot, plain_lines};
use crate::model::network::name::Name;
use crate::model::network::section::{ROUTES, SETTINGS};
use crate::model::requirements::declarations::Declared;
use crate::model::words::open_words;
use crate::sections::describe;

open_words! {
    /// A part of the shape. Parts are compared separately, so that a part which differs on every
    /// node does not hide the others. `netdrift_shape_info` has a label for each part listed here.
    Part {
        Links = "links",
        Gateways = "gateways",
        Routes = "routes",
        Sysctl = "sysctl",
        Dns = "dns",
        Plugins = "plugins",
    } else Other
}

/// The lines of each part. A part is absent if its section is ignored or cannot be read.
#[derive(Debug, PartialEq)]
pub struct Shape(BTreeMap<Part, BTreeSet<String>>);

impl Shape {
    pub fn new(snapshot: &Snapshot, declared: &Declared) -> Self {
        let common = without_node_specifics(snapshot, declared);
        let readable_facts = |name: &str| {
            let section = common.sections.get(&name.into());
            section.filter(|section| section.error.is_none()).map(|section| &section.facts)
        };
        let links = common.links.iter().map(|link| link_line(link, readable_facts(SETTINGS)));
        let addresses = common.links.iter().flat_map(|link| {
            link.addresses.iter().map(|subnet| format!("{} in {subnet}", link.name))
        });
        let (gateways, routes): (BTreeSet<String>, BTreeSet<String>) =
            (common.routes.iter().cloned())
                .chain(readable_facts(ROUTES).into_iter().flat_map(plain_lines))
                .partition(|route| RouteText::parse(route).is_default());
        let rules = common.rules.iter().map(|rule| format!("rule {rule}"));
        let parts = [
            (Part::Links, Some(links.chain(addresses).collect())),
            (Part::Gateways, Some(gateways)),
            (
                Part::Routes,
                readable_facts(ROUTES).map(|_| routes.into_iter().chain(rules).collect()),
            ),
        ];
        let mut parts: BTreeMap<Part, Option<BTreeSet<String>>> = parts.into();
        for (title, section) in &common.sections {
            let description = describe(title);
            if let Some(part) = description.shape_part() {
                // Sections can share a part. The part is absent if any of them has an error.
                let part = parts.entry(part).or_insert(Some(BTreeSet::new()));
                part.take_if(|_| section.error.is_some());
                part.iter_mut().for_each(|lines| lines.extend(description.shape(&section.facts)));
            }
        }
        Self(parts.into_iter().filter_map(|(part, lines)| Some((part, lines?))).collect())
    }

    pub fn fingerprints(&self) -> impl Iterator<Item = (Part, String)> {
        let digest =
            |lines: &BTreeSet<String>| short_digest(lines.iter().flat_map(|line| [line, "\n"]));
        self.0.iter().map(move |(part, lines)| (part.clone(), digest(lines)))
    }

    /// Returns each line with its part. While there are more than `max_lines`, the longest part is
    /// replaced by one line that counts its facts.
    pub fn into_lines(mut self, max_lines: usize) -> impl Iterator<Item = (Part, String)> {
        for _ in 0..self.0.len() {
            let is_too_many = self.0.values().map(BTreeSet::len).sum::<usize>() > max_lines;
            let longest = self.0.iter_mut().max_by_key(|(_, lines)| lines.len());
            if let Some((part, lines)) = longest.filter(|_| is_too_many) {
                *lines = [format!("{} facts about {part}", lines.len())].into();
            }
        }
        self.0
            .into_iter()
            .flat_map(|(part, lines)| lines.into_iter().map(move |line| (part.clone(), line)))
    }
}

fn link_line(link: &LinkSummary, settings: Option<&SectionFacts>) -> String {
    let start = format!("{} ", link.name);
    let settings =
        settings.into_iter().flat_map(|all| all.range(Name::from_escaped(start.clone())..));
    // The digest of what a filter matches can stand for the node's own address.
    let without_digests = |value: &Name| {
        value.split(' ').filter(|word| !word.starts_with('#')).collect::<Vec<&str>>().join(" ")
    };
    let settings = settings.map_while(|(name, value)| {
        Some(format!("{} {}", name.strip_prefix(&start)?, without_digests(value)))
    });
    let details: Vec<String> = [link.kind.to_string(), link.state().to_owned()]
        .into_iter()
        .chain(link.master.as_ref().map(|master| format!("master {master}")))
        .chain(settings)
        .collect();
    let mtu = link.known_mtu().map(|mtu| format!("mtu {mtu} ")).unwrap_or_default();
    format!("{start}{mtu}({})", details.join(", "))
}
