//! Where Nomad's state and the kernel differ, and which repair would end each difference.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::IpAddr;

use super::offers::{self, is_link_local, is_local};
use super::remedy::Remedy;
use super::state::{Allocation, DEFAULT, NomadState, Offer, Offers};
use super::topic::Topic;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::declarations::{Declared, Floating, FloatingMode};
use crate::model::network::name::Name;
use crate::model::network::rule::is_single;
use crate::model::network::{AddressState, BridgeSupport, Exit, Network};

pub struct Comparison<'a> {
    pub network: &'a Network,
    pub coverage: &'a Coverage,
    pub declared: &'a Declared,
    pub nomad: &'a NomadState,
    /// Addresses that Nomad learnt after `network` was read, so that their absence proves nothing.
    pub unread: &'a BTreeSet<IpAddr>,
    pub bridge_module_shows: bool,
    pub publishes_meta: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    pub problem: Problem,
    /// The gentlest repair that would end it.
    pub remedy: Option<Remedy>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// `instead` is a link-local address, or one of the other family.
    NetworkMissing {
        wanted: Offer,
        instead: Option<IpAddr>,
    },
    /// `first` says that ports go to it before any other.
    AddressStale {
        device: Name,
        ip: IpAddr,
        networks: BTreeSet<Name>,
        first: bool,
    },
    DeviceStale {
        device: Name,
        ips: BTreeSet<IpAddr>,
        networks: BTreeSet<Name>,
        first: bool,
    },
    DefaultWrong {
        offered: Offer,
        why: WrongDefault,
    },
    DefaultAmbiguous {
        devices: BTreeSet<Name>,
    },
    BridgeMissed,
    FloatingInvisible {
        floating: Floating,
        why: Invisible,
    },
    AllocationStranded {
        allocation: Allocation,
        ip: IpAddr,
    },
    StartWouldFail,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WrongDefault {
    NotEgress(Exit),
    Floating,
    ContainerBridge,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Invisible {
    /// A host network is meant for it, and it is on no interface.
    OffInterface(Name),
    /// It joined this host network after Nomad last looked.
    Late(Name),
    /// It is held by a `local` route, and nothing tells jobs so.
    Unpublished,
}

impl Problem {
    pub fn topic(&self) -> Topic {
        match self {
            Self::NetworkMissing { wanted, .. } => Topic::MissingNetwork(wanted.network.clone()),
            Self::AddressStale { device, ip, .. } => Topic::StaleAddress(device.clone(), *ip),
            Self::DeviceStale { device, .. } => Topic::StaleDevice(device.clone()),
            Self::DefaultWrong { .. } | Self::DefaultAmbiguous { .. } => Topic::WrongDefault,
            Self::BridgeMissed => Topic::MissedBridge,
            Self::FloatingInvisible { floating, .. } => {
                Topic::UnseenFloating(floating.name.clone())
            }
            Self::AllocationStranded { allocation, .. } => {
                Topic::StrandedAllocation(allocation.id.clone())
            }
            Self::StartWouldFail => Topic::FailingStart,
        }
    }

    /// The addresses whose coming or going caused it.
    pub fn addresses(&self) -> Vec<IpAddr> {
        match self {
            Self::NetworkMissing { wanted, .. } => vec![wanted.ip],
            Self::AddressStale { ip, .. } | Self::AllocationStranded { ip, .. } => vec![*ip],
            Self::DeviceStale { ips, .. } => ips.iter().copied().collect(),
            Self::FloatingInvisible { floating, why: Invisible::Late(_) } => vec![floating.address],
            _ => Vec::new(),
        }
    }

    /// While it lasts, allocations may become stranded or cease to be.
    pub fn involves_allocations(&self) -> bool {
        matches!(
            self,
            Self::AddressStale { .. } | Self::DeviceStale { .. } | Self::AllocationStranded { .. }
        )
    }
}

impl Comparison<'_> {
    /// A remedy is found by comparing again, with the record that the repair would leave.
    pub fn mismatches(&self) -> Vec<Mismatch> {
        let (agent, recorded) = (&self.nomad.agent, &self.nomad.record.offers);
        let fresh = self.fresh();
        let problems = self.problems(recorded, &fresh);
        if problems.is_empty() {
            return Vec::new();
        }
        let topics_with = |addresses: Vec<Offer>| -> HashSet<Topic> {
            let bridge = recorded.bridge || self.bridge_module_shows;
            self.problems(&Offers { addresses, bridge }, &fresh)
                .iter()
                .map(Problem::topic)
                .collect()
        };
        let after_reload = topics_with(offers::after_reload(&recorded.addresses, &fresh));
        let after_restart = topics_with(fresh.clone());
        let with_remedy = |problem: Problem| {
            let topic = problem.topic();
            let remedy = if agent.reloads_networks() && !after_reload.contains(&topic) {
                Some(Remedy::Reload)
            } else {
                (!after_restart.contains(&topic)).then_some(Remedy::Restart)
            };
            Mismatch { problem, remedy }
        };
        problems.into_iter().map(with_remedy).collect()
    }

    /// What the agent would offer if it started now.
    pub fn fresh(&self) -> Vec<Offer> {
        offers::at_start(self.network, &self.nomad.agent, &self.nomad.record.offers)
    }

    /// Whether it is an address that works, will stay, and is not a workload's.
    pub fn is_worth_offering(&self, offer: &Offer) -> bool {
        self.coverage.has_device(&offer.device)
            && offers::link(self.network, &offer.device).is_some_and(|link| {
                let mut addresses = self.network.addresses_on(link.id);
                self.coverage.is_usable(link)
                    && addresses.any(|address| {
                        address.ip() == offer.ip
                            && address.state == AddressState::Ready
                            && !address.temporary
                    })
            })
    }

    fn problems(&self, offered: &Offers, fresh: &[Offer]) -> Vec<Problem> {
        let agent = &self.nomad.agent;
        let mut problems = Vec::new();
        if !agent.skips_network {
            problems.extend(self.missing_networks(offered, fresh));
            problems.extend(self.stale(offered));
            problems.extend(self.default(offered, fresh));
            problems.extend(self.declared.floating.iter().filter_map(|floating| {
                let why = self.invisible(floating, offered, fresh)?;
                Some(Problem::FloatingInvisible { floating: floating.clone(), why })
            }));
            if offers::default_link(self.network, agent).is_none() {
                problems.push(Problem::StartWouldFail);
            }
        }
        if !agent.skips_bridge
            && !offered.bridge
            && self.network.host.bridge != BridgeSupport::Absent
        {
            problems.push(Problem::BridgeMissed);
        }
        problems.extend(self.nomad.allocations.live.iter().filter_map(|allocation| {
            let ip = *allocation.addresses.iter().find(|ip| self.is_gone(**ip))?;
            Some(Problem::AllocationStranded { allocation: allocation.clone(), ip })
        }));
        problems
    }

    /// Link-local addresses come and go without a read, so they are never judged.
    fn is_gone(&self, ip: IpAddr) -> bool {
        !is_link_local(ip) && !self.unread.contains(&ip) && !is_local(self.network, ip)
    }

    /// A further address in a network that Nomad already offers is not worth a finding or a reload.
    fn missing_networks(&self, offered: &Offers, fresh: &[Offer]) -> Vec<Problem> {
        let mut seen = HashSet::new();
        let firsts = fresh.iter().filter(|offer| {
            !seen.contains(&offer.network)
                && self.is_worth_offering(offer)
                && seen.insert(&offer.network)
        });
        let prefers_ipv6 = self.nomad.agent.prefers_ipv6;
        firsts
            .filter(|wanted| {
                let will_do = |ip: IpAddr| {
                    ip.is_ipv6() == wanted.ip.is_ipv6() || ip.is_ipv6() == prefers_ipv6
                };
                !offered
                    .of(&wanted.network)
                    .any(|offer| !is_link_local(offer.ip) && will_do(offer.ip))
            })
            .map(|wanted| Problem::NetworkMissing {
                wanted: wanted.clone(),
                instead: offered.of(&wanted.network).next().map(|offer| offer.ip),
            })
            .collect()
    }

    fn stale(&self, offered: &Offers) -> Vec<Problem> {
        // One group for a device that is gone, and one for each address on a device that is not.
        let mut groups: BTreeMap<(&Name, Option<IpAddr>), Vec<&Offer>> = BTreeMap::new();
        for offer in offered.addresses.iter().filter(|offer| self.is_gone(offer.ip)) {
            let ip = offers::link(self.network, &offer.device).map(|_| offer.ip);
            groups.entry((&offer.device, ip)).or_default().push(offer);
        }
        let problem = |((device, ip), group): ((&Name, Option<IpAddr>), Vec<&Offer>)| {
            let device = device.clone();
            let networks = group.iter().map(|offer| offer.network.clone()).collect();
            let first = group.iter().any(|offer| offered.of(&offer.network).next() == Some(offer));
            match ip {
                Some(ip) => Problem::AddressStale { device, ip, networks, first },
                None => {
                    let ips = group.iter().map(|offer| offer.ip).collect();
                    Problem::DeviceStale { device, ips, networks, first }
                }
            }
        };
        groups.into_iter().map(problem).collect()
    }

    fn default(&self, offered: &Offers, fresh: &[Offer]) -> Option<Problem> {
        let is_live = |offer: &&Offer| !is_link_local(offer.ip) && is_local(self.network, offer.ip);
        if let Some(first) = offered.of(DEFAULT).next().filter(is_live)
            && let Some(why) = self.why_wrong(first)
        {
            return Some(Problem::DefaultWrong { offered: first.clone(), why });
        }
        let now = offered.of(DEFAULT).filter(is_live).collect();
        let at_start = fresh.iter().filter(|offer| offer.network.as_str() == DEFAULT).collect();
        [now, at_start].into_iter().find_map(|offers: Vec<&Offer>| {
            let devices: BTreeSet<Name> = offers.iter().map(|offer| offer.device.clone()).collect();
            let ips: BTreeSet<IpAddr> = offers.iter().map(|offer| offer.ip).collect();
            (devices.len() > 1 && ips.len() > 1).then_some(Problem::DefaultAmbiguous { devices })
        })
    }

    fn why_wrong(&self, first: &Offer) -> Option<WrongDefault> {
        if self.declared.is_floating(first.ip) {
            return Some(WrongDefault::Floating);
        }
        let egress = &self.network.egress;
        let exit = if first.ip.is_ipv4() { &egress.ipv4 } else { &egress.ipv6 }.as_ref()?;
        if exit.source == Some(first.ip) {
            return None;
        }
        let link = offers::link(self.network, &first.device);
        let chosen = self.nomad.agent.network_interface.as_ref() == Some(&first.device);
        if exit.device != first.device {
            // A private interface is a common choice. A template that picked `docker0` is not one.
            return match link {
                Some(link) if chosen && !self.coverage.needs_carrier(link) => {
                    Some(WrongDefault::ContainerBridge)
                }
                _ if chosen => None,
                _ => Some(WrongDefault::NotEgress(exit.clone())),
            };
        }
        // IPv6 sources rotate, and a floating source is no address for ports.
        let source =
            exit.source.filter(|source| source.is_ipv4() && !self.declared.is_floating(*source))?;
        let beside = self.network.addresses_on(link?.id).any(|address| address.ip() == source);
        (beside || !chosen).then(|| WrongDefault::NotEgress(exit.clone()))
    }

    fn invisible(
        &self,
        floating: &Floating,
        offered: &Offers,
        fresh: &[Offer],
    ) -> Option<Invisible> {
        let ip = floating.address;
        let in_network =
            |name: &Name| fresh.iter().filter(|offer| offer.network == *name).collect::<Vec<_>>();
        // A network that merely surrounds the address works as well without it.
        let mut meant = self.nomad.agent.host_networks.iter().filter(|host| {
            host.cidrs.iter().flatten().any(|cidr| {
                cidr.contains(&ip)
                    && (is_single(cidr)
                        || in_network(&host.name)
                            .iter()
                            .all(|offer| self.declared.is_floating(offer.ip)))
            })
        });
        if self.network.addresses.values().any(|address| address.ip() == ip) {
            let late = meant.find(|host| {
                // With no address at all, the whole network is reported as missing.
                offered.of(&host.name).next().is_some()
                    && offered.of(&host.name).all(|offer| offer.ip != ip)
                    && in_network(&host.name)
                        .iter()
                        .any(|offer| offer.ip == ip && self.is_worth_offering(offer))
            });
            return late.map(|host| Invisible::Late(host.name.clone()));
        }
        let routed = is_local(self.network, ip);
        match meant.next() {
            Some(host) if routed || floating.mode == FloatingMode::External => {
                Some(Invisible::OffInterface(host.name.clone()))
            }
            None if routed && !self.publishes_meta => Some(Invisible::Unpublished),
            _ => None,
        }
    }
}
