//! Policy routing rules.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::attributes::{RuleAttributes, Unkeyed};
use super::name::Name;
use super::route::table_name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rule {
    pub ipv6: bool,
    pub priority: u32,
    pub inverted: bool,
    pub from: Option<IpNet>,
    pub to: Option<IpNet>,
    pub input: Option<Name>,
    pub output: Option<Name>,
    /// Further selectors and options, under the words that `ip rule` uses.
    pub options: BTreeMap<String, String>,
    pub action: RuleAction,
    /// The attributes of each of the kernel's rules that has the fields above. There is nearly
    /// always one, and none for a rule from an older baseline.
    #[serde(skip)]
    pub attributes: Unkeyed<Box<[RuleAttributes]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleAction {
    Lookup(u32),
    LookupVrf,
    Goto(u32),
    Nop,
    Blackhole,
    Unreachable,
    Prohibit,
    Other(u8),
}

impl Rule {
    /// Lists the kernel's rules that this one stands for, each with only its own attributes.
    pub fn twins(&self) -> impl Iterator<Item = Self> {
        let with = |attributes: &[RuleAttributes]| Self {
            attributes: Unkeyed(attributes.into()),
            ..self.clone()
        };
        let unknown = self.attributes.0.is_empty().then(|| self.clone());
        self.attributes.0.chunks(1).map(with).chain(unknown)
    }

    /// Whether two of the kernel's rules are equal in their attributes too, wherever they stand.
    pub fn is_exactly(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|rule| {
            rule.attributes.0.first().map(|known| RuleAttributes { rank: 0, ..known.clone() })
        });
        self == other && ours == theirs
    }

    /// Whether two equal rules stand for the same rules of the kernel, in the same places.
    pub fn has_attributes_of(&self, other: &Self) -> bool {
        self.attributes.0 == other.attributes.0
    }

    /// The rule's place among those of its priority, if that is known.
    pub fn rank(&self) -> Option<u32> {
        Some(self.attributes.0.first()?.rank)
    }

    /// The addresses of those `from` and `to` selectors that match exactly one address.
    pub fn single_addresses(&self) -> impl Iterator<Item = IpAddr> {
        [self.from, self.to].into_iter().flatten().filter(is_single).map(|net| net.addr())
    }

    pub fn devices(&self) -> impl Iterator<Item = &Name> {
        self.input.iter().chain(&self.output)
    }

    /// Whether the rule may apply to a look-up of an address in `to`, with the source `from` or
    /// with no source. In doubt, the answer is true.
    pub fn may_match(&self, to: IpNet, from: Option<IpAddr>) -> bool {
        let selects = self.to.is_none_or(|selector| overlap(selector, to))
            && self.from.is_none_or(|selector| from.is_some_and(|from| selector.contains(&from)))
            && self.input.as_deref().is_none_or(|device| device == "lo")
            && self.options.get("fwmark").is_none_or(|mark| mark.split('/').next() == Some("0x0"));
        self.ipv6 == to.addr().is_ipv6() && (selects || self.inverted)
    }

    /// Whether some packet may match both rules. In doubt, the answer is true.
    pub fn may_share_packets(&self, other: &Self) -> bool {
        let nets = [self.from.zip(other.from), self.to.zip(other.to)];
        let devices = [(&self.input, &other.input), (&self.output, &other.output)];
        let differs = |word: &str| match (self.options.get(word), other.options.get(word)) {
            // A mask lets different marks match.
            (Some(ours), Some(theirs)) => {
                ours != theirs && !format!("{ours}{theirs}").contains('/')
            }
            _ => false,
        };
        let are_disjoint = nets.into_iter().flatten().any(|(ours, theirs)| !overlap(ours, theirs))
            || devices
                .iter()
                .any(|(ours, theirs)| ours.is_some() && theirs.is_some() && ours != theirs)
            || ["fwmark", "ipproto", "tos", "dscp"].into_iter().any(differs);
        self.ipv6 == other.ipv6 && (!are_disjoint || self.inverted || other.inverted)
    }
}

pub fn overlap(one: IpNet, other: IpNet) -> bool {
    one.contains(&other) || other.contains(&one)
}

/// Whether the prefix is a single address: a /32 or a /128.
pub fn is_single(net: &IpNet) -> bool {
    net.prefix_len() == net.max_prefix_len()
}

/// Writes the rule much as `ip rule` does. This notation is hashed into `v1:` fingerprints, so it
/// cannot change.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = if self.ipv6 { "ipv6 " } else { "" };
        let not = if self.inverted { " not" } else { "" };
        write!(f, "{family}pref {}{not} from ", self.priority)?;
        match self.from {
            Some(from) => write!(f, "{from}")?,
            None => f.write_str("all")?,
        }
        if let Some(to) = self.to {
            write!(f, " to {to}")?;
        }
        for (word, device) in [("iif", &self.input), ("oif", &self.output)] {
            if let Some(device) = device {
                write!(f, " {word} {device}")?;
            }
        }
        for (word, value) in &self.options {
            write!(f, " {word} {value}")?;
        }
        match self.action {
            RuleAction::Lookup(table) => write!(f, " lookup {}", table_name(table)),
            RuleAction::LookupVrf => f.write_str(" lookup l3mdev"),
            RuleAction::Goto(priority) => write!(f, " goto {priority}"),
            RuleAction::Nop => f.write_str(" nop"),
            RuleAction::Blackhole => f.write_str(" blackhole"),
            RuleAction::Unreachable => f.write_str(" unreachable"),
            RuleAction::Prohibit => f.write_str(" prohibit"),
            RuleAction::Other(number) => write!(f, " action {number}"),
        }
    }
}
