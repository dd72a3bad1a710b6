//! Checks where traffic leaves the node, and what each declared network and floating address
//! resolves to.

use std::net::IpAddr;

use super::diagnosis::{Diagnosis, Grade, NodeReading};
use crate::kernel::netlink::neighbour::NeighbourTable;
use crate::model::network::AddressScope;
use crate::model::network::Link;
use crate::model::network::link_kind::LinkKind;
use crate::model::paths::egress::Egress;
use crate::model::paths::path::{Path, PathKey, Purpose, describe_route};
use crate::model::requirements::resolved::{FloatingState, Holding, NetworkState};

pub fn egress(reading: &NodeReading) -> [Diagnosis; 2] {
    let egress = &reading.network.egress;
    let is_usable = |device: &str| {
        reading.network.link_named(device).is_none_or(|link| reading.coverage.is_usable(link))
    };
    egress.families().map(|(family, exit)| {
        let name = format!("egress {family}");
        let (not_as_source, add_route) = match family {
            "ipv4" => ("as a /32", "ip route add default via GATEWAY"),
            _ => (
                "with `preferred_lft 0`",
                "ip -6 route add default via GATEWAY dev LINK, or for a router's advertisements \
                 sysctl -w net.ipv6.conf.LINK.accept_ra=2",
            ),
        };
        match exit {
            Some(exit)
                if exit.source.is_some_and(|source| reading.scope.is_floating(source)) =>
            {
                Grade::Warn
                    .diagnosis(
                        name,
                        format!("{exit}, a floating address: connections break when it moves"),
                    )
                    .with_fix(format!(
                        "add the floating address {not_as_source}, or set `src` on the default route"
                    ))
            }
            Some(exit) if !is_usable(&exit.device) => Grade::Warn
                .diagnosis(name, format!("the default route leads {exit}, which has no carrier"))
                .with_fix(format!("check the cable and the switch port of {}", exit.device)),
            Some(exit) if let Some(gateway) = silent_gateway(reading, &exit.device, family) => Grade::Warn
                .diagnosis(name, format!("the default route leads {exit}, and its gateway {gateway} does not answer"))
                .with_fix(format!("look at {gateway}, and at the switch port and the VLAN of {}", exit.device)),
            Some(exit) => Grade::Ok.diagnosis(name, exit),
            None if *egress == Egress::default() || has_outside_address(reading, family) => {
                let detail = "no usable default route, so the Internet is unreachable";
                Grade::Warn.diagnosis(name, detail).with_fix(add_route)
            }
            None => Grade::Ok.diagnosis(name, "no default route; the other family has one"),
        }
    })
}

/// Finds a default gateway on this link that did not answer when the kernel last asked for it.
fn silent_gateway(reading: &NodeReading, device: &str, family: &str) -> Option<IpAddr> {
    let (link, mut table) = (reading.network.link_named(device)?.id, NeighbourTable::open().ok()?);
    let gateways = reading.network.default_hops_on(link).into_iter().filter_map(|hop| hop.gateway);
    gateways
        .filter(|gateway| gateway.is_ipv4() == (family == "ipv4"))
        .find(|gateway| matches!(table.answered_entry(link, *gateway), Ok(Some(entry)) if entry.is_silent()))
}

/// Whether an uplink has an address of this family that could reach the Internet. A node that has
/// none uses only the other family, and misses no route. An IPv6 address counts only if it is leased
/// or advertised, since a static one often serves just its own link.
fn has_outside_address(reading: &NodeReading, family: &str) -> bool {
    let links = reading.coverage.links(reading.network);
    links
        .filter(|link| link.kind != LinkKind::Loopback && reading.coverage.needs_carrier(link))
        .flat_map(|link| reading.network.addresses_on(link.id))
        .filter(|address| address.scope == AddressScope::Global)
        .any(|address| match address.ip() {
            IpAddr::V4(ip) => family == "ipv4" && !ip.is_link_local(),
            IpAddr::V6(ip) => {
                family == "ipv6" && !ip.is_unique_local() && address.valid_for.is_some()
            }
        })
}

/// Checks the paths to watched destinations and to name servers. `egress` checks the paths to the
/// Internet.
pub fn paths(reading: &NodeReading) -> Vec<Diagnosis> {
    let paths = &reading.network.paths;
    let diagnosis = |(key, path): (&PathKey, &Path)| {
        let (grade, what) = match path.purpose {
            Purpose::Watched => (Grade::Fail, "path"),
            Purpose::NameServer => (Grade::Warn, "name server"),
            _ => return None,
        };
        let (name, route) = (format!("{what} {key}"), describe_route(path.route.as_ref()));
        Some(match path.is_reachable() {
            true => Grade::Ok.diagnosis(name, route),
            false => grade.diagnosis(name, route).with_fix(format!("ip route get {}", path.probe)),
        })
    };
    let failure = paths.error.iter().map(|why| Grade::Fail.diagnosis("paths", why));
    failure.chain(paths.answers.iter().filter_map(diagnosis)).collect()
}

pub fn declared(reading: &NodeReading) -> Vec<Diagnosis> {
    let resolved = reading.scope.resolve(reading.network, reading.coverage);
    resolved
        .networks
        .iter()
        .map(|state| network(state, reading))
        .chain(resolved.all_floating().map(floating))
        .collect()
}

fn network(state: &NetworkState, reading: &NodeReading) -> Diagnosis {
    let name = format!("network {}", state.name);
    if let Some(problem) = &state.problem {
        let fix = format!(
            "start what provides it, and hold dependants back with `netdrift wait --network {}`",
            state.name
        );
        return Grade::Fail.diagnosis(name, format!("matches nothing: {problem}")).with_fix(fix);
    }
    let matches = state.matches.iter().map(Holding::to_string).collect::<Vec<_>>().join(", ");
    let exits: Vec<_> =
        reading.network.egress.families().into_iter().filter_map(|(_, exit)| exit).collect();
    let egress =
        exits.first().map_or("there is no egress".into(), |exit| format!("egress is {exit}"));
    let narrowing_fix = exits.first().map_or("correct its `interface` or `cidr`".into(), |exit| {
        format!("set interface = \"{}\" on this network", exit.device)
    });
    let links: Vec<&Link> = state
        .matches
        .iter()
        .filter_map(|holding| reading.network.link_named(&holding.device))
        .collect();
    // A bridge with no uplink port is reachable from this node alone.
    let container_bridge = links.iter().find(|link| {
        !reading.coverage.needs_carrier(link) && !exits.iter().any(|exit| exit.device == link.name)
    });
    if links.iter().all(|link| link.kind == LinkKind::Loopback) {
        Grade::Warn
            .diagnosis(name, format!("matches only loopback: {matches}; {egress}"))
            .with_fix(narrowing_fix)
    } else if let Some(bridge) = container_bridge.filter(|_| state.name == "default") {
        let detail = format!(
            "matches the container bridge {}, so ports may land on an unreachable address: \
             {matches}; {egress}",
            bridge.name
        );
        Grade::Warn
            .diagnosis(name, detail)
            .with_fix(format!("rename the network, or {narrowing_fix}"))
    } else {
        Grade::Ok.diagnosis(name, format!("{matches}; {egress}"))
    }
}

fn floating(state: &FloatingState) -> Diagnosis {
    let name = format!("floating {}", state.floating.name);
    match state.problem {
        Some(_) => Grade::Fail
            .diagnosis(name, state)
            .with_fix("mend the link, or move the address to another node"),
        None => Grade::Ok.diagnosis(name, state),
    }
}
