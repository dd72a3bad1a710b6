//! The series about the network itself, and about the networks, floating addresses and requirements
//! that the config declares.

use std::collections::BTreeMap;

use super::scrape::{Scrape, flag};
use crate::model::network::BridgeSupport;
use crate::sections::neighbours::gateway_macs;
use crate::view::View;

impl Scrape {
    pub(super) fn network(&mut self, view: &View) {
        let (snapshot, network) = (&view.snapshot, &view.network);
        self.add(
            "fingerprint_info",
            "The network's fingerprint.",
            ["fingerprint"],
            [([&snapshot.fingerprint], 1.0)],
        );
        let sections = snapshot.sections.iter();
        self.add(
            "section_info",
            "Each section's fingerprint.",
            ["section", "fingerprint"],
            sections.clone().map(|(name, section)| ([name.as_str(), &section.fingerprint], 1.0)),
        );
        self.add(
            "section_success",
            "Whether all of a section could be read.",
            ["section"],
            sections.map(|(name, section)| ([name.as_str()], flag(section.error.is_none()))),
        );
        let bridge = BridgeSupport::ALL
            .iter()
            .map(|state| ([state.as_str()], flag(*state == snapshot.bridge)));
        self.add("bridge_support", "1 for the present state of bridge support.", ["state"], bridge);
        let up = snapshot.links.iter().map(|link| ([link.name.as_str()], flag(link.usable)));
        self.add("link_up", "Whether a link is up, with carrier if it needs one.", ["device"], up);
        let addresses = snapshot.links.iter().flat_map(|link| {
            link.addresses.iter().map(|address| ([link.name.as_str(), address], 1.0))
        });
        self.add(
            "address_info",
            "The addresses that the fingerprint covers.",
            ["device", "address"],
            addresses,
        );
        let exits = snapshot.egress.families().into_iter().filter_map(|(family, exit)| {
            let source = exit?.source.map(|source| source.to_string()).unwrap_or_default();
            Some(([family.to_owned(), exit?.device.to_string(), source], 1.0))
        });
        self.add(
            "egress_info",
            "Where traffic to the Internet would leave.",
            ["family", "device", "source"],
            exits,
        );
        self.add(
            "gateway_info",
            "The MAC of a link's default gateway, which tells networks with the same addresses apart.",
            ["device", "gateway", "mac"],
            gateway_macs(network).map(|labels| (labels, 1.0)),
        );

        let mut paths: BTreeMap<[&str; 2], bool> = BTreeMap::new();
        for path in snapshot.paths.iter().filter(|path| path.is_prominent()) {
            *paths.entry([path.purpose.as_str(), &path.destination]).or_insert(true) &=
                path.reachable;
        }
        self.add(
            "path_reachable",
            "Whether the Internet, a name server or a watched destination has a usable route.",
            ["purpose", "destination"],
            paths.into_iter().map(|(labels, reachable)| (labels, flag(reachable))),
        );

        let links: Vec<_> = view.coverage.links(network).collect();
        let flaps = links
            .iter()
            .filter(|link| view.coverage.needs_carrier(link))
            .map(|link| ([link.name.as_str()], link.carrier_changes.into()));
        self.add(
            "carrier_changes_total",
            "The kernel's count of a link's carrier changes.",
            ["device"],
            flaps,
        );
        let expiries = links.iter().flat_map(|link| {
            let covered = network.addresses_on(link.id).filter(|address| {
                address.is_lasting() && !view.config.scope.ignores_address(address.ip())
            });
            covered.filter_map(|address| {
                let expiry = view.last_read.as_second() + i64::from(address.valid_for?);
                Some(([link.name.to_string(), address.id.cidr.to_string()], expiry as f64))
            })
        });
        self.add(
            "address_expiry_timestamp_seconds",
            "When an address goes unless it is renewed.",
            ["device", "address"],
            expiries,
        );
    }

    pub(super) fn declared(&mut self, view: &View) {
        let (declared, resolved) = (&view.config.scope.declared, &view.resolved);
        let ready = resolved.networks.iter().map(|network| ([&network.name], flag(network.ready)));
        self.add(
            "network_ready",
            "Whether a declared network has a usable address.",
            ["network"],
            ready,
        );
        let floating = resolved.all_floating().map(|state| {
            (
                [
                    state.floating.name.clone(),
                    state.floating.address.to_string(),
                    state.floating.mode.to_string(),
                ],
                state.held,
            )
        });
        let labels = ["floating", "address", "mode"];
        self.add(
            "floating_info",
            "The declared and the learnt floating addresses.",
            labels,
            floating.clone().map(|(values, _)| (values, 1.0)),
        );
        let held = floating.filter_map(|(values, held)| Some((values, flag(held?))));
        self.add("floating_held", "Whether this node holds a floating address.", labels, held);
        let pooled = view.config.scope.learnt_floating().filter(|known| known.is_pooled());
        self.add(
            "floating_withdrawn",
            "Whether a Service's floating address was withdrawn from this node by its own program.",
            ["floating", "address"],
            pooled.map(|known| {
                ([known.as_declared().name, known.address.to_string()], flag(known.is_withdrawn))
            }),
        );
        let missing: Vec<&String> = declared.missing_plugins(&view.network).collect();
        let plugins = declared
            .cni_plugins
            .iter()
            .map(|plugin| ([format!("cni:{plugin}")], flag(!missing.contains(&plugin))));
        let bridge = declared
            .bridge
            .then(|| (["bridge".to_owned()], flag(!declared.bridge_is_missing(&view.network))));
        self.add(
            "requirement_met",
            "Whether something under [require] is there.",
            ["requirement"],
            bridge.into_iter().chain(plugins),
        );
    }
}
