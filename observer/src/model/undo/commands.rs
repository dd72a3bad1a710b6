//! How links, addresses, routes and rules are written for `ip`.
//!
//! A command that adds an object gives all of its attributes. Where one is not known or has no
//! words, the result is the reason why the object has to be left.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::shell::word;
use crate::model::network::attributes::{
    AddressAttributes, Argument, Arguments, NexthopAttributes, RouteAttributes, RuleAttributes,
};
use crate::model::network::link::mac_text;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::protocols::{RTPROT_BOOT, RTPROT_DHCP, RTPROT_KERNEL, RTPROT_STATIC};
use crate::model::network::route::{
    Hop, LOCAL_TABLE, MAIN_TABLE, Nexthop, Route, RouteKind, table_name,
};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::setting::Setting;
use crate::model::network::{Address, AddressId, Link, Network};

/// Shell text, or the reason why there is none.
pub(super) type Written<T = String> = Result<T, String>;

const NOT_RECORDED: &str =
    "the baseline is from an older release, and does not hold all of its attributes";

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
/// `ip` locks `rto_min` whenever it sets it.
const RTO_MIN_LOCK: u32 = 1 << 13;

const SCOPE_GLOBAL: u8 = 0;
const SCOPE_LINK: u8 = 253;
const SCOPE_HOST: u8 = 254;

fn no_words_for(what: &str) -> String {
    format!("netdrift knows no command that brings back its {what}")
}

fn recorded<T>(attributes: Option<T>) -> Written<T> {
    attributes.ok_or_else(|| NOT_RECORDED.into())
}

fn none_unknown(number: Option<u16>) -> Written<()> {
    number.map_or(Ok(()), |number| Err(no_words_for(&format!("netlink attribute {number}"))))
}

/// Writes each argument with a space before it.
fn arguments(arguments: &Arguments) -> Written {
    let write = |argument: &Argument| match argument {
        Argument::Word(text) => Ok(format!(" {}", word(text))),
        Argument::Link(_) => Err(no_words_for("tie to another link")),
        Argument::Unwritable { unwritable } => Err(no_words_for(unwritable)),
    };
    arguments.0.iter().map(write).collect()
}

/// Names the protocols that every version of `ip` has a name for.
fn protocol_name(protocol: u8) -> String {
    match protocol {
        RTPROT_KERNEL => "kernel".into(),
        RTPROT_BOOT => "boot".into(),
        RTPROT_STATIC => "static".into(),
        RTPROT_DHCP => "dhcp".into(),
        number => number.to_string(),
    }
}

fn scope_words(scope: u8) -> String {
    match scope {
        SCOPE_GLOBAL => " scope global".into(),
        SCOPE_LINK => " scope link".into(),
        SCOPE_HOST => " scope host".into(),
        number => format!(" scope {number}"),
    }
}

pub(super) fn set_link(name: &Name, what: &str) -> String {
    format!("ip link set dev {} {what}", word(name))
}

/// Writes a command that waits up to ten seconds for a link to get carrier.
pub(super) fn wait_for_carrier(name: &Name) -> String {
    let test = format!("ip link show dev {} | grep -q LOWER_UP", word(name));
    format!("for _ in $(seq 100); do {test} && break; sleep 0.1; done")
}

