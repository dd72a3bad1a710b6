//! The `neighbours` section: the permanent entries of the neighbour table, and for the history each default gateway's MAC.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use anyhow::Result;

use super::collector::{Collector, Extent, MAX_FACTS, Node, WholeTable};
use super::description::Description;
use crate::kernel::netlink::neighbour::NeighbourTable;
use crate::model::baseline::adoption::details::Drift;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Object, Property};
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::SectionFacts;
use crate::model::findings::kind::Severity;
use crate::model::network::link::{Mac, mac_text};
use crate::model::network::name::Name;
use crate::model::network::neighbour::{Neighbour, NeighbourState};
use crate::model::network::section::{NEIGHBOURS, SectionValue};
use crate::model::network::{LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shape::Part;
use crate::model::undo::shell::word;

// Baselines store the names of these locations.
const PERMANENT: &str = "the neighbour table";
const GATEWAYS: &str = "the gateways";
/// The word that stands between the link and the address in the name of a gateway's fact.
const GATEWAY: &str = " gateway ";

pub struct Neighbours;

impl Description for Neighbours {
    fn name(&self) -> &'static str {
        NEIGHBOURS
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::<NeighboursCollector>::default()
    }

    fn object(&self) -> Option<Object> {
        Some("neighbour".into())
    }

    fn link_of(&self, fact: &Name) -> Option<Name> {
        fact.split_once(' ').map(|(link, _)| Name::from_escaped(link.into()))
    }

    fn comes_with_link(&self, fact: &Name) -> bool {
        self.is_history_only(fact)
    }

    fn is_history_only(&self, fact: &Name) -> bool {
        fact.contains(GATEWAY)
    }

    /// A new entry is lowered to `info` below, unless `explain` finds that it is a gateway's.
    fn severity(&self, _: &Name, _: &Change) -> Severity {
        Severity::Warning
    }

    fn is_only_addition(&self, _: &Name, values: Pair<Option<&SectionValue>>) -> bool {
        values.old.is_none()
    }

    fn explain(&self, fact: &Name, Pair { new: present, .. }: Pair<&Network>) -> Option<String> {
        present.section_fact(NEIGHBOURS, fact)?;
        let (link, address) = fact.split_once(' ')?;
        let (link, address): (LinkId, IpAddr) =
            (present.link_named(link)?.id, address.parse().ok()?);
        let is_through = |route| {
            present
                .borrow_hops(route)
                .iter()
                .any(|hop| (hop.link, hop.gateway) == (link, Some(address)))
        };
        let why = format!(
            "{address} is a gateway, so all that is sent through it goes to this MAC, even after a failover"
        );
        present.all_routes().any(is_through).then_some(why)
    }

    /// A link's entries go when it does or goes down, and come back with whatever undoes that.
    fn waits_for(&self, drift: &Drift, present: &Network) -> bool {
        let facts = || {
            present
                .sections
                .get(&NEIGHBOURS.into())
                .into_iter()
                .flat_map(|section| section.facts.keys())
        };
        drift.iter().any(|change| match &change.key {
            Key::Link(link) if change.action == Action::Added => facts().any(|fact| {
                !self.is_history_only(fact) && self.link_of(fact).as_ref() == Some(link)
            }),
            key => matches!(key, Key::Link(_) | Key::Property(_, Property::State)),
        })
    }

    fn text(&self, fact: &Name, value: &str) -> String {
        format!("{} lladdr {value}", fact.split_once(' ').unwrap_or_default().1)
    }

    fn describe_drift(&self, fact: &Name, change: &Change) -> String {
        let (link, address) = fact.split_once(' ').unwrap_or_default();
        let neighbour = if change.action == Action::Changed { address } else { &change.value };
        change.sentence_about(&format!("The permanent neighbour {neighbour} on {link}"))
    }

    fn summary(&self, facts: &SectionFacts) -> Option<String> {
        Some(format!("permanent entries: {}", facts.len()))
    }

    /// Nodes that fix each other's MACs each lack their own entry.
    fn shape_part(&self) -> Option<Part> {
        None
    }

    fn undo(&self, fact: &Name, change: &Change) -> Option<String> {
        let (link, address) = fact.split_once(' ')?;
        Some(match change.texts().old {
            Some(mac) => {
                format!("ip neigh replace {address} lladdr {mac} dev {} nud permanent", word(link))
            }
            None => format!("ip neigh del {address} dev {}", word(link)),
        })
    }
}

