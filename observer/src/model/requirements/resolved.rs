//! Looks for the declared networks and floating addresses in a read of the network.

use std::fmt;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::declarations::{Declared, DeclaredNetwork, Floating, FloatingMode};
use super::obstacle::Obstacle;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::rule::is_single;
use crate::model::network::section::CNI;
use crate::model::network::{Address, AddressState, BridgeSupport, Link, Network};
use crate::model::owners::learnt::LearntFloating;

/// A usable address, or the `local` route that stands in for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub device: Name,
    pub address: IpNet,
    pub local_route: bool,
}

/// Whether a declared network is ready, and which addresses make it so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkState {
    pub name: String,
    pub ready: bool,
    pub matches: Vec<Holding>,
    /// Why the network is not ready, as text.
    pub problem: Option<String>,
    /// The typed form of `problem`.
    #[serde(skip)]
    pub obstacle: Option<Obstacle>,
}

/// Whether this node holds a floating address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FloatingState {
    #[serde(flatten)]
    pub floating: Floating,
    /// Whether the address is usable here. It is `None` for an external address.
    pub held: Option<bool>,
    /// The program that moves the address, if it is learnt and not declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_by: Option<Name>,
    pub holding: Option<Holding>,
    /// Why the address cannot be used, if it is configured here but unusable.
    pub problem: Option<String>,
    /// The typed form of `problem`.
    #[serde(skip)]
    pub obstacle: Option<Obstacle>,
}

/// The state of every declared network and floating address in one read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    pub networks: Vec<NetworkState>,
    pub floating: Vec<FloatingState>,
    /// These are kept apart, since only a declaration lets a scheduler act on an address.
    pub learnt_floating: Vec<FloatingState>,
}

impl Resolved {
    pub fn all_floating(&self) -> impl Iterator<Item = &FloatingState> + Clone {
        self.floating.iter().chain(&self.learnt_floating)
    }
}

impl Scope {
    /// Finds what is declared, and the learnt floating addresses. Each of those is named by itself.
    pub fn resolve(&self, network: &Network, coverage: &Coverage) -> Resolved {
        let state = |known: &LearntFloating| {
            let wanted = DeclaredNetwork::only(known.address);
            // A server behind a load balancer can have the same address on another link for good.
            let holding = (self.declared.holdings(&wanted, network, coverage))
                .find(|holding| holding.device == known.link);
            FloatingState {
                floating: known.as_declared(),
                held: Some(holding.is_some()),
                moved_by: Some(known.program.clone()),
                holding,
                problem: None,
                obstacle: None,
            }
        };
        let learnt_floating = self.learnt_floating().map(state).collect();
        Resolved { learnt_floating, ..self.declared.resolve(network, coverage) }
    }
}

/// The largest number of matches kept for a network. A pod range can match thousands of addresses,
/// and a few are enough to show where the network is.
const MAX_MATCHES: usize = 32;

impl Declared {
    pub fn bridge_is_missing(&self, network: &Network) -> bool {
        self.bridge && network.bridge_support() != BridgeSupport::Available
    }

    pub fn missing_plugins<'a>(&'a self, network: &'a Network) -> impl Iterator<Item = &'a String> {
        self.cni_plugins
            .iter()
            .filter(|plugin| network.section_value(CNI, &plugin.as_str().into()).is_none())
    }

    pub fn resolve(&self, network: &Network, coverage: &Coverage) -> Resolved {
        let floating = |floating: &Floating| {
            if floating.mode == FloatingMode::External {
                return FloatingState {
                    floating: floating.clone(),
                    held: None,
                    moved_by: None,
                    holding: None,
                    problem: None,
                    obstacle: None,
                };
            }
            let wanted = DeclaredNetwork::only(floating.address);
            let holding = self.holdings(&wanted, network, coverage).next();
            // A tentative address is no problem: duplicate address detection takes a second at
            // every failover.
            let mut unusable = self.candidates(&wanted, network).filter(|(link, address)| {
                holding.is_none()
                    && (address.state == AddressState::Duplicate || !coverage.is_usable(link))
            });
            let obstacle = unusable
                .next()
                .map(|(link, address)| Obstacle::find(link, Some(address), coverage));
            FloatingState {
                floating: floating.clone(),
                held: Some(holding.is_some()),
                moved_by: None,
                holding,
                problem: obstacle.as_ref().map(Obstacle::to_string),
                obstacle,
            }
        };
        Resolved {
            networks: self
                .networks
                .iter()
                .map(|wanted| self.resolve_network(wanted, network, coverage))
                .collect(),
            floating: self.floating.iter().map(floating).collect(),
            learnt_floating: Vec::new(),
        }
    }

