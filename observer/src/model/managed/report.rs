//! Lists the programs that are recognised on the node, and what is left out for each.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::links::{self, Role};
use super::renumbering::{Pool, pool_of};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::firewall::ownership::claim;
use crate::model::firewall::subject::Subject;
use crate::model::network::Network;
use crate::model::network::route::Protocol;
use crate::model::owners::learnt::SysctlUse;
use crate::model::owners::table::{ChainRole, LinkRole, OWNERS};
use crate::model::owners::{RANGE_BITS, SOME_CNI, node_subnets, program_of_link};
use crate::model::paths::findings::list;

/// For each program, each kind of thing that is left out, and the things of that kind.
#[derive(Default)]
struct Report(BTreeMap<String, BTreeMap<&'static str, BTreeSet<String>>>);

impl Report {
    fn add(&mut self, program: &str, kind: &'static str, thing: impl ToString) {
        let kinds = self.0.entry(program.into()).or_default();
        kinds.entry(kind).or_default().insert(thing.to_string());
    }
}

/// Returns each program with one phrase for each kind of thing. Where only a thing's purpose is
/// known, the program is described instead of named.
pub fn recognised(
    network: &Network,
    coverage: &Coverage,
    scope: &Scope,
) -> Vec<(String, Vec<String>)> {
    let mut report = Report::default();
    add_links(&mut report, network, coverage, scope);
    add_addresses(&mut report, network, coverage, scope);
    add_routes(&mut report, network, scope);
    for (name, _) in scope.learnt.sysctls.iter().filter(|(name, known)| {
        **known != SysctlUse::Standing
            && !scope.watched_sysctls.iter().any(|watched| watched.matches(name))
    }) {
        report.add("a container runtime", "being off after a reboot, for", name);
    }
    for subject in network.firewall.layout.order.iter().filter_map(|name| Subject::parse(name)) {
        let changing = claim(&subject)
            .filter(|claim| matches!(claim.role, ChainRole::Frame | ChainRole::Churn));
        if let Some(claim) = changing {
            report.add(claim.owner.program, "the firewall rules in", subject.short_name());
        }
    }
    let phrase = |(kind, things): (&str, BTreeSet<String>)| {
        format!("{kind} {}", list(&things.into_iter().collect::<Vec<String>>()))
    };
    let programs = report.0.into_iter();
    programs.map(|(program, kinds)| (program, kinds.into_iter().map(phrase).collect())).collect()
}

fn add_links(report: &mut Report, network: &Network, coverage: &Coverage, scope: &Scope) {
    for managed in links::recognise(network, coverage, scope) {
        let program = match managed.role {
            Role::OnDemand(program) => program,
            Role::TenantNetwork => "a hypervisor",
            Role::SecondaryInterface(_) => "a cloud's CNI",
            Role::VirtualFunction => "a cloud's host",
            Role::Client => "a VPN server",
        };
        managed.names().for_each(|name| report.add(program, "the coming and going of", name));
    }
    for link in network.links.values().filter(|link| !scope.ignores_link(link)) {
        let is_left_out = !coverage.has_device(&link.name);
        for (role, kind, applies) in [
            (LinkRole::WorkloadBridge, "the link", is_left_out),
            (LinkRole::ServiceAddresses, "the link", is_left_out),
            (LinkRole::RoutesToPeers, "the routes to peers through", true),
            (LinkRole::Mesh, "the routes to peers through", true),
        ] {
            if let Some(program) = program_of_link(&link.name, role).filter(|_| applies) {
                report.add(program, kind, &link.name);
            }
        }
        if link.virtual_router && !scope.names_link(link) {
            report.add("keepalived", "the coming and going of", &link.name);
        }
    }
}

fn add_addresses(report: &mut Report, network: &Network, coverage: &Coverage, scope: &Scope) {
    for known in scope.learnt_floating() {
        report.add(&known.program, "the moves of", known.address);
    }
    for address in coverage.addresses(network, scope) {
        let Some(link) = network.name_of(address.id.link) else {
            continue;
        };
        let program = match pool_of(address, network, scope) {
            Some(Pool::Advertised { .. }) => Some("an IPv6 router"),
            Some(Pool::Vpn(_)) => Some("a VPN client"),
            Some(Pool::Any { .. }) => program_of_link(link, LinkRole::Renumbered),
            None => None,
        };
        program.into_iter().for_each(|program| report.add(program, "a replaced address on", link));
    }
}

fn add_routes(report: &mut Report, network: &Network, scope: &Scope) {
    let is_watched = |table: &u32| scope.watched_tables.contains(table);
    for route in network.default_routes().filter(|route| !is_watched(&route.slot.table)) {
        let program = match route.protocol {
            Protocol::Daemon => "a routing daemon",
            Protocol::Advertised => "an IPv6 router",
            _ => continue,
        };
        report.add(program, "the choice of route to", route.slot.destination);
    }
    for owner in OWNERS {
        let is_used =
            |table: &u32| !is_watched(table) && network.routes_in_table(*table).next().is_some();
        if let Some(table) = owner.clients_table.filter(is_used) {
            report.add(owner.program, "the host routes in table", table);
        }
        for table in owner.tables.iter().copied().filter(is_used) {
            report.add(owner.program, "the routing table", table);
        }
    }
    let learnt =
        scope.learnt.node_subnets.iter().map(|(subnet, program)| (*subnet, program.as_str()));
    for (subnet, program) in
        learnt.chain(node_subnets(network).into_iter().map(|own| (own, SOME_CNI)))
    {
        let range =
            IpNet::new_assert(subnet.addr(), subnet.prefix_len().saturating_sub(RANGE_BITS));
        report.add(program, "the routes to other nodes in", range.trunc());
    }
}
