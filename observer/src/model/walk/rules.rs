//! The firewall as a walk sees it: the chains on each hook, and any chain or set on request.
//!
//! A node can have tens of thousands of chains, of which one packet meets a few. So they are fetched
//! only when a walk reaches them.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::firewall::rule::{NETWORK_HEADER, Operand, Relation, Rule, Set, Statement};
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
    /// For each rule, the one destination that it is for, if it has one. kube-proxy has such a rule for
    /// each service, and this lets a walk pass thousands of them in microseconds.
    pub(super) destinations: Vec<Option<IpAddr>>,
}

impl IndexedChain {
    pub fn new(table: TableName, mut chain: Chain) -> Self {
        // A rule that is loaded again gets a new handle, and is still the same rule.
        chain.rules.iter_mut().for_each(|rule| rule.handle = 0);
        let destination = |rule: &Rule| sole_address(table.family, rule, 1);
        Self { destinations: chain.rules.iter().map(destination).collect(), table, chain }
    }

    pub fn subject(&self) -> Subject {
        self.table.subject(Item::Chain(self.chain.name.clone()))
    }
}

/// The one source address that a rule is for, if it has one.
pub fn sole_source(family: Family, rule: &Rule) -> Option<IpAddr> {
    sole_address(family, rule, 0)
}

/// `position` is 0 for the source, and 1 for the destination that follows it in the header.
fn sole_address(family: Family, rule: &Rule, position: u32) -> Option<IpAddr> {
    let (source, length) = match family {
        Family::Ip => (12, 4),
        Family::Ip6 => (8, 16),
        _ => return None,
    };
    let field =
        Operand::Payload { header: NETWORK_HEADER, offset: source + position * length, length };
    let is_field = |operand: &Operand| match operand {
        Operand::Masked { of, mask, xor } => {
            **of == field
                && mask.iter().all(|byte| *byte == 0xff)
                && xor.iter().all(|byte| *byte == 0)
        }
        plain => *plain == field,
    };
    let mut comparisons = rule.statements.iter().map_while(|statement| match statement {
        Statement::Compare { left, relation, right } => Some((left, relation, right)),
        _ => None,
    });
    let (.., right) =
        comparisons.find(|(left, relation, _)| **relation == Relation::Equal && is_field(left))?;
    address(right).filter(|_| right.len() == length as usize)
}

/// The firewall at one time, as far as it was fetched.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub frame: Frame,
    pub parts: HashMap<Subject, Part>,
    pub time: Timestamp,
    /// The generation of nftables, if the kernel has that.
    pub generation: Option<u32>,
}

impl Rules for Snapshot {
    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn part(&self, subject: &Subject) -> Option<Part> {
        self.parts.get(subject).cloned()
    }
}