    pub fn resolve_network(
        &self,
        wanted: &DeclaredNetwork,
        network: &Network,
        coverage: &Coverage,
    ) -> NetworkState {
        let matches: Vec<Holding> =
            self.holdings(wanted, network, coverage).take(MAX_MATCHES).collect();
        let obstacle = matches.is_empty().then(|| self.find_obstacle(wanted, network, coverage));
        let problem = obstacle.as_ref().map(Obstacle::to_string);
        NetworkState {
            name: wanted.name.clone(),
            ready: obstacle.is_none(),
            matches,
            problem,
            obstacle,
        }
    }

    /// The addresses that match `wanted`, whether or not they are usable.
    fn candidates<'a>(
        &'a self,
        wanted: &'a DeclaredNetwork,
        network: &'a Network,
    ) -> impl Iterator<Item = (&'a Link, &'a Address)> {
        let fits = move |address: &Address| match wanted.cidr {
            Some(cidr) if is_single(&cidr) => cidr.addr() == address.ip(),
            // A floating address may leave at any time, so it counts only where it is named
            // exactly.
            _ if self.is_floating(address.ip()) => false,
            Some(cidr) => cidr.contains(&address.ip()),
            // Every link has a link-local address long before DHCP answers.
            None => !address.is_link_local(),
        };
        let addresses = network.addresses.values().filter(move |address| fits(address));
        addresses
            .filter_map(|address| Some((network.links.get(&address.id.link)?, address)))
            .filter(|(link, _)| wanted.accepts(link))
    }

    /// The usable addresses that match `wanted`. For a single address, `local` routes count too.
    fn holdings<'a>(
        &'a self,
        wanted: &'a DeclaredNetwork,
        network: &'a Network,
        coverage: &'a Coverage,
    ) -> impl Iterator<Item = Holding> {
        let usable = self.candidates(wanted, network).filter(|(link, address)| {
            address.state == AddressState::Ready && coverage.is_usable(link)
        });
        let on_links = usable.map(|(link, address)| Holding {
            device: link.name.clone(),
            address: address.id.cidr,
            local_route: false,
        });
        let in_routes = wanted.cidr.filter(is_single).into_iter().flat_map(move |single| {
            let routes = network.all_routes().filter(move |route| {
                route.makes_addresses_local() && route.slot.destination.contains(&single)
            });
            routes.filter_map(|route| {
                let link = network.links.get(&network.hops_of(route).first()?.link)?;
                let holding = Holding {
                    device: link.name.clone(),
                    address: route.slot.destination,
                    local_route: true,
                };
                (wanted.accepts(link) && coverage.is_usable(link)).then_some(holding)
            })
        });
        on_links.chain(in_routes)
    }

    fn find_obstacle(
        &self,
        wanted: &DeclaredNetwork,
        network: &Network,
        coverage: &Coverage,
    ) -> Obstacle {
        if let Some((link, address)) = self.candidates(wanted, network).next() {
            return Obstacle::find(link, Some(address), coverage);
        }
        let Some(pattern) = &wanted.interface else {
            return Obstacle::NoAddress { device: None, cidr: wanted.cidr };
        };
        match network.links.values().find(|link| pattern.matches_link(link)) {
            None => Obstacle::NoInterface { pattern: pattern.as_str().to_owned() },
            Some(link) if !coverage.is_usable(link) => Obstacle::find(link, None, coverage),
            Some(link) => {
                Obstacle::NoAddress { device: Some(link.name.clone()), cidr: wanted.cidr }
            }
        }
    }
}

impl fmt::Display for Holding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = if self.local_route { "local route " } else { "" };
        write!(f, "{how}{} on {}", self.address, self.device)
    }
}

impl fmt::Display for FloatingState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.floating.address;
        match (&self.holding, &self.problem, self.held) {
            (Some(holding), ..) => write!(f, "held here, {holding}"),
            (_, Some(problem), _) => write!(f, "{address} cannot be used: {problem}"),
            (.., Some(_)) => write!(f, "{address} is not held here"),
            (.., None) => write!(f, "{address} is external, and cannot be observed"),
        }?;
        self.moved_by.iter().try_for_each(|program| write!(f, "; {program} moves it"))
    }
}
