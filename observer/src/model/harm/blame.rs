//! Finds the changes that can have put an obstacle in a connection's way.

use std::net::IpAddr;

use super::survey::Block;
use super::watchlist::Deed;
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::value::Value;
use crate::model::findings::Finding;
use crate::model::firewall::subject::{Item, Subject};
use crate::model::network::name::Name;
use crate::model::network::route::{MAIN_TABLE, RouteKind, Slot};
use crate::model::network::section::{DNS, FIREWALL, SYSCTL};
use crate::model::network::subnet_of;
use crate::model::paths::path::{Destination, PathKey};
use crate::model::walk::outcome::Reason;

/// Whether a fact of the firewall is this chain or set, a part of it, or its table.
pub fn is_fact_of(key: &Key, culprit: &str) -> bool {
    let Key::Section(fact) = key else {
        return false;
    };
    let is_around = || match Subject::parse(&fact.name) {
        Some(Subject::InTable(table, Item::BridgeNat { chain, .. })) => {
            table.subject(Item::Chain(chain)).to_string() == culprit
        }
        Some(Subject::InTable(_, Item::Table)) => {
            culprit.strip_prefix(fact.name.as_str()).is_some_and(|rest| rest.starts_with(' '))
        }
        _ => false,
    };
    fact.section.as_str() == FIREWALL && (fact.name.as_str() == culprit || is_around())
}

/// The change behind a finding about drift.
pub fn deed_of_finding(finding: &Finding) -> Option<Deed> {
    let change = finding.change()?;
    // Of a chain that several have changed, the finding names only the last.
    let is_shared = finding.changed.is_some() && !finding.diff.is_empty();
    let actor = if is_shared { Actor::unknown() } else { finding.actor.clone() };
    Some(Deed {
        key: change.key,
        values: change.values,
        cause: Cause { time: finding.time(), actor },
    })
}

fn is_removal(deed: &Deed) -> bool {
    matches!(deed.values.new, None | Some(Value::Missing))
}

fn those(deeds: &[Deed], is_meant: impl Fn(&Deed) -> bool) -> Vec<&Deed> {
    deeds.iter().filter(|deed| is_meant(deed)).collect()
}

fn or_else<'a>(first: Vec<&'a Deed>, second: impl FnOnce() -> Vec<&'a Deed>) -> Vec<&'a Deed> {
    if first.is_empty() { second() } else { first }
}

/// The deeds behind a block. `device` is the link that its service is bound to.
pub fn deeds_behind<'a>(block: &Block, device: Option<&Name>, deeds: &'a [Deed]) -> Vec<&'a Deed> {
    let of_firewall = |culprits: &[Subject]| {
        let culprits: Vec<Name> = culprits.iter().map(Subject::to_name).collect();
        let mut found =
            those(deeds, |deed| culprits.iter().any(|culprit| is_fact_of(&deed.key, culprit)));
        // A chain says more than the table that went with it.
        found.sort_by_key(|deed| {
            !culprits.iter().any(|culprit| deed.change().subject().starts_with(culprit.as_str()))
        });
        found
    };
    if !block.culprits.is_empty() {
        return of_firewall(&block.culprits);
    }
    let sysctls = |words: &[&str], link: Option<&Name>| {
        those(deeds, |deed| {
            matches!(&deed.key, Key::Section(fact) if fact.section.as_str() == SYSCTL
                && words.iter().any(|word| fact.name.ends_with(word))
                && fact.name.starts_with("net.ipv6") == (block.remote.is_ipv6() && link.is_some())
                && fact.link.as_ref().is_none_or(|own| Some(own) == link))
        })
    };
    let of_link = |name: &Name, wanted: &[Property]| {
        those(deeds, |deed| match &deed.key {
            Key::Link(link) => link == name && is_removal(deed),
            Key::Property(link, property) => link == name && wanted.contains(property),
            _ => false,
        })
    };
    let with_address = |ip: IpAddr, is_removed: bool| {
        those(deeds, |deed| {
            is_removal(deed) == is_removed
                && match &deed.key {
                    Key::Address(_, cidr, _) => cidr.addr() == ip,
                    Key::Route(route) => {
                        route.kind == RouteKind::Local && route.slot.destination.contains(&ip)
                    }
                    _ => false,
                }
        })
    };
    let rerouting = || routing(deeds, block.remote, block.route);
    let suspects = block.suspects.as_deref().map(of_firewall).unwrap_or_default();
    let found = match &block.step.reason {
        Reason::Refused { to, .. } => routing(deeds, *to, None),
        Reason::Misrouted { to, slot, .. } => routing(deeds, *to, *slot),
        Reason::Captured { address, .. } => with_address(*address, false),
        Reason::NotHeld(ip) | Reason::ForeignSource(ip) => with_address(*ip, true),
        Reason::NoSource { to } => those(deeds, |deed| {
            is_removal(deed)
                && matches!(&deed.key, Key::Address(_, cidr, _) if cidr.addr().is_ipv6() == to.is_ipv6())
        }),
        Reason::NoLink(link) | Reason::LinkDown(link) => of_link(link, &[Property::State]),
        Reason::NoCarrier(link) => or_else(of_link(link, &[Property::Carrier]), rerouting),
        Reason::Port { link, .. } => or_else(of_link(link, &[Property::Master]), rerouting),
        Reason::Detached { port, .. } => of_link(port, &[Property::Master]),
        Reason::OtherDevice { .. } => device.map(|device| of_link(device, &[])).unwrap_or_default(),
        Reason::Forwarding { link, .. } => sysctls(&["forwarding", "ip_forward"], Some(link)),
        Reason::ReversePath { from, link } => {
            or_else(sysctls(&["rp_filter", "src_valid_mark"], Some(link)), || {
                or_else(with_address(*from, false), || routing(deeds, *from, block.route))
            })
        }
        Reason::NoListener(..) => those(
            deeds,
            |deed| matches!(&deed.key, Key::Section(fact) if fact.section.as_str() == DNS),
        ),
        _ if !suspects.is_empty() => suspects,
        // The chain that had the NAT may have gone, and is then on no way any more.
        Reason::NoSourceNat { .. } | Reason::NoDestinationNat(_) if block.suspects.is_some() => {
            let is_chain = |deed: &Deed| matches!(&deed.key, Key::Section(fact) if fact.section.as_str() == FIREWALL);
            or_else(those(deeds, |deed| is_removal(deed) && is_chain(deed)), rerouting)
        }
        // The firewall is as it was, so the packet must take another way through it.
        _ => or_else(sysctls(&["-call-iptables", "-call-ip6tables"], None), rerouting),
    };
    // A route or an address goes with its link, whose change is then the one to undo.
    let links = those(deeds, |deed| {
        let took = |other: &&Deed| {
            other.cause.actor == deed.cause.actor
                && other.key != deed.key
                && is_removal(other)
                && deed.key.device().is_some_and(|link| other.key.devices().contains(link))
        };
        (matches!(&deed.key, Key::Link(_) if is_removal(deed))
            || deed.values.new == Some(Value::Up(false)))
            && found.iter().any(took)
    });
    [links, found].concat()
}

