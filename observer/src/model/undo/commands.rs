//! How links, addresses, routes and rules are written for `ip`.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::shell::word;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, LOCAL_TABLE, MAIN_TABLE, Route, RouteKind, table_name};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::setting::Setting;
use crate::model::network::{AddressId, Link, Network};

/// The options of a route that can be locked, each with its bit in the option `lock`.
const LOCKABLE: [(&str, u32); 12] = [
    ("mtu", 2),
    ("window", 3),
    ("rtt", 4),
    ("rttvar", 5),
    ("ssthresh", 6),
    ("cwnd", 7),
    ("advmss", 8),
    ("reordering", 9),
    ("hoplimit", 10),
    ("initcwnd", 11),
    ("initrwnd", 14),
    ("congctl", 16),
];

pub(super) fn set_link(name: &Name, what: &str) -> String {
    format!("ip link set dev {} {what}", word(name))
}

/// Writes the command that creates a link, if the baseline holds enough to create its kind.
pub(super) fn add_link(link: &Link, network: &Network) -> Option<String> {
    let kind = &link.kind;
    if !matches!(
        kind,
        LinkKind::Bridge
            | LinkKind::Dummy
            | LinkKind::Vlan
            | LinkKind::Macvlan
            | LinkKind::Ipvlan
            | LinkKind::Vrf
            | LinkKind::Vxlan
    ) || (link.settings.is_empty() && !matches!(kind, LinkKind::Bridge | LinkKind::Dummy))
    {
        return None;
    }
    let (mut parent, mut settings) = (String::new(), String::new());
    for (setting, value) in network.settings_of(link).filter(|(_, value)| value.as_str() != "none")
    {
        match (setting, kind) {
            (Setting::Parent, LinkKind::Vxlan) => settings += &format!(" dev {}", word(&value)),
            (Setting::Parent, _) => parent = format!("link {} ", word(&value)),
            _ => settings += &format!(" {}", setting_words(setting, &value)),
        }
    }
    Some(format!("ip link add {parent}name {} type {kind}{settings}", word(&link.name)))
}

pub(super) fn setting_words(setting: Setting, value: &Name) -> String {
    let is_group = value.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_multicast());
    let keyword = match setting {
        Setting::Port => "dstport",
        Setting::Remote if is_group => "group",
        other => other.as_str(),
    };
    format!("{keyword} {}", word(value))
}

pub(super) fn address(verb: &str, id: AddressId, link: &Name) -> String {
    let address = match id.peer {
        Some(peer) => format!("{} peer {peer}/{}", id.cidr.addr(), id.cidr.prefix_len()),
        None => id.cidr.to_string(),
    };
    // A route cannot name an address that is still being probed.
    let flag = if id.cidr.addr().is_ipv6() && verb != "del" { " nodad" } else { "" };
    format!("ip address {verb} {address} dev {}{flag}", word(link))
}

/// Writes a route's command, with the link names of `network`. `needs_onlink` says whether the
/// kernel may find no route to a hop's gateway.
pub(super) fn route(
    verb: &str,
    route: &Route,
    network: &Network,
    needs_onlink: impl Fn(&Hop) -> bool,
) -> String {
    let slot = route.slot;
    // `ip` takes the family from the first address that it reads.
    let family = match route.hops.iter().any(|hop| hop.gateway.is_some_and(|ip| ip.is_ipv6())) {
        _ if slot.is_ipv6() => "-6 ",
        true => "-4 ",
        false => "",
    };
    let mut text = format!("ip {family}route {verb} ");
    if route.kind != RouteKind::Unicast {
        let _ = write!(text, "{} ", route.kind);
    }
    let _ = match slot.destination.prefix_len() {
        0 => write!(text, "default"),
        _ => write!(text, "{}", slot.destination),
    };
    let hop = |hop: &Hop| {
        let via = hop.gateway.map(|gateway| match gateway.is_ipv6() && !slot.is_ipv6() {
            true => format!(" via inet6 {gateway}"),
            false => format!(" via {gateway}"),
        });
        let device = network.name_of(hop.link).map(|name| word(name)).unwrap_or_default();
        let onlink = if needs_onlink(hop) { " onlink" } else { "" };
        format!("{} dev {device}{onlink}", via.unwrap_or_default())
    };
    let mut several = String::new();
    match (route.nexthop, &route.hops[..]) {
        (Some(id), _) => text += &format!(" nhid {id}"),
        // Without a device, the deletion would take any route of the slot.
        (None, []) if slot.is_ipv6() => text += " dev lo",
        (None, [only]) => text += &hop(only),
        (None, hops) => several.extend(
            hops.iter().map(|next| format!(" nexthop{} weight {}", hop(next), next.weight)),
        ),
    }
    let usual_table = if route.kind == RouteKind::Local { LOCAL_TABLE } else { MAIN_TABLE };
    let is_added_by_kernel = verb != "del" && route.protocol.is_kernel();
    let details = [
        slot.from.map(|from| format!(" from {from}")),
        (slot.tos != 0).then(|| format!(" tos {:#04x}", slot.tos)),
        (slot.table != usual_table).then(|| format!(" table {}", table_name(slot.table))),
        is_added_by_kernel.then(|| " proto kernel".into()),
        route.source.map(|source| format!(" src {source}")),
        (slot.metric != 0).then(|| format!(" metric {}", slot.metric)),
        (verb != "del").then(|| route_options(&route.options)),
    ];
    text.extend(details.into_iter().flatten());
    text + &several
}

fn route_options(options: &BTreeMap<String, String>) -> String {
    let locks: u32 = options.get("lock").and_then(|bits| bits.parse().ok()).unwrap_or(0);
    let option = |(name, value): (&String, &String)| match name.as_str() {
        "lock" => String::new(),
        "features" => " features ecn".into(),
        _ => {
            let is_locked =
                LOCKABLE.iter().any(|(option, bit)| option == name && locks >> bit & 1 != 0);
            format!(" {} {}{}", word(name), if is_locked { "lock " } else { "" }, word(value))
        }
    };
    options.iter().map(option).collect()
}

/// Writes a rule's command, unless `ip` has no word for its action.
pub(super) fn rule(verb: &str, rule: &Rule) -> Option<String> {
    let action = match rule.action {
        RuleAction::Lookup(table) => format!("lookup {}", table_name(table)),
        RuleAction::LookupVrf => "l3mdev".into(),
        RuleAction::Goto(priority) => format!("goto {priority}"),
        RuleAction::Nop => "nop".into(),
        RuleAction::Blackhole => "blackhole".into(),
        RuleAction::Unreachable => "unreachable".into(),
        RuleAction::Prohibit => "prohibit".into(),
        RuleAction::Other(_) => return None,
    };
    let option = |(name, value): (&String, &String)| match (name.as_str(), value.parse::<u32>()) {
        ("realms", Ok(both)) => format!(" realms {}/{}", both >> 16, both & 0xffff),
        _ => format!(" {} {}", word(name), word(value)),
    };
    let selectors = [
        rule.inverted.then(|| " not".into()),
        rule.from.map(|from| format!(" from {from}")),
        rule.to.map(|to| format!(" to {to}")),
        rule.input.as_ref().map(|device| format!(" iif {}", word(device))),
        rule.output.as_ref().map(|device| format!(" oif {}", word(device))),
    ];
    let selectors: String =
        selectors.into_iter().flatten().chain(rule.options.iter().map(option)).collect();
    let family = if rule.ipv6 { "-6 " } else { "" };
    Some(format!("ip {family}rule {verb} pref {}{selectors} {action}", rule.priority))
}
