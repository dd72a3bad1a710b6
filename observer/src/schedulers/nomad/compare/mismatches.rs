//! Finds where Nomad's state and the kernel differ, and which repair would resolve each difference.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::IpAddr;

use super::comparison::Comparison;
use super::offers;
use super::offers::is_local;
use super::problem::{Invisible, Mismatch, Problem, Topic, WrongDefault};
use crate::model::network::BridgeSupport;
use crate::model::network::name::Name;
use crate::model::network::private::is_link_local;
use crate::model::requirements::declarations::{Floating, FloatingMode};
use crate::schedulers::nomad::repair::remedy::Remedy;
use crate::schedulers::nomad::state::{DEFAULT, Offer, Offers, in_network};

impl Comparison<'_> {
    /// Lists every problem with its remedy. A remedy is found by comparing again, with the record
    /// that a reload or a restart would leave.
    pub fn mismatches(&self) -> Vec<Mismatch> {
        let (agent, recorded) = (&self.nomad.agent, &self.nomad.record.offers);
        let fresh = self.fresh();
        let problems = self.problems(recorded, &fresh);
        let stranded = self.stranded(&fresh).map(|problem| Mismatch { problem, remedy: None });
        if problems.is_empty() {
            return stranded.collect();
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
            let remedy = if agent.reloads_networks() && is_mended(&problem, &after_reload) {
                Some(Remedy::Reload)
            } else {
                is_mended(&problem, &after_restart).then_some(Remedy::Restart)
            };
            Mismatch { problem, remedy }
        };
        problems.into_iter().map(with_remedy).chain(stranded).collect()
    }

    /// The problems that a record with these offers would have, apart from stranded allocations.
    fn problems(&self, offered: &Offers, fresh: &[Offer]) -> Vec<Problem> {
        let agent = &self.nomad.agent;
        let mut problems = Vec::new();
        if !agent.skips_network {
            let names = agent.network_names();
            problems.extend(names.iter().filter_map(|name| self.unusable(name, offered, fresh)));
            problems.extend(self.stale(offered));
            problems.extend(self.default_problem(offered, fresh));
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
            && self.network.bridge_support() != BridgeSupport::Absent
        {
            problems.push(Problem::BridgeMissed);
        }
        if self.config.publish_meta && !agent.has_dynamic_meta() {
            problems.push(Problem::MetadataUnsupported);
        }
        problems
    }

    /// Finds the offered addresses that the node has lost.
    fn stale(&self, offered: &Offers) -> Vec<Problem> {
        // A device that is gone makes one group. On a device that still exists, each lost address
        // makes its own.
        let mut groups: BTreeMap<(&Name, Option<IpAddr>), Vec<&Offer>> = BTreeMap::new();
        for offer in offered.addresses.iter().filter(|offer| self.is_gone(offer.ip)) {
            let ip = offers::link(self.network, &offer.device).map(|_| offer.ip);
            groups.entry((&offer.device, ip)).or_default().push(offer);
        }
        let problem = |((device, ip), group): ((&Name, Option<IpAddr>), Vec<&Offer>)| {
            let device = device.clone();
            let networks = group.iter().map(|offer| offer.network.clone()).collect();
            let is_first =
                group.iter().any(|offer| offered.in_network(&offer.network).next() == Some(offer));
            match ip {
                Some(ip) => Problem::AddressStale { device, ip, networks, is_first },
                None => {
                    let ips = group.iter().map(|offer| offer.ip).collect();
                    Problem::DeviceStale { device, ips, networks, is_first }
                }
            }
        };
        groups.into_iter().map(problem).collect()
    }

    /// Finds what is wrong with the `default` host network.
    fn default_problem(&self, offered: &Offers, fresh: &[Offer]) -> Option<Problem> {
        let is_live = |offer: &&Offer| !is_link_local(offer.ip) && is_local(self.network, offer.ip);
        if let Some(first) = offered.in_network(DEFAULT).next().filter(is_live)
            && let Some(why) = self.why_wrong(first)
        {
            return Some(Problem::DefaultWrong { offered: first.clone(), why });
        }
        let now = offered.in_network(DEFAULT).filter(is_live).collect();
        let at_start = in_network(fresh, DEFAULT).filter(is_live).collect();
        [now, at_start].into_iter().find_map(|offers: Vec<&Offer>| {
            let devices: BTreeSet<Name> = offers.iter().map(|offer| offer.device.clone()).collect();
            let ips: BTreeSet<IpAddr> = offers.iter().map(|offer| offer.ip).collect();
            (devices.len() > 1 && ips.len() > 1).then_some(Problem::DefaultAmbiguous { devices })
        })
    }

    /// Why the first address of `default` is a bad address for ports, if it is.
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
            // Operators often choose a private interface on purpose. A container bridge such as
            // `docker0` is more likely a template's accident.
            return match link {
                Some(link) if chosen && !self.coverage.needs_carrier(link) => {
                    Some(WrongDefault::ContainerBridge)
                }
                _ if chosen => None,
                _ => Some(WrongDefault::NotEgress(exit.clone())),
            };
        }
        // The egress source is no better if it is IPv6, where sources rotate, or floating.
        let source =
            exit.source.filter(|source| source.is_ipv4() && !self.declared.is_floating(*source))?;
        let source_is_on_link =
            self.network.addresses_on(link?.id).any(|address| address.ip() == source);
        (source_is_on_link || !chosen).then(|| WrongDefault::NotEgress(exit.clone()))
    }

    /// Why jobs cannot be placed by the floating address, if that is a problem on this node.
    fn invisible(
        &self,
        floating: &Floating,
        offered: &Offers,
        fresh: &[Offer],
    ) -> Option<Invisible> {
        let ip = floating.address;
        let mut meant = (self.nomad.agent.host_networks.iter())
            .filter(|host| host.is_meant_for(ip, self.has_own_address(&host.name, fresh)));
        if self.network.addresses.values().any(|address| address.ip() == ip) {
            let late = meant.find(|host| {
                // With no address at all, the whole network is reported as missing.
                offered.in_network(&host.name).next().is_some()
                    && offered.in_network(&host.name).all(|offer| offer.ip != ip)
                    && in_network(fresh, &host.name)
                        .any(|offer| offer.ip == ip && self.is_worth_offering(offer))
            });
            return late.map(|host| Invisible::Late(host.name.clone()));
        }
        let routed = is_local(self.network, ip);
        match meant.next() {
            Some(host) if routed || floating.mode == FloatingMode::External => {
                Some(Invisible::OffInterface(host.name.clone()))
            }
            None if routed && !self.config.publish_meta => Some(Invisible::Unpublished),
            _ => None,
        }
    }
}

/// Whether a repair resolves the problem. `remaining` is what would be wrong after the repair.
fn is_mended(problem: &Problem, remaining: &HashSet<Topic>) -> bool {
    let turns_link_local = |name: &Name| remaining.contains(&Topic::LinkLocalNetwork(name.clone()));
    // A repair could only fill an absent network with an address that does not work.
    !matches!(problem, Problem::NetworkAbsent { .. })
        && !remaining.contains(&problem.topic())
        && !problem.networks().into_iter().any(turns_link_local)
}
