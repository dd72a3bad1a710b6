//! The steps so far, and the network that they lead to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::differences::RoutingDifferences;
pub(super) use super::shell::Step;
use crate::model::baseline::adoption::routes::ids_by_name;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::delta::Delta;
use crate::model::facts::diff::Change;
use crate::model::facts::key::{Key, RouteKey};
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Facts;
use crate::model::findings::Finding;
use crate::model::managed::{compared_coverage_and_scope, without_what_may_vary};
use crate::model::network::name::Name;
use crate::model::network::route::{Route, Slot};
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::paths::path::PathKey;
use crate::model::shared::SharedSet;

/// The position of a finding in `Drift::findings`. Each step of a plan serves one finding.
pub(super) type FindingIndex = usize;

/// The plan numbers the present addresses from here, to leave room for new ones at both ends.
const FIRST_POSITION: u32 = 1 << 24;

/// The two networks that a plan starts from, and the findings that it is to undo.
pub(super) struct Drift<'a> {
    pub(super) accepted: &'a Network,
    pub(super) present: &'a Network,
    pub(super) scope: &'a Scope,
    pub(super) findings: &'a [&'a Finding],
    /// The compared facts of the baseline and of the present. Routes far outnumber the rest, so only those in
    /// `differing_slots` are here, and `compares` answers for any route.
    pub(super) facts: Pair<Facts>,
    differing_slots: SharedSet<Slot>,
    /// The coverage and the scope that select the compared facts.
    selection: (Coverage, Scope),
    pub(super) findings_by_key: HashMap<Key, FindingIndex>,
    /// The links of live workloads that have got a default route by mistake. Only that route may go: the
    /// kernel takes the workload's own route away with the link's last address.
    pub(super) workload_links: HashSet<LinkId>,
}

impl<'a> Drift<'a> {
    pub(super) fn new(
        networks: Pair<&'a Network>,
        scope: &'a Scope,
        findings: &'a [&'a Finding],
    ) -> Self {
        let Pair { old: accepted, new: present } = networks;
        let selection = compared_coverage_and_scope(None, networks, scope);
        let delta = Delta { slots: Delta::between(networks).slots, ..Delta::of_all(networks) };
        let facts = selection.0.facts_in(&delta, networks, &selection.1);
        let was_uplink = |link: &Link| {
            let old = accepted.link_named(&link.name);
            old.is_some_and(|old| !accepted.default_hops_on(old.id).is_empty())
        };
        let hops = present.default_routes().flat_map(|route| present.hops_of(route).to_vec());
        let workload_links = hops
            .filter_map(|hop| present.links.get(&hop.link))
            .filter(|link| link.carrier && !link.has_local_peer)
            .filter(|link| present.is_mistaken_uplink(link) && !was_uplink(link))
            .map(|link| link.id)
            .collect();
        let mut drift = Self {
            accepted,
            present,
            scope,
            findings,
            facts: without_what_may_vary(facts, networks, scope),
            differing_slots: delta.slots,
            selection,
            findings_by_key: HashMap::new(),
            workload_links,
        };
        for (finding, change) in drift.changes() {
            drift.findings_by_key.extend(change.keys().map(|key| (key.clone(), finding)));
        }
        drift
    }

    /// Whether the route is a compared fact of the baseline, and of the present.
    pub(super) fn compares(&self, route: RouteKey) -> Pair<bool> {
        let (slot, key, (coverage, scope)) =
            (route.slot, Key::Route(route.into()), &self.selection);
        if self.differing_slots.contains(&slot) {
            return self.facts.as_ref().map(|facts| facts.contains_key(&key));
        }
        let delta = Delta { slots: [slot].into_iter().collect(), ..Delta::default() };
        let facts = coverage.facts_in(&delta, Pair::new(self.accepted, self.present), scope);
        facts.map(|facts| facts.contains_key(&key))
    }

    pub(super) fn is_in_baseline(&self, link: &Name) -> bool {
        self.facts.old.contains_key(&Key::Link(link.clone()))
    }

    pub(super) fn findings_by_path(&self) -> HashMap<PathKey, FindingIndex> {
        let findings = self.findings.iter().enumerate();
        findings.filter_map(|(index, finding)| Some((finding.path()?, index))).collect()
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = (FindingIndex, Change)> + use<'a> {
        let findings = self.findings.iter().enumerate();
        findings.filter_map(|(index, finding)| Some((index, finding.change()?)))
    }
}

/// What the paths depend on that an earlier plan would have cut off. A first plan has none.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Protection {
    pub(super) links: HashSet<LinkId>,
    pub(super) sources: HashSet<IpAddr>,
    pub(super) slots: HashSet<Slot>,
    /// The destinations that were still cut off when all of the above was spared. No rule or route
    /// that could take them is added.
    pub(super) destinations: HashSet<IpAddr>,
    /// The reason to give for whatever stays.
    pub(super) why: String,
}

