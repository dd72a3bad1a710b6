//! The names of the firewall's facts, such as `ip filter INPUT`.

use std::fmt;

use crate::model::network::name::Name;
use crate::model::words::words;

words! {
    /// One of the kernel's separate stores of rules and sets. Each is a location of the section.
    BackEnd { Nftables = "nftables", Legacy = "iptables-legacy", Ipset = "ipset" }
}

words! {
    Family { Inet = "inet", Ip = "ip", Arp = "arp", Netdev = "netdev", Bridge = "bridge", Ip6 = "ip6" }
}

impl Family {
    /// The kernel's `NFPROTO_` number.
    pub fn number(self) -> u8 {
        [1, 2, 3, 5, 7, 10][self as usize]
    }

    pub fn from_number(number: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|family| family.number() == number)
    }
}

/// The tables that iptables knows.
const IPTABLES_TABLES: [&str; 5] = ["filter", "nat", "mangle", "raw", "security"];
/// The chains that iptables has from the start, in the order of their hooks' numbers.
pub const BUILT_IN_CHAINS: [&str; 5] = ["PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub is_legacy: bool,
    pub family: Family,
    pub name: Name,
}

impl TableName {
    /// Whether iptables, ebtables or arptables can have made the table.
    pub fn has_iptables_name(&self) -> bool {
        self.family != Family::Inet && IPTABLES_TABLES.contains(&self.name.as_str())
    }

    /// Whether iptables or ip6tables can work on the table.
    pub fn is_for_iptables(&self) -> bool {
        matches!(self.family, Family::Ip | Family::Ip6) && self.has_iptables_name()
    }

    pub fn subject(&self, item: Item) -> Subject {
        Subject::InTable(self.clone(), item)
    }
}

/// A table, or something in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Table,
    Chain(Name),
    Set(Name),
    /// A flowtable or a stateful object, with its kind as nft writes it, such as `ct helper`.
    Object(Name, Name),
    /// The rules of a chain that give one of Docker's bridges its NAT.
    BridgeNat {
        chain: Name,
        bridge: Name,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    InTable(TableName, Item),
    Ipset(Name),
}

/// Reads the name of a table, chain or set. A space is escaped, so that a name is one word of a
/// subject. So is an `@` at the start, which marks a set there.
pub fn one_word(bytes: &[u8]) -> Name {
    let name = Name::from_c_bytes(bytes);
    match name.bytes().any(|byte| matches!(byte, b' ' | b'@')) {
        true => Name::from_escaped(name.replace(' ', r"\x20").replace('@', r"\x40")),
        false => name,
    }
}

impl Subject {
    /// Reads the name of a fact. The baseline and the history have only that text.
    pub fn parse(text: &str) -> Option<Self> {
        let name = |word: &str| Name::from_escaped(word.into());
        let rest = text.strip_prefix("legacy ");
        let words: Vec<&str> = rest.unwrap_or(text).split(' ').collect();
        let (family, table, item) = match &words[..] {
            ["ipset", set] => return Some(Self::Ipset(name(set))),
            [family, table, item @ ..] => (Family::from_word(family)?, name(table), item),
            _ => return None,
        };
        let item = match item {
            [] => Item::Table,
            [word] => {
                word.strip_prefix('@').map_or(Item::Chain(name(word)), |set| Item::Set(name(set)))
            }
            [chain, "for", bridge] => Item::BridgeNat { chain: name(chain), bridge: name(bridge) },
            [kind @ .., object] => Item::Object(name(&kind.join(" ")), name(object)),
        };
        Some(Self::InTable(TableName { is_legacy: rest.is_some(), family, name: table }, item))
    }

    pub fn to_name(&self) -> Name {
        Name::from_escaped(self.to_string())
    }

    pub fn back_end(&self) -> BackEnd {
        match self {
            Self::InTable(table, _) if table.is_legacy => BackEnd::Legacy,
            Self::InTable(..) => BackEnd::Nftables,
            Self::Ipset(_) => BackEnd::Ipset,
        }
    }

    /// Whether both are in the same table, or both are ipsets.
    pub fn is_beside(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::InTable(table, _), Self::InTable(other, _)) => table == other,
            _ => self.back_end() == other.back_end(),
        }
    }

    /// The name of the chain, set or object alone. It is empty for a table.
    pub fn short_name(&self) -> &str {
        match self {
            Self::InTable(_, Item::Table) => "",
            Self::InTable(_, Item::Chain(name) | Item::Set(name) | Item::Object(_, name))
            | Self::InTable(_, Item::BridgeNat { chain: name, .. })
            | Self::Ipset(name) => name,
        }
    }

    /// Whether this is one of iptables's own chains, which its users take to exist always.
    pub fn is_built_in(&self) -> bool {
        matches!(self, Self::InTable(table, Item::Chain(chain))
            if table.is_for_iptables() && BUILT_IN_CHAINS.contains(&chain.as_str()))
    }

    /// What the thing is called in a sentence.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::InTable(_, Item::Table) => "table",
            Self::InTable(_, Item::Chain(_)) => "chain",
            Self::InTable(_, Item::Set(_)) | Self::Ipset(_) => "set",
            Self::InTable(_, Item::Object(..)) => "object",
            Self::InTable(_, Item::BridgeNat { .. }) => "NAT in",
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} {}", if self.is_legacy { "legacy " } else { "" }, self.family, self.name)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ipset(set) => write!(f, "ipset {set}"),
            Self::InTable(table, Item::Table) => write!(f, "{table}"),
            Self::InTable(table, Item::Chain(chain)) => write!(f, "{table} {chain}"),
            Self::InTable(table, Item::Set(set)) => write!(f, "{table} @{set}"),
            Self::InTable(table, Item::Object(kind, name)) => write!(f, "{table} {kind} {name}"),
            Self::InTable(table, Item::BridgeNat { chain, bridge }) => {
                write!(f, "{table} {chain} for {bridge}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subject_reads_back_whatever_its_names_hold() {
        for name in
            ["INPUT", "two words", "@set", "legacy", "for"].map(|name| one_word(name.as_bytes()))
        {
            let table = TableName { is_legacy: true, family: Family::Ip6, name: name.clone() };
            for subject in [
                Subject::Ipset(name.clone()),
                table.subject(Item::Table),
                table.subject(Item::Chain(name.clone())),
                table.subject(Item::Set(name.clone())),
                table.subject(Item::Object("ct helper".into(), name.clone())),
                table.subject(Item::BridgeNat { chain: name.clone(), bridge: name.clone() }),
            ] {
                assert_eq!(Subject::parse(&subject.to_string()), Some(subject));
            }
        }
    }
}
