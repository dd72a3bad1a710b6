//! The tables, chains and ipsets of one read. What nobody compares is not read, and so is not here.

use std::net::IpAddr;

use super::rule::{Bytes, Rule, Set, Statement};
use super::subject::{BUILT_IN_CHAINS, Subject, TableName};
use crate::model::network::name::Name;

/// The most rules and set elements that are compared in one back end.
pub const MAX_LINES: usize = 50_000;
/// The most tables, chains, sets and objects that are compared in one back end.
pub const MAX_ITEMS: usize = 10_000;
/// The elements of a larger set are not compared. Such a set is a list that a program keeps fresh,
/// and reading it after every commit would cost too much.
pub const MAX_ELEMENTS: usize = 10_000;
/// Elements that expire are never compared, but they have to be read to find the others.
pub const MAX_ELEMENTS_READ: usize = 100_000;

/// A walk cannot decide a match with a larger set. A range of nftables counts as two elements.
pub const MAX_ELEMENTS_WALKED: usize = 50_000;

/// How much of a chain or a set is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Interest {
    Nothing,
    Definition,
    Content,
}

/// Says how much of each thing a read has to fetch.
pub type Wanted<'a> = &'a dyn Fn(&Subject) -> Interest;

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: TableName,
    pub is_dormant: bool,
    /// Whether only the process that made the table may change it.
    pub is_locked: bool,
    pub comment: Option<Bytes>,
    pub objects: Vec<Object>,
    pub sets: Vec<Set>,
    pub chains: Vec<Chain>,
}

impl Table {
    pub fn new(name: TableName) -> Self {
        let (objects, sets, chains) = Default::default();
        Self { name, is_dormant: false, is_locked: false, comment: None, objects, sets, chains }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chain {
    pub name: Name,
    /// Where the kernel hands packets to the chain. Without one, only jumps lead to it.
    pub hook: Option<Hook>,
    pub comment: Option<Bytes>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    /// `filter`, `nat` or `route`.
    pub kind: Name,
    pub number: u32,
    pub priority: i32,
    pub devices: Vec<Bytes>,
    pub drops: bool,
}

impl Hook {
    /// The hook that iptables gives a built-in chain.
    pub fn built_in(table: &str, chain: &str, drops: bool) -> Option<Self> {
        let number = BUILT_IN_CHAINS.iter().position(|known| *known == chain)? as u32;
        let (kind, priority) = match (table, chain) {
            ("nat", "PREROUTING" | "OUTPUT") => ("nat", -100),
            ("nat", _) => ("nat", 100),
            ("mangle", "OUTPUT") => ("route", -150),
            ("mangle", _) => ("filter", -150),
            ("raw", _) => ("filter", -300),
            ("security", _) => ("filter", 150),
            _ => ("filter", 0),
        };
        Some(Self { kind: kind.into(), number, priority, devices: Vec::new(), drops })
    }
}

/// Something with a name that rules share.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub name: Name,
    pub kind: ObjectKind,
    pub comment: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ObjectKind {
    /// A counter, a quota or the like, with the kernel's number for its kind.
    Stateful(u32, Statement),
    Helper {
        name: Bytes,
        family: u8,
        protocol: u8,
    },
    Flowtable {
        priority: i32,
        devices: Vec<Bytes>,
        flags: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ipset {
    pub name: Name,
    /// The number by which rules refer to the set.
    pub index: u16,
    /// The set's type, such as `hash:ip,port`.
    pub kind: Name,
    pub family: u8,
    pub addresses: Option<(IpAddr, IpAddr)>,
    pub ports: Option<(u16, u16)>,
    pub max_size: Option<u32>,
    pub netmask: Option<u8>,
    pub timeout: Option<u32>,
    pub flags: u32,
    /// The members that do not expire. It is `None` if they were not read.
    pub members: Option<Vec<Member>>,
}

/// One member of an ipset. The set's type says which of the fields it has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    /// Up to two addresses, each with its prefix length.
    pub addresses: [(Option<IpAddr>, Option<u8>); 2],
    pub protocol: Option<u8>,
    pub port: Option<u16>,
    pub mac: Option<Bytes>,
    pub mark: Option<u32>,
    /// The name of a link, or of another set.
    pub name: Option<Bytes>,
    pub flags: u32,
    pub comment: Option<Bytes>,
}