/// The steps so far. Each stage adds steps, and applies them to `work` as the kernel would.
pub(super) struct Plan<'a> {
    pub(super) drift: &'a Drift<'a>,
    pub(super) protection: Protection,
    pub(super) steps: Vec<(FindingIndex, Step)>,
    /// The network as the steps so far leave it. Its routes list their hops even where they use a
    /// nexthop object.
    pub(super) work: Network,
    pub(super) ids: HashMap<Name, LinkId>,
    /// The links that a step has touched, under their old and new names, with that step's finding.
    pub(super) touched_links: HashMap<Name, FindingIndex>,
    /// The tables and prefixes whose routes a step may have changed, for the route stage to check.
    pub(super) touched_routes: BTreeMap<(u32, IpNet), FindingIndex>,
    /// The tables and prefixes to which a step has added a route.
    pub(super) restored_routes: HashMap<(u32, IpNet), FindingIndex>,
    /// The links that must stay with their addresses and routes, each with the reason.
    pub(super) kept_links: HashMap<LinkId, String>,
    /// The links that a step has renamed, with that step's finding.
    pub(super) renamed_links: HashMap<LinkId, FindingIndex>,
    /// The baseline's links that stay under another name, and so must not be made again.
    pub(super) misnamed: HashSet<Name>,
    /// The sysctls that a step has written, with that step's finding.
    pub(super) written_sysctls: HashMap<Name, FindingIndex>,
    /// The number of addresses that the steps have added.
    added_addresses: u32,
}

impl<'a> Plan<'a> {
    pub(super) fn new(drift: &'a Drift<'a>, protection: Protection) -> Self {
        let mut work = drift.present.clone();
        let with_hops = |routes: &[Route]| -> Vec<Route> {
            routes
                .iter()
                .map(|route| Route { hops: drift.present.hops_of(route), ..route.clone() })
                .collect()
        };
        work.routes.edit(|routes| {
            routes.iter().any(|route| route.nexthop.is_some()).then(|| with_hops(routes))
        });
        work.twin_routes = with_hops(&work.twin_routes);
        work.addresses.edit(|address| {
            Some(Address { position: address.position + FIRST_POSITION, ..*address })
        });
        let kept_links = drift.workload_links.iter().filter_map(|id| {
            let name = &work.links.get(id)?.name;
            Some((*id, format!("a change to {name} would cut off the workload behind it")))
        });
        Self {
            drift,
            protection,
            steps: Vec::new(),
            kept_links: kept_links.collect(),
            ids: ids_by_name(&work),
            work,
            touched_links: HashMap::new(),
            touched_routes: BTreeMap::new(),
            restored_routes: HashMap::new(),

            renamed_links: HashMap::new(),
            misnamed: HashSet::new(),
            written_sysctls: HashMap::new(),
            added_addresses: 0,
        }
    }

    pub(super) fn run(&mut self, finding: FindingIndex, command: String) {
        self.steps.push((finding, Step::Run(command)));
    }

    pub(super) fn leave(&mut self, finding: FindingIndex, why: impl Into<String>) {
        self.steps.push((finding, Step::Leave(why.into())));
    }

    pub(super) fn link(&self, name: &Name) -> Option<&Link> {
        self.work.links.get(self.ids.get(name)?)
    }

    pub(super) fn name(&self, id: LinkId) -> Name {
        self.work.name_of(id).cloned().unwrap_or_default()
    }

    pub(super) fn edit_link(&mut self, id: LinkId, edit: impl FnOnce(&mut Link)) {
        self.work.links.get_mut(&id).map(edit);
    }

    pub(super) fn finding_of(&self, key: &Key) -> Option<FindingIndex> {
        self.drift.findings_by_key.get(key).copied()
    }

    /// Returns the finding about the key, or else the one whose step has touched the key's link.
    pub(super) fn finding_on_link(&self, key: &Key) -> Option<FindingIndex> {
        self.finding_of(key).or_else(|| self.touched_links.get(key.device()?).copied())
    }

    pub(super) fn touch_link(&mut self, id: LinkId, finding: FindingIndex) {
        self.touched_links.entry(self.name(id)).or_insert(finding);
    }

    pub(super) fn touch_route(&mut self, slot: Slot, finding: FindingIndex) {
        self.touched_routes.entry((slot.table, slot.destination)).or_insert(finding);
    }

    /// Whether the steps change any rule, route or link state. Most scripts do not.
    pub(super) fn may_move_paths(&self) -> bool {
        let (work, present) = (&self.work, self.drift.present);
        let state = |link: &Link| (link.id, link.up, link.carrier, link.master);
        (work.rules != present.rules || work.routes != present.routes)
            || work.links.values().map(state).ne(present.links.values().map(state))
    }

    pub(super) fn routing_differences(&self) -> RoutingDifferences<'_> {
        RoutingDifferences::between(Pair::new(self.drift.present, &self.work))
    }

    pub(super) fn has_added(&self, address: &Address) -> bool {
        !(FIRST_POSITION..2 * FIRST_POSITION).contains(&address.position)
    }

    /// Numbers a new address. The kernel puts a new IPv4 address last, and a new IPv6 address
    /// first.
    pub(super) fn next_position(&mut self, ip: IpAddr) -> u32 {
        self.added_addresses += 1;
        match ip {
            IpAddr::V4(_) => 2 * FIRST_POSITION + self.added_addresses,
            IpAddr::V6(_) => FIRST_POSITION - self.added_addresses,
        }
    }
}
