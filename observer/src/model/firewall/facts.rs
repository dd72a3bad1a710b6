//! Makes one fact of each chain, set and object. Its value is a summary that anyone may see, with a
//! digest of the listing behind it.

use std::collections::BTreeMap;

use super::context::{Layout, Place};
use super::ownership::{self, DockerBridges, Treatment, claim};
use super::rule::Statement;
use super::ruleset::{Chain, Interest, Ipset, Table};
use super::subject::{Item, Subject};
use super::text::words::{DIGEST_DIGITS, Names};
use super::text::{self, definitions, line};
use crate::model::facts::fingerprint::short_digest;
use crate::model::facts::pattern::NamePattern;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::section::SectionValue;
use crate::model::owners::table::{ChainRole, RELOAD_TABLE};

/// The only line of a set that has more elements than are compared.
pub const TOO_MANY: &str = "too many elements to compare";

/// What one back end holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub facts: BTreeMap<Name, SectionValue>,
    pub layout: Layout,
    /// Whether a program has marked that it is in the middle of a reload.
    pub is_reloading: bool,
}

pub fn value(subject: &Subject, listing: Listing) -> SectionValue {
    let count = |thing: &str| match listing.lines.len() {
        1 => format!("1 {thing}"),
        count => format!("{count} {thing}s"),
    };
    let summary = match subject {
        Subject::InTable(_, Item::Table) if listing.definition.ends_with("dormant;") => {
            "dormant".into()
        }
        Subject::InTable(_, Item::Table) => "active".into(),
        Subject::InTable(_, Item::Object(..)) => "defined".into(),
        Subject::InTable(_, Item::Set(_)) | Subject::Ipset(_) => match &listing.lines[..] {
            [only] if only.as_str() == TOO_MANY => TOO_MANY.into(),
            _ => count("element"),
        },
        Subject::InTable(_, Item::Chain(_) | Item::BridgeNat { .. }) => {
            let frame = claim(subject).filter(|claim| claim.role == ChainRole::Frame);
            let rules = frame
                .map_or_else(|| count("rule"), |claim| format!("rules by {}", claim.owner.program));
            match (line::is_hooked(&listing.definition), line::drops(&listing.definition)) {
                (true, true) => format!("policy drop, {rules}"),
                (true, false) => format!("policy accept, {rules}"),
                (false, _) => rules,
            }
        }
    };
    let text = match listing.all_lines().next() {
        // A table's comment cannot be changed, so it is kept only for making the table again.
        Some(_) if !matches!(subject, Subject::InTable(_, Item::Table)) => {
            let lines = [&listing.definition].into_iter().chain(&*listing.lines);
            let digest = short_digest(lines.flat_map(|line| [line, "\n"]));
            format!("{summary} #{}", &digest[..DIGEST_DIGITS])
        }
        _ => summary,
    };
    SectionValue {
        text: Name::from_escaped(text),
        listing: Some(listing),
        ..SectionValue::default()
    }
}

/// Whether this is the summary of a chain that packets enter, and that does something with them.
pub fn is_of_filtering_chain(summary: &str) -> bool {
    summary.starts_with("policy ") && !summary.starts_with("policy accept, 0 rules")
}

/// The value that the thing has when it is no fact. iptables makes its tables and built-in chains at
/// their first use, so an untouched one is the same as none.
pub fn when_absent(subject: &Subject) -> Option<SectionValue> {
    let definition = match subject {
        Subject::InTable(table, Item::Table) if table.has_iptables_name() => Name::default(),
        _ if subject.is_built_in() => definitions::built_in_chain(subject.short_name(), false),
        _ => return None,
    };
    Some(value(subject, Listing { definition, ..Listing::default() }))
}

impl Content {
    pub fn of_tables(tables: &[Table], names: Names, ignored: &[NamePattern]) -> Self {
        let write = |table: &Table, chain: &Chain| -> Vec<Name> {
            chain.rules.iter().map(|rule| text::rule(&table.name, chain, rule, names)).collect()
        };
        let texts: Vec<Vec<Vec<Name>>> = tables
            .iter()
            .map(|table| table.chains.iter().map(|chain| write(table, chain)).collect())
            .collect();
        let mut bridges = DockerBridges::default();
        texts.iter().flatten().flatten().for_each(|rule| bridges.learn_from(rule));
        let mut content = Self::default();
        for (table, texts) in tables.iter().zip(texts) {
            content.is_reloading |= table.name.name.as_str() == RELOAD_TABLE;
            let subject = table.name.subject(Item::Table);
            if ownership::interest(&subject, ignored) == Interest::Nothing {
                continue;
            }
            content.layout.locked.extend(table.is_locked.then(|| subject.to_name()));
            content.add(
                &subject,
                Listing { definition: definitions::table(table), ..Listing::default() },
            );
            content.add_objects_and_sets(table, names);
            for (chain, texts) in table.chains.iter().zip(texts) {
                content.add_chain(table, chain, texts, (&bridges, ignored));
            }
        }
        content
    }