/// The deeds that can have changed the route to an address. `winner` is the route that it has now.
fn routing(deeds: &[Deed], to: IpAddr, winner: Option<Slot>) -> Vec<&Deed> {
    let took_over = those(deeds, |deed| match &deed.key {
        _ if is_removal(deed) => false,
        Key::Route(route) if winner.is_some() => Some(route.slot) == winner,
        Key::Route(route) => {
            route.hops.is_empty()
                && route.slot.table == MAIN_TABLE
                && route.slot.destination.contains(&to)
        }
        Key::Address(_, cidr, peer) => {
            winner.is_some_and(|slot| subnet_of(*cidr, *peer) == Some(slot.destination))
        }
        _ => false,
    });
    let others = |is_in_main: bool| {
        those(deeds, |deed| match &deed.key {
            Key::Route(route) => {
                route.slot.destination.contains(&to)
                    && (route.slot.table == MAIN_TABLE) == is_in_main
                    && (is_removal(deed) || deed.values.replaced.is_some() || route.hops.is_empty())
            }
            Key::SubnetRoute(_, subnet) => is_in_main && is_removal(deed) && subnet.contains(&to),
            Key::Address(_, cidr, _) => is_in_main && is_removal(deed) && cidr.contains(&to),
            Key::Rule(rule) => {
                !is_in_main
                    && rule.ipv6 == to.is_ipv6()
                    && (rule.inverted || rule.to.is_none_or(|net| net.contains(&to)))
            }
            _ => false,
        })
    };
    or_else(took_over, || or_else(others(true), || others(false)))
}

/// Who is to be named for these deeds. Each change of the firewall among them was tried and counts, so the
/// last completed it. Any other may be a bystander, so they have to have one actor.
pub fn cause_of(block: &Block, deeds: &[&Deed]) -> Option<Cause> {
    let last = &deeds.iter().max_by_key(|deed| deed.cause.time)?.cause;
    match !block.culprits.is_empty() || deeds.iter().all(|deed| deed.cause.actor == last.actor) {
        true => Some(
            deeds.iter().map(|deed| &deed.cause).find(|cause| cause.actor == last.actor)?.clone(),
        ),
        false => Some(Cause::unknown(last.time)),
    }
}

/// Who has moved the path to a blocked address. That is known even of a change that is no fact.
pub fn mover(block: &Block, deeds: &[Deed]) -> Option<Cause> {
    let path = Key::Path(PathKey::to(Destination::Address(block.remote)));
    let last = deeds.iter().rfind(|deed| deed.key == path && block.culprits.is_empty());
    last.map(|deed| deed.cause.clone())
}