/// Lists each link that has a default gateway whose MAC is known, with that address and MAC. Of several
/// gateways on a link, every node picks the same.
pub fn gateway_macs(network: &Network) -> impl Iterator<Item = [&str; 3]> {
    let (section, mut links) = (network.sections.get(&NEIGHBOURS.into()), BTreeSet::new());
    section.into_iter().flat_map(|section| &section.facts).filter_map(move |(name, fact)| {
        let (link, address) = name.split_once(GATEWAY)?;
        links.insert(link).then_some([link, address, fact.value.text.as_str()])
    })
}

#[derive(Default)]
struct NeighboursCollector {
    table: WholeTable,
    /// The permanent entries that the last read found.
    permanent: BTreeSet<(LinkId, IpAddr)>,
    /// The last MAC of each gateway, which stands while the table has none.
    gateways: BTreeMap<(LinkId, IpAddr), Mac>,
}

impl NeighboursCollector {
    /// An overlay has an entry for each node of its cluster. Workloads' links are read, since the config can name them later.
    fn read_permanent(&mut self, node: &Node) -> Result<Vec<Neighbour>> {
        let is_wanted =
            |id: LinkId| node.network.links.get(&id).is_some_and(|link| !link.kind.is_overlay());
        let mut entries = self
            .table
            .read(node, || NeighbourTable::open()?.permanent_entries(is_wanted, MAX_FACTS + 1))?;
        let place = |entry: &Neighbour| (entry.link, entry.address);
        // A dump skips entries when others go meanwhile, so each that is missing is asked for.
        let mut table = NeighbourTable::open()?;
        for (link, address) in &self.permanent - &entries.iter().map(place).collect() {
            entries.extend(
                table
                    .entry(link, address)?
                    .filter(|entry| entry.state == NeighbourState::Permanent),
            );
        }
        self.permanent = entries.iter().map(place).collect();
        Ok(entries)
    }

    fn read_gateways(&mut self, network: &Network) -> Result<()> {
        let (mut table, known) = (NeighbourTable::open()?, std::mem::take(&mut self.gateways));
        for hop in network.default_routes().flat_map(|route| network.hops_of(route)).take(MAX_FACTS)
        {
            if let Some(place @ (link, address)) = hop.gateway.map(|gateway| (hop.link, gateway)) {
                let mac = table
                    .entry(link, address)?
                    .filter(|entry| !entry.is_fixed())
                    .and_then(|entry| entry.mac);
                self.gateways.extend(mac.or(known.get(&place).copied()).map(|mac| (place, mac)));
            }
        }
        Ok(())
    }
}

impl Collector for NeighboursCollector {
    fn locations(&self, _: &Scope) -> Vec<String> {
        [PERMANENT, GATEWAYS].map(str::to_owned).into()
    }

    fn extent(&mut self, location: &str, node: &Node) -> Extent {
        let is_unchanged = location == PERMANENT && self.table.extent(node) == Extent::Nothing;
        if is_unchanged { Extent::Nothing } else { Extent::Everything }
    }

    fn read(&mut self, location: &str, node: &Node) -> Result<Vec<(Name, SectionValue)>> {
        let value = |mac: Mac| SectionValue::new(&mac_text(&mac));
        if location == PERMANENT {
            let fact = |entry: Neighbour| {
                Some((
                    Neighbour::fact(node.network.name_of(entry.link)?, entry.address),
                    value(entry.mac?),
                ))
            };
            return Ok(self.read_permanent(node)?.into_iter().filter_map(fact).collect());
        }
        self.read_gateways(node.network)?;
        let fact = |((link, address), mac): (&(LinkId, IpAddr), &Mac)| {
            Some((
                Name::from_escaped(format!("{}{GATEWAY}{address}", node.network.name_of(*link)?)),
                value(*mac),
            ))
        };
        Ok(self.gateways.iter().filter_map(fact).collect())
    }
}