/// Writes the commands that make one of `network`'s links, which is then down and has no master.
pub(super) fn add_link(link: &Link, network: &Network) -> Written<Vec<String>> {
    let (kind, name) = (&link.kind, word(&link.name));
    if *kind == LinkKind::Device {
        return Err("it is hardware; look at its driver and at `dmesg`".into());
    } else if !kind.can_be_made() {
        return Err(format!("the baseline does not hold all that a {kind} is made from"));
    }
    let has_settings =
        !link.settings.is_empty() || matches!(kind, LinkKind::Bridge | LinkKind::Dummy);
    let attributes = recorded(link.attributes.as_deref().filter(|_| has_settings))?;
    let (mut parent, mut settings) = (String::new(), String::new());
    for (setting, value) in network.settings_of(link).filter(|(_, value)| value.as_str() != "none")
    {
        match (setting, kind) {
            (Setting::Parent, LinkKind::Vxlan) => settings += &format!(" dev {}", word(&value)),
            (Setting::Parent, _) => parent = format!("link {} ", word(&value)),
            // An external tunnel takes its id from each packet's route, and `ip` refuses one here.
            (Setting::Id, _) if attributes.options.has("external") && value.as_str() == "0" => {}
            _ => settings += &format!(" {}", setting_words(setting, &value)),
        }
    }
    // A link that has its parent's MAC follows that one, unless it is given a MAC of its own.
    let parents_mac = || {
        let parent = network.link_named(&network.setting_of(link, Setting::Parent)?)?;
        parent.attributes.as_ref()?.mac
    };
    // A bridge without ports has carrier only while it keeps the random MAC that it was made with.
    let needs_random_mac = (link.is_bridge() && link.carrier)
        && network.links.values().all(|port| port.master != Some(link.id));
    let mac = attributes
        .mac
        .filter(|mac| *mac != [0; 6] && Some(*mac) != parents_mac() && !needs_random_mac);
    let mac = mac.map(|mac| format!(" address {}", mac_text(&mac)));
    let (general, options) = (arguments(&attributes.general)?, arguments(&attributes.options)?);
    let mac = mac.unwrap_or_default();
    let mut commands = vec![format!(
        "ip link add {parent}name {name}{mac}{general} type {kind}{settings}{options}"
    )];
    if !attributes.later.is_empty() {
        commands.push(format!("ip link set dev {name}{}", arguments(&attributes.later)?));
    }
    let altname = |other: &Name| format!("ip link property add dev {name} altname {}", word(other));
    commands.extend(link.altnames.iter().map(altname));
    Ok(commands)
}

/// Writes the commands that make a link a port of `master`, with the options that it had there.
pub(super) fn attach(
    port: &Name,
    master: &Link,
    options: Option<&Arguments>,
) -> Written<Vec<String>> {
    if master.attributes.as_ref().is_some_and(|known| known.filters_vlans) {
        return Err(no_words_for(&format!("VLANs on {}", master.name)));
    }
    let options = arguments(recorded(options)?)?;
    let mut commands = vec![set_link(port, &format!("master {}", word(&master.name)))];
    if !options.is_empty() {
        commands.push(set_link(port, &format!("type {}_slave{options}", master.kind)));
    }
    Ok(commands)
}

pub(super) fn is_group(value: &Name) -> bool {
    value.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_multicast())
}

pub(super) fn setting_words(setting: Setting, value: &Name) -> String {
    let keyword = match setting {
        Setting::Port => "dstport",
        Setting::Remote if is_group(value) => "group",
        other => other.as_str(),
    };
    format!("{keyword} {}", word(value))
}

fn address_words(id: AddressId, link: &Name) -> String {
    let address = match id.peer {
        Some(peer) => format!("{} peer {peer}/{}", id.cidr.addr(), id.cidr.prefix_len()),
        None => id.cidr.to_string(),
    };
    format!("{address} dev {}", word(link))
}

pub(super) fn delete_address(id: AddressId, link: &Name) -> String {
    format!("ip address del {}", address_words(id, link))
}

pub(super) fn add_address(verb: &str, address: &Address, link: &Name) -> Written {
    let attributes = recorded(address.attributes)?;
    none_unknown(attributes.unknown)?;
    let AddressAttributes { label, broadcast, metric, scope, protocol, .. } = attributes;
    let ip = address.ip();
    // The scope of an IPv6 address follows from its prefix.
    let usual_scope = if ip.is_loopback() { SCOPE_HOST } else { SCOPE_GLOBAL };
    let label = label.map(Name::from).filter(|label| label != link);
    let details = [
        broadcast.map(|broadcast| format!(" broadcast {broadcast}")),
        label.map(|label| format!(" label {}", word(&label))),
        (ip.is_ipv4() && scope != usual_scope).then(|| scope_words(scope)),
        (metric != 0).then(|| format!(" metric {metric}")),
        (protocol != 0).then(|| format!(" proto {protocol}")),
        attributes.preferred_for.map(|seconds| format!(" preferred_lft {seconds}")),
    ];
    let mut text = format!("ip address {verb} {}", address_words(address.id, link));
    text.extend(details.into_iter().flatten());
    let flags = AddressAttributes::FLAGS.iter().filter(|(flag, _)| attributes.has(*flag));
    text.extend(flags.map(|(_, name)| format!(" {name}")));
    Ok(text)
}

