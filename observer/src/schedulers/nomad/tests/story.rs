//! A node with an agent, for the tests of the comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::config::NomadConfig;
use crate::model::attribution::actor::Cause;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::fixture::{address, at, link, node};
use crate::model::network::route::Route;
use crate::model::network::{LinkId, Network};
use crate::model::paths::egress::Exit;
use crate::model::requirements::declarations::{Floating, FloatingMode};
use crate::schedulers::nomad::advice;
use crate::schedulers::nomad::compare::comparison::Comparison;
use crate::schedulers::nomad::compare::offers;
use crate::schedulers::nomad::repair::hazard::hazard;
use crate::schedulers::nomad::repair::remedy::Remedy;
use crate::schedulers::nomad::state::{
    Allocation, HostNetwork, Interface, JobType, NomadState, Port,
};

pub const NONE: [&str; 0] = [];
pub const VIP: &str = "203.0.113.80";

pub struct Story {
    pub network: Network,
    pub scope: Scope,
    pub nomad: NomadState,
    pub bridge_module_shows: bool,
    pub config: NomadConfig,
}

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

impl Story {
    /// An agent that has started on `wan0`, with host networks given as name, interface and CIDR.
    pub fn new(host_networks: &[(&str, &str, &str)]) -> Self {
        let mut story = Self {
            network: node(&[], &[]),
            scope: Scope::default(),
            nomad: NomadState::default(),
            bridge_module_shows: false,
            config: NomadConfig::default(),
        };
        story.nomad.agent.version = "1.11.3".into();
        for (name, interface, cidr) in host_networks {
            story.nomad.agent.host_networks.push(HostNetwork {
                name: (*name).into(),
                cidrs: cidr.parse().ok().map(|cidr| vec![cidr]),
                interface: if interface.is_empty() {
                    Interface::Any
                } else {
                    Interface::Named((*interface).into())
                },
            });
        }
        story.leave_by("wan0", "192.0.2.10");
        story.restart();
        story
    }

    pub fn restart(&mut self) {
        let NomadState { agent, record, .. } = &mut self.nomad;
        record.offers.addresses = offers::at_start(&self.network, agent, &record.offers);
    }

    pub fn add_link(&mut self, id: LinkId, name: &str, kind: &str, cidr: &str) {
        self.network.links.insert(id, link(id, name, kind));
        self.add(id, cidr);
    }

    pub fn add(&mut self, link: LinkId, cidr: &str) {
        let mut address = address(link, cidr);
        address.position =
            self.network.addresses.values().map(|known| known.position + 1).max().unwrap_or(0);
        self.network.addresses.insert(address.id, address);
    }

    pub fn delete(&mut self, text: &str) {
        self.network.addresses.retain(|id, _| id.cidr.addr() != ip(text));
    }

    pub fn leave_by(&mut self, device: &str, source: &str) {
        self.network.egress.ipv4 = Some(Exit { device: device.into(), source: Some(ip(source)) });
    }

    pub fn only_route(&mut self, route: Route) {
        self.network.routes = Default::default();
        self.network.add_route(route);
    }

    pub fn declare(&mut self, address: &str, mode: FloatingMode) {
        let floating = Floating { name: "vip".into(), address: ip(address), mode };
        self.scope.declared.floating.push(floating);
    }

    pub fn compare<T>(&self, read: impl FnOnce(&Comparison) -> T) -> T {
        let coverage = Coverage::new(&self.network, &self.scope);
        read(&Comparison {
            network: &self.network,
            coverage: &coverage,
            declared: &self.scope.declared,
            nomad: &self.nomad,
            unread: &BTreeSet::new(),
            bridge_module_shows: self.bridge_module_shows,
            config: &self.config,
            advertised_on: &BTreeMap::new(),
            resolved: &self.scope.declared.resolve(&self.network, &coverage),
        })
    }

    pub fn hazard(&self, remedy: Remedy) -> Option<String> {
        self.compare(|comparison| hazard(remedy, comparison))
    }

    /// Runs one allocation of a service job, with ports given as host network and address.
    pub fn run(&mut self, ports: &[(&str, &str)]) -> &mut Allocation {
        let port = |(network, at): &(&str, &str)| Port { ip: ip(at), network: (*network).into() };
        self.nomad.allocations.live = vec![Allocation {
            id: "0123456789".into(),
            name: "web.web[0]".into(),
            job_type: JobType::Service,
            ports: ports.iter().map(port).collect(),
            ..Allocation::default()
        }];
        &mut self.nomad.allocations.live[0]
    }

    /// The findings, each written as `kind subject: remedy`.
    pub fn findings(&self) -> Vec<String> {
        self.compare(|comparison| {
            let mismatches = comparison.mismatches().into_iter();
            let lines = mismatches.map(|mismatch| {
                let finding = advice::finding(&mismatch, comparison, Cause::unknown(at(0)));
                let remedy = mismatch.remedy.map_or("by hand", Remedy::as_str);
                format!(
                    "{} {}: {remedy}",
                    &finding.kind.to_string()["nomad_".len()..],
                    finding.subject
                )
            });
            lines.collect()
        })
    }
}
