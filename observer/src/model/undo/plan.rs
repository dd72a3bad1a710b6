//! The steps so far, and the network that they lead to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::baseline::adoption::routes::ids_by_name;
use crate::model::baseline::drift::compared_facts;
use crate::model::facts::diff::Change;
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Facts;
use crate::model::findings::Finding;
use crate::model::network::name::Name;
use crate::model::network::route::Slot;
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::paths::path::PathKey;

/// A finding's place in the list.
pub(super) type Owner = usize;

/// Addresses are numbered from here, to leave room for new ones at both ends.
const FIRST_POSITION: u32 = 1 << 24;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Run(String),
    /// Why something stays as it is.
    Leave(String),
}

/// What is compared.
pub(super) struct Drift<'a> {
    pub(super) accepted: &'a Network,
    pub(super) present: &'a Network,
    pub(super) scope: &'a Scope,
    pub(super) findings: &'a [Finding],
    /// The baseline's and the present's.
    pub(super) facts: Pair<Facts>,
    pub(super) owners: HashMap<Key, Owner>,
}

impl<'a> Drift<'a> {
    pub(super) fn new(
        networks: Pair<&'a Network>,
        scope: &'a Scope,
        findings: &'a [Finding],
    ) -> Self {
        let (Pair { old: accepted, new: present }, facts) =
            (networks, compared_facts(networks, scope));
        let mut drift = Self { accepted, present, scope, findings, facts, owners: HashMap::new() };
        for (owner, change) in drift.changes() {
            drift.owners.extend(change.keys().map(|key| (key.clone(), owner)));
        }
        drift
    }

    pub(super) fn is_in_baseline(&self, link: &Name) -> bool {
        self.facts.old.contains_key(&Key::Link(link.clone()))
    }

    pub(super) fn path_owners(&self) -> HashMap<PathKey, Owner> {
        let findings = self.findings.iter().enumerate();
        findings.filter_map(|(owner, finding)| Some((finding.path()?, owner))).collect()
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = (Owner, Change)> + use<'a> {
        let findings = self.findings.iter().enumerate();
        findings.filter_map(|(owner, finding)| Some((owner, finding.change()?)))
    }
}

/// The node's only way to the Internet, when the baseline's cannot be brought back.
#[derive(Default)]
pub(super) struct WayOut {
    pub(super) links: HashSet<Name>,
    pub(super) sources: HashSet<IpAddr>,
    pub(super) slots: HashSet<Slot>,
}

pub(super) struct Plan<'a> {
    pub(super) drift: &'a Drift<'a>,
    pub(super) way_out: WayOut,
    pub(super) steps: Vec<(Owner, Step)>,
    /// The present after the steps. Its routes have their hops, also those with a nexthop id.
    pub(super) work: Network,
    pub(super) ids: HashMap<Name, LinkId>,
    /// The links that a step has touched, by any of their names, and for which finding.
    pub(super) touched_links: HashMap<Name, Owner>,
    /// The prefixes whose routes have to be looked at, by table.
    pub(super) touched_routes: BTreeMap<(u32, IpNet), Owner>,
    /// Those that a step has put a route to.
    pub(super) restored_routes: HashMap<(u32, IpNet), Owner>,
    /// Links that stay with all that is on them, and why.
    pub(super) kept_links: HashMap<LinkId, String>,
    /// How many addresses the steps have added.
    added_addresses: u32,
}

impl<'a> Plan<'a> {
    pub(super) fn new(drift: &'a Drift<'a>, way_out: WayOut) -> Self {
        let mut work = drift.present.clone();
        for route in work.routes.values_mut().flatten().chain(&mut work.twin_routes) {
            route.hops = drift.present.hops_of(route);
        }
        work.addresses.values_mut().for_each(|address| address.position += FIRST_POSITION);
        Self {
            drift,
            way_out,
            steps: Vec::new(),
            ids: ids_by_name(&work),
            work,
            touched_links: HashMap::new(),
            touched_routes: BTreeMap::new(),
            restored_routes: HashMap::new(),
            kept_links: HashMap::new(),
            added_addresses: 0,
        }
    }

    pub(super) fn run(&mut self, owner: Owner, command: String) {
        self.steps.push((owner, Step::Run(command)));
    }

    pub(super) fn leave(&mut self, owner: Owner, why: impl Into<String>) {
        self.steps.push((owner, Step::Leave(why.into())));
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

    pub(super) fn owner(&self, key: &Key) -> Option<Owner> {
        self.drift.owners.get(key).copied()
    }

    /// Its own finding, or else the one whose step has touched its link.
    pub(super) fn owner_on_link(&self, key: &Key) -> Option<Owner> {
        self.owner(key).or_else(|| self.touched_links.get(key.device()?).copied())
    }

    pub(super) fn touch_link(&mut self, id: LinkId, owner: Owner) {
        self.touched_links.entry(self.name(id)).or_insert(owner);
    }

    pub(super) fn touch_route(&mut self, slot: Slot, owner: Owner) {
        self.touched_routes.entry((slot.table, slot.destination)).or_insert(owner);
    }

    pub(super) fn has_added(&self, address: &Address) -> bool {
        !(FIRST_POSITION..2 * FIRST_POSITION).contains(&address.position)
    }

    /// The kernel puts a new IPv4 address last, and a new IPv6 address first.
    pub(super) fn next_position(&mut self, ip: IpAddr) -> u32 {
        self.added_addresses += 1;
        match ip {
            IpAddr::V4(_) => 2 * FIRST_POSITION + self.added_addresses,
            IpAddr::V6(_) => FIRST_POSITION - self.added_addresses,
        }
    }
}