/// Writes the command that deletes a route, with the link names of `network`.
pub(super) fn delete_route(route: &Route, network: &Network) -> String {
    // For a `local` route `ip` asks for the scope `host`, and for any other it takes any scope.
    let scope = route.attributes.as_ref().filter(|_| route.kind == RouteKind::Local);
    let scope = scope.and_then(|attributes| unusual_scope(route, attributes));
    route_command("del", route, network, &scope.unwrap_or_default(), &[])
}

/// Writes the command that adds a route of the baseline, with the link names of `network`.
pub(super) fn add_route(verb: &str, route: &Route, network: &Network) -> Written {
    let attributes = recorded(route.attributes.as_ref())?;
    let rare = attributes.rare.as_deref().cloned().unwrap_or_default();
    if rare.expires {
        return Err("it had a lifetime, so whatever added it has to renew it".into());
    }
    let route = &Route { nexthop: rare.nexthop.map(|object| object.id), ..route.clone() };
    let details = [
        (attributes.protocol != RTPROT_BOOT)
            .then(|| format!(" proto {}", protocol_name(attributes.protocol))),
        unusual_scope(route, attributes),
        attributes.onlink.then(|| " onlink".into()),
        Some(route_options(&route.options)?),
        // An encapsulation goes last, since it would take words such as `src` for its own.
        Some(arguments(&rare.arguments)?),
    ];
    let details: String = details.into_iter().flatten().collect();
    let of_hops: Vec<String> = rare.hops.iter().map(arguments).collect::<Written<_>>()?;
    Ok(route_command(verb, route, network, &details, &of_hops))
}

/// Writes an IPv4 route's scope, unless it is the one that `ip` would choose.
fn unusual_scope(route: &Route, attributes: &RouteAttributes) -> Option<String> {
    let usual = match (route.kind, &route.hops[..]) {
        (RouteKind::Local, _) => SCOPE_HOST,
        (RouteKind::Unicast, [Hop { gateway: None, .. }]) if route.nexthop.is_none() => SCOPE_LINK,
        _ => SCOPE_GLOBAL,
    };
    (!route.slot.is_ipv6() && attributes.scope != usual).then(|| scope_words(attributes.scope))
}

fn hop_words(hop: &Hop, ipv6: bool, network: &Network) -> String {
    let via = hop.gateway.map(|gateway| match gateway.is_ipv6() && !ipv6 {
        true => format!(" via inet6 {gateway}"),
        false => format!(" via {gateway}"),
    });
    let device = network.name_of(hop.link).map(|name| word(name)).unwrap_or_default();
    format!("{} dev {device}", via.unwrap_or_default())
}

/// `details` follows the words that identify the route, and `of_hops` has further words for each
/// hop of a multipath route.
fn route_command(
    verb: &str,
    route: &Route,
    network: &Network,
    details: &str,
    of_hops: &[String],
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
    let hop_words = |hop: &Hop| hop_words(hop, slot.is_ipv6(), network);
    let mut several = String::new();
    match (route.nexthop, &route.hops[..]) {
        (Some(id), _) => text += &format!(" nhid {id}"),
        // Without a device, the deletion would take any route of the slot.
        (None, []) if slot.is_ipv6() => text += " dev lo",
        (None, [only]) => text += &(hop_words(only) + &of_hops.concat()),
        (None, hops) => several.extend(hops.iter().enumerate().map(|(at, hop)| {
            let more = of_hops.get(at).map_or("", String::as_str);
            format!(" nexthop{} weight {}{more}", hop_words(hop), hop.weight)
        })),
    }
    let usual_table = if route.kind == RouteKind::Local { LOCAL_TABLE } else { MAIN_TABLE };
    let identity = [
        slot.from.map(|from| format!(" from {from}")),
        (slot.tos != 0).then(|| format!(" tos {:#04x}", slot.tos)),
        (slot.table != usual_table).then(|| format!(" table {}", table_name(slot.table))),
        route.source.map(|source| format!(" src {source}")),
        (slot.metric != 0).then(|| format!(" metric {}", slot.metric)),
    ];
    text.extend(identity.into_iter().flatten());
    text + details + &several
}

