//! The firewall as a walk sees it: the chains on each hook, and any chain or set on request.
//!
//! A node can have tens of thousands of chains, of which one packet meets a few. So they are fetched
//! only when a walk reaches them.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;

use crate::model::firewall::rule::{
    META_NFPROTO, NETWORK_HEADER, Operand, Relation, Rule, Set, Statement,
};
use crate::model::firewall::ruleset::{Chain, Hook, Ipset};
use crate::model::firewall::subject::{Family, Item, Subject, TableName};
use crate::model::firewall::text::words::address;
use crate::model::network::name::Name;

pub trait Rules {
    fn frame(&self) -> &Frame;

    /// Returns `None` if there is no such chain or set, or it cannot be read.
    fn part(&self, subject: &Subject) -> Option<Part>;
}

/// What is known of the firewall before any chain is fetched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub base_chains: Vec<BaseChain>,
    /// The name of each ipset, by the number that rules use for it.
    pub ipsets: HashMap<u16, Name>,
    /// Why some of the firewall cannot be read.
    pub gap: Option<String>,
}

/// The hooks of IP and of a bridge, by the kernel's numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum HookPoint {
    Prerouting,
    Input,
    Forward,
    Output,
    Postrouting,
}

impl Frame {
    /// The base chains of NAT on one hook, in every family.
    pub fn nat_chains(&self, point: HookPoint) -> impl Iterator<Item = Subject> {
        let is_its = move |hook: &Hook| hook.kind.as_str() == "nat" && hook.number == point as u32;
        self.base_chains.iter().filter(move |base| is_its(&base.hook)).map(BaseChain::subject)
    }
}

/// A chain that the kernel hands packets to.
#[derive(Clone, Debug, PartialEq)]
pub struct BaseChain {
    pub table: TableName,
    pub name: Name,
    pub hook: Hook,
}

impl BaseChain {
    pub fn subject(&self) -> Subject {
        self.table.subject(Item::Chain(self.name.clone()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Chain(Arc<IndexedChain>),
    /// A set with all its present elements, also those that expire.
    Set(Arc<Set>),
    Ipset(Arc<Ipset>),
}

impl Part {
    /// The number of rules or elements. A set with too many to read counts as very large.
    pub fn size(&self) -> usize {
        match self {
            Self::Chain(indexed) => Some(indexed.chain.rules.len()),
            Self::Set(set) => set.elements.as_ref().map(Vec::len),
            Self::Ipset(set) => set.members.as_ref().map(Vec::len),
        }
        .unwrap_or(u32::MAX as usize)
    }
}

#[derive(Debug, PartialEq)]
pub struct IndexedChain {
    pub table: TableName,
    pub chain: Chain,
    /// For each rule, the sources and destinations that it is limited to.
    pub prefixes: Vec<[Option<IpNet>; 2]>,
    /// The rules' positions, sorted by the one address that each is limited to, if any. kube-proxy has such a
    /// rule for each service and a blocklist for each entry, and a walk need not look at the others.
    by_host: Vec<(Option<IpAddr>, u32)>,
}

impl IndexedChain {
    pub fn new(table: TableName, mut chain: Chain) -> Self {
        for rule in &mut chain.rules {
            // A rule that is loaded again gets a new handle, and is still the same rule.
            rule.handle = 0;
            rule.statements.shrink_to_fit();
        }
        let prefixes: Vec<[Option<IpNet>; 2]> =
            chain.rules.iter().map(|rule| prefixes(table.family, rule)).collect();
        let is_host = |prefix: &&IpNet| prefix.prefix_len() == prefix.max_prefix_len();
        let hosts =
            prefixes.iter().map(|ends| ends.iter().flatten().rfind(is_host).map(IpNet::addr));
        let mut by_host: Vec<(Option<IpAddr>, u32)> = hosts.zip(0..).collect();
        by_host.sort_unstable();
        Self { prefixes, by_host, table, chain }
    }

    /// The rules that a packet with this source and destination can match, in order and with their positions.
    pub fn rules_for(&self, ends: [IpAddr; 2]) -> impl Iterator<Item = (usize, &Rule)> {
        let limited_to = |host: Option<IpAddr>| {
            let start = self.by_host.partition_point(|(own, _)| *own < host);
            self.by_host[start..].iter().take_while(move |(own, _)| *own == host)
        };
        let candidates = [None, Some(ends[0]), Some(ends[1])].into_iter().flat_map(limited_to);
        let mut positions: Vec<usize> = candidates.map(|(_, at)| *at as usize).collect();
        positions.sort();
        positions.dedup();
        let has =
            |(prefix, ip): (&Option<IpNet>, IpAddr)| prefix.is_none_or(|own| own.contains(&ip));
        positions
            .into_iter()
            .filter(move |at| self.prefixes[*at].iter().zip(ends).all(has))
            .map(|at| (at, &self.chain.rules[at]))
    }

    pub fn subject(&self) -> Subject {
        self.table.subject(Item::Chain(self.chain.name.clone()))
    }
}

/// The prefixes of the source and the destination that a rule is limited to, where its first matches say so.
fn prefixes(family: Family, rule: &Rule) -> [Option<IpNet>; 2] {
    let comparisons = rule.statements.iter().map_while(|statement| match statement {
        Statement::Compare { left, relation, right } => Some((left, *relation, right)),
        _ => None,
    });
    let (mut family, mut found) = (family.number(), [None; 2]);
    for (left, _, right) in comparisons.filter(|(_, relation, _)| *relation == Relation::Equal) {
        let (field, mask) = match left {
            Operand::Masked { of, mask, xor } if xor.iter().all(|byte| *byte == 0) => {
                (&**of, &mask[..])
            }
            plain => (plain, &[0xff; 16][..]),
        };
        let (source, size): (usize, usize) = match (field, &right[..]) {
            (Operand::Meta(META_NFPROTO), [own]) if field == left => {
                family = *own;
                continue;
            }
            _ if family == Family::Ip.number() => (12, 4),
            _ if family == Family::Ip6.number() => (8, 16),
            _ => continue,
        };
        let Operand::Payload { header: NETWORK_HEADER, offset, .. } = field else {
            continue;
        };
        // A rule compares only the bytes that its prefix reaches into.
        let padded = |bytes: &[u8]| {
            let bytes = bytes.iter().take(right.len()).copied().chain(std::iter::repeat(0));
            address(&bytes.take(size).collect::<Vec<u8>>()).filter(|_| right.len() <= size)
        };
        if let Some(side) = [source, source + size].iter().position(|at| *at == *offset as usize) {
            found[side] = padded(right)
                .zip(padded(mask))
                .and_then(|(ip, mask)| IpNet::with_netmask(ip, mask).ok());
        }
    }
    found
}

/// The firewall at one time, as far as it was fetched.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub frame: Frame,
    pub parts: HashMap<Subject, Part>,
    pub time: Timestamp,
    /// The generation of nftables, if the kernel has that.
    pub generation: Option<u32>,
    /// The firewall's facts in the same read. They may lack a change that the parts already have.
    pub facts: Facts,
}

/// The value of each chain and set that is compared.
pub type Facts = BTreeMap<Name, Name>;

impl Rules for Snapshot {
    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn part(&self, subject: &Subject) -> Option<Part> {
        self.parts.get(subject).cloned()
    }
}