    pub fn of_ipsets(sets: &[Ipset]) -> Self {
        let mut content = Self::default();
        for set in sets {
            let listing = with_note_if(set.members.is_none(), definitions::ipset(set));
            content.add(&Subject::Ipset(set.name.clone()), listing);
        }
        content
    }

    /// Whether a rule adds the addresses of packets to this ipset.
    pub fn fills(&self, ipset: &Name) -> bool {
        let option = format!(" --add-set {ipset} ");
        let mut listings = self.facts.values().filter_map(|value| value.listing.as_ref());
        listings.any(|listing| listing.lines.iter().any(|rule| rule.contains(&option)))
    }

    fn add(&mut self, subject: &Subject, listing: Listing) {
        let (name, value) = (subject.to_name(), value(subject, listing));
        self.layout.order.push(name.clone());
        if when_absent(subject).is_none_or(|absent| absent.text != value.text) {
            self.facts.insert(name, value);
        }
    }

    fn add_objects_and_sets(&mut self, table: &Table, names: Names) {
        for object in &table.objects {
            let (kind, definition) = definitions::object(table.name.family, object, names);
            let subject = table.name.subject(Item::Object(kind, object.name.clone()));
            self.add(&subject, Listing { definition, ..Listing::default() });
        }
        let rules = table.chains.iter().flat_map(|chain| &chain.rules);
        let filled =
            rules.flat_map(|rule| &rule.statements).filter_map(|statement| match statement {
                Statement::UpdateSet { set, .. } => Some(&set.name),
                _ => None,
            });
        let filled: Vec<&Name> = filled.collect();
        for set in &table.sets {
            let listing = definitions::set(table.name.family, set, names);
            let listing = match filled.contains(&&set.name) {
                true => Listing { lines: Default::default(), ..listing },
                false => with_note_if(set.elements.is_none(), listing),
            };
            self.add(&table.name.subject(Item::Set(set.name.clone())), listing);
        }
    }

    fn add_chain(
        &mut self,
        table: &Table,
        chain: &Chain,
        texts: Vec<Name>,
        (bridges, ignored): (&DockerBridges, &[NamePattern]),
    ) {
        let subject = table.name.subject(Item::Chain(chain.name.clone()));
        let role = claim(&subject).map(|claim| claim.role);
        let (mut lines, mut places): (Vec<Name>, Vec<Place>) = Default::default();
        let mut for_bridges: BTreeMap<Name, Vec<Name>> = BTreeMap::new();
        let rules = chain.rules.iter().zip(texts).filter(|_| role != Some(ChainRole::Frame));
        for (index, (rule, text)) in rules.enumerate() {
            match ownership::treatment(&table.name, &text, bridges, ignored) {
                Treatment::LeaveOut => {}
                Treatment::ForBridge(bridge) => for_bridges.entry(bridge).or_default().push(text),
                Treatment::Compare => {
                    // A program may write its own chains anew at every sync, with new handles.
                    let handle = if role == Some(ChainRole::Fixed) { 0 } else { rule.handle };
                    places.push(Place { number: index + 1, handle });
                    lines.push(text);
                }
            }
        }
        self.layout.places.insert(subject.to_name(), places);
        self.add(
            &subject,
            Listing { definition: definitions::chain(&table.name, chain), lines: lines.into() },
        );
        for (bridge, lines) in for_bridges {
            let subject = table.name.subject(Item::BridgeNat { chain: chain.name.clone(), bridge });
            self.facts.insert(
                subject.to_name(),
                value(&subject, Listing { lines: lines.into(), ..Listing::default() }),
            );
        }
    }
}

fn with_note_if(is_too_large: bool, listing: Listing) -> Listing {
    if is_too_large { Listing { lines: [TOO_MANY.into()].into(), ..listing } } else { listing }
}

/// The part of a fact that the nodes of a group should have in common, which is the administrator's.
/// A program's skeleton depends on which workloads the node has run.
pub fn administrators_part(subject: &Subject, listing: &Listing) -> Option<SectionValue> {
    let claimed = claim(subject);
    let is_jump_to_skeleton = |rule: &Name| match subject {
        Subject::InTable(table, Item::Chain(_)) => ownership::target_of(table, rule)
            .and_then(|target| claim(&target))
            .is_some_and(|claim| claim.is_skeleton()),
        _ => false,
    };
    let is_handover = claimed.is_some_and(|claim| claim.role == ChainRole::Handover);
    let is_own =
        |rule: &&Name| !(is_jump_to_skeleton(rule) || (is_handover && is_bare_return(rule)));
    let own = Listing {
        lines: listing.lines.iter().filter(is_own).cloned().collect(),
        ..listing.clone()
    };
    let is_unused = is_handover && own.lines.is_empty();
    let own = value(subject, own);
    (!claimed.is_some_and(|claim| claim.covers_content())
        && !is_unused
        && when_absent(subject).as_ref() != Some(&own))
    .then_some(own)
}

/// Whether the rule is the one with which a program ends a chain that it hands over.
pub fn is_bare_return(rule: &str) -> bool {
    matches!(&line::words(rule)[..], [_, _, _, target] if target.as_str() == "RETURN")
}