fn route_options(options: &BTreeMap<String, String>) -> Written {
    let mut locks: u32 = options.get("lock").and_then(|bits| bits.parse().ok()).unwrap_or(0);
    let mut values: BTreeMap<&str, String> =
        options.iter().map(|(name, value)| (name.as_str(), word(value))).collect();
    values.remove("lock");
    for (name, bit) in LOCKABLE {
        if locks >> bit & 1 != 0 {
            // The kernel reports no value of 0, even if it is locked.
            values.entry(name).or_insert_with(|| "0".into()).insert_str(0, "lock ");
            locks ^= 1 << bit;
        }
    }
    if locks != if values.contains_key("rto_min") { RTO_MIN_LOCK } else { 0 } {
        return Err(no_words_for("locks"));
    }
    match values.get_mut("features") {
        Some(bits) if bits == "1" => *bits = "ecn".into(),
        Some(_) => return Err(no_words_for("features")),
        None => {}
    }
    Ok(values.iter().map(|(name, value)| format!(" {} {value}", word(name))).collect())
}

/// Writes the command that makes a nexthop object, or changes the one that has its id.
pub(super) fn put_nexthop(
    id: u32,
    nexthop: &Nexthop,
    attributes: &NexthopAttributes,
    network: &Network,
) -> Written {
    let target = match nexthop {
        Nexthop::Single(hop) => hop_words(hop, attributes.ipv6, network),
        Nexthop::Blackhole => " blackhole".into(),
        Nexthop::Group(members) => {
            let members = members.iter().map(|(id, weight)| format!("{id},{weight}"));
            format!(" group {}", members.collect::<Vec<String>>().join("/"))
        }
    };
    let family = if attributes.ipv6 { "-6 " } else { "" };
    let mut text = format!("ip {family}nexthop replace id {id}{target}");
    if attributes.protocol != 0 {
        text += &format!(" proto {}", protocol_name(attributes.protocol));
    }
    Ok(text + &arguments(&attributes.arguments)?)
}

/// Writes the command that adds or deletes one of the kernel's rules.
pub(super) fn rule(verb: &str, rule: &Rule) -> Written {
    let RuleAttributes { protocol, table, l3mdev, masks, unknown, .. } =
        recorded(rule.attributes.0.first())?;
    // A deletion fits a rule whatever further attributes that has.
    none_unknown(unknown.filter(|_| verb != "del"))?;
    let action = match rule.action {
        RuleAction::Lookup(table) => format!(" lookup {}", table_name(table)),
        RuleAction::LookupVrf => " l3mdev".into(),
        RuleAction::Goto(priority) => format!(" goto {priority}"),
        RuleAction::Nop => " nop".into(),
        RuleAction::Blackhole => " blackhole".into(),
        RuleAction::Unreachable => " unreachable".into(),
        RuleAction::Prohibit => " prohibit".into(),
        RuleAction::Other(_) => return Err("`ip` has no word for its action".into()),
    };
    let option = |(name, value): (&String, &String)| {
        let mask = masks.iter().find(|(masked, _)| masked.as_str() == name);
        let value = match (name.as_str(), value.parse::<u32>(), mask) {
            ("realms", Ok(both), _) => format!("{}/{}", both >> 16, both & 0xffff),
            // A port that has a mask is stored as a range of one.
            (.., Some((_, mask))) => {
                format!("{}/{mask:#x}", value.split('-').next().unwrap_or_default())
            }
            _ => value.clone(),
        };
        format!(" {} {}", word(name), word(&value))
    };
    let words = [
        rule.inverted.then(|| " not".into()),
        rule.from.map(|from| format!(" from {from}")),
        rule.to.map(|to| format!(" to {to}")),
        rule.input.as_ref().map(|device| format!(" iif {}", word(device))),
        rule.output.as_ref().map(|device| format!(" oif {}", word(device))),
        Some(rule.options.iter().map(option).collect()),
        l3mdev.then(|| " l3mdev".into()),
        (*table != 0).then(|| format!(" table {}", table_name(*table))),
        Some(action),
        (*protocol != 0).then(|| format!(" protocol {}", protocol_name(*protocol))),
    ];
    let words: String = words.into_iter().flatten().collect();
    let family = if rule.ipv6 { "-6 " } else { "" };
    Ok(format!("ip {family}rule {verb} pref {}{words}", rule.priority))
}
