//! Says whose each table, chain, set and rule is, by the table of owners and by `ignore.chains`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ipnet::IpNet;

use super::ruleset::Interest;
use super::subject::{Item, Subject, TableName};
use super::text::line;
use crate::model::facts::pattern::NamePattern;
use crate::model::network::name::Name;
use crate::model::owners::is_workload_bridge;
use crate::model::owners::table::{ChainRole, OWNERS, Owner, RuleRole};

/// From version 28, Docker names each of its bridges in this chain. Earlier ones do so in `FORWARD`.
const DOCKER_BRIDGES_CHAIN: &str = "DOCKER-BRIDGE";

static RULE_PATTERNS: LazyLock<Vec<(glob::Pattern, RuleRole)>> = LazyLock::new(|| {
    let rules = OWNERS.iter().flat_map(|owner| owner.firewall.rules);
    rules.filter_map(|(text, role)| Some((glob::Pattern::new(text).ok()?, *role))).collect()
});

/// Says that something is a program's, and what it is for.
#[derive(Clone, Copy)]
pub struct Claim {
    pub owner: &'static Owner,
    pub role: ChainRole,
}

impl Claim {
    pub fn is_skeleton(self) -> bool {
        matches!(self.role, ChainRole::Fixed | ChainRole::Frame | ChainRole::Handover)
    }

    /// Whether the program decides what the thing holds.
    pub fn covers_content(self) -> bool {
        matches!(self.role, ChainRole::Fixed | ChainRole::Frame)
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or_else(|| pattern == name, |start| name.starts_with(start))
}

fn role_of(name: &str, roles: &[(&str, ChainRole)]) -> Option<ChainRole> {
    roles.iter().find(|(pattern, _)| matches(pattern, name)).map(|(_, role)| *role)
}

/// Returns `None` for what is only the administrator's.
pub fn claim(subject: &Subject) -> Option<Claim> {
    let is_shared = matches!(subject, Subject::InTable(table, _) if table.has_iptables_name());
    OWNERS.iter().find_map(|owner| {
        let known = &owner.firewall;
        let role = match subject {
            Subject::Ipset(set) => {
                known.ipsets.iter().any(|pattern| matches(pattern, set)).then_some(ChainRole::Churn)
            }
            Subject::InTable(_, Item::BridgeNat { .. }) => {
                let has_bridges = known.rules.iter().any(|(_, role)| *role == RuleRole::BridgeNat);
                has_bridges.then_some(ChainRole::Fixed)
            }
            Subject::InTable(_, Item::Chain(chain)) if is_shared => role_of(chain, known.chains),
            Subject::InTable(table, item) => match (role_of(&table.name, known.tables)?, item) {
                (ChainRole::Frame, Item::Chain(chain)) => role_of(chain, known.own_chains)
                    .or(role_of(chain, known.chains))
                    .or(Some(ChainRole::Churn)),
                (ChainRole::Frame, Item::Set(_) | Item::Object(..)) => Some(ChainRole::Churn),
                (role, _) => Some(role),
            },
        };
        Some(Claim { owner, role: role? })
    })
}

/// Whether a program lists its virtual addresses in this chain or map, such as a cluster's services.
pub fn lists_virtual_addresses(subject: &Subject) -> bool {
    let lists = claim(subject).map_or(&[][..], |claim| claim.owner.firewall.virtual_addresses);
    lists.iter().any(|end| subject.to_string().ends_with(end))
}

/// Whether a pattern of `ignore.chains` matches the thing's own name or its whole subject.
pub fn is_ignored(subject: &Subject, ignored: &[NamePattern]) -> bool {
    let matches = |pattern: &NamePattern| {
        pattern.matches(subject.short_name()) || pattern.matches(&subject.to_string())
    };
    ignored.iter().any(matches)
}

/// How much of the thing has to be read.
pub fn interest(subject: &Subject, ignored: &[NamePattern]) -> Interest {
    match claim(subject).map(|claim| claim.role) {
        Some(ChainRole::Churn) => Interest::Nothing,
        _ if is_ignored(subject, ignored) => Interest::Nothing,
        Some(ChainRole::Frame) if subject.short_name() != DOCKER_BRIDGES_CHAIN => {
            Interest::Definition
        }
        _ => Interest::Content,
    }
}

/// The chain that a rule of this table jumps to.
pub fn target_of(table: &TableName, rule: &str) -> Option<Subject> {
    Some(table.subject(Item::Chain(line::target(&line::words(rule))?.clone())))
}

/// The bridges that Docker's rules name. A user can give a network's bridge any name.
#[derive(Default)]
pub struct DockerBridges(BTreeSet<Name>);

impl DockerBridges {
    pub fn learn_from(&mut self, rule: &str) {
        if rule.ends_with(" -j DOCKER")
            && let [_, _, option, bridge, _, _] = &line::words(rule)[..]
            && option.as_str() == "-o"
        {
            self.0.insert(bridge.clone());
        }
    }

    fn contains(&self, link: &Name) -> bool {
        ["docker0", "docker_gwbridge"].contains(&link.as_str())
            || is_workload_bridge(link)
            || self.0.contains(link)
    }
}

/// What is done with one rule of a compared chain.
#[derive(Debug, PartialEq)]
pub enum Treatment {
    Compare,
    LeaveOut,
    /// The rule is a fact of its own, which goes with this bridge.
    ForBridge(Name),
}

pub fn treatment(
    table: &TableName,
    rule: &str,
    bridges: &DockerBridges,
    ignored: &[NamePattern],
) -> Treatment {
    let words = line::words(rule);
    let first_address = words.iter().find(|word| word.parse::<IpNet>().is_ok());
    let general = words.iter().map(|word| match word.as_str() {
        _ if Some(word) == first_address => "A",
        _ if bridges.contains(word) => "B",
        "tcp" | "udp" | "sctp" => "P",
        word if word.parse::<u16>().is_ok() => "N",
        word => word,
    });
    let general = [table.name.as_str()].into_iter().chain(general).collect::<Vec<&str>>().join(" ");
    let role = RULE_PATTERNS.iter().find(|(pattern, _)| pattern.matches(&general));
    let leads_to_churn = || {
        let target = line::target(&words).map(|chain| table.subject(Item::Chain(chain.clone())));
        target.is_some_and(|target| interest(&target, ignored) == Interest::Nothing)
    };
    match (role.map(|(_, role)| role), words.iter().find(|word| bridges.contains(word))) {
        (Some(RuleRole::BridgeNat), Some(bridge)) => Treatment::ForBridge(bridge.clone()),
        (Some(_), _) => Treatment::LeaveOut,
        (None, _) if leads_to_churn() => Treatment::LeaveOut,
        (None, _) => Treatment::Compare,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_in_the_table_is_valid() {
        let written = OWNERS.iter().map(|owner| owner.firewall.rules.len()).sum::<usize>();
        assert_eq!(RULE_PATTERNS.len(), written);
    }
}
