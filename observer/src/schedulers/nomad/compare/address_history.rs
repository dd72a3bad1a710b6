//! What the task remembers about addresses from one view to the next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::offers::is_local;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::facts::key::Key;
use crate::model::network::name::Name;
use crate::model::network::route::RouteKind;
use crate::schedulers::nomad::state::NomadState;
use crate::view::View;

/// Reads count as frequent when this many fall within `FREQUENT_WITHIN`. Under steady change the
/// daemon reads once per `debounce.max`, which is 2 s by default.
const FREQUENT_READS: usize = 3;
const FREQUENT_WITHIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct AddressHistory {
    /// The addresses in the last view: those on links, and the floating ones in `local` routes.
    present: BTreeSet<IpAddr>,
    /// The floating addresses that this node held in the last view.
    held: BTreeSet<IpAddr>,
    /// The device on which each address that the agent advertises was last seen.
    advertised_on: BTreeMap<IpAddr, Name>,
    /// Who added or removed each address. This is kept here, because a view has only the causes of
    /// its latest changes.
    causes: BTreeMap<IpAddr, Cause>,
    /// The causes of the last view, kept to recognise the next view that has new ones.
    last_causes: Arc<Causes>,
    /// The addresses that Nomad offers or has given to allocations.
    known_to_nomad: BTreeSet<IpAddr>,
    /// The addresses that Nomad reported before any read showed them, each with the time of the
    /// report.
    unread: BTreeMap<IpAddr, Timestamp>,
    last_read: Timestamp,
    /// The times of the latest reads, newest first.
    reads: VecDeque<Instant>,
}

impl AddressHistory {
    /// Takes in a new view. Returns whether the node has lost an address that an allocation may
    /// use.
    pub fn observe_view(&mut self, view: &View, now: Instant) -> bool {
        if std::mem::replace(&mut self.last_read, view.last_read) != view.last_read {
            self.reads.truncate(FREQUENT_READS - 1);
            self.reads.push_front(now);
        }
        let declared = &view.config.scope.declared;
        let states = view.resolved.floating.iter().filter(|state| state.held == Some(true));
        let held: BTreeSet<IpAddr> = states.map(|state| state.floating.address).collect();
        let on_links = view.network.addresses.values().map(|address| address.ip());
        let present: BTreeSet<IpAddr> = on_links.chain(held.iter().copied()).collect();
        let flipped: BTreeSet<IpAddr> =
            present.symmetric_difference(&self.present).copied().collect();
        self.causes.retain(|ip, _| {
            let matters = self.known_to_nomad.contains(ip) || declared.is_floating(*ip);
            !flipped.contains(ip) && (present.contains(ip) || matters)
        });
        // A view keeps its causes until a read brings new ones.
        if !Arc::ptr_eq(&view.causes, &self.last_causes) {
            self.last_causes = view.causes.clone();
            self.take_causes(view, &present);
        }
        self.unread.retain(|_, named| view.last_read <= *named);
        let lost_floating = !self.held.is_subset(&held);
        (self.present, self.held) = (present, held);
        lost_floating
            || flipped
                .iter()
                .any(|ip| self.known_to_nomad.contains(ip) && !self.present.contains(ip))
    }

    fn take_causes(&mut self, view: &View, present: &BTreeSet<IpAddr>) {
        let on_links: BTreeSet<(&Name, IpAddr)> = (view.network.addresses.values())
            .filter_map(|address| Some((view.network.name_of(address.id.link)?, address.ip())))
            .collect();
        let floating = view.config.scope.declared.floating.iter().map(|floating| floating.address);
        for (key, cause) in view.causes.iter() {
            let mut note = |ip: IpAddr| {
                self.causes.entry(ip).or_insert_with(|| cause.clone());
            };
            match key {
                // If an address is removed from one device and stays on another, the node has
                // neither gained nor lost it.
                Key::Address(device, cidr, _)
                    if !present.contains(&cidr.addr())
                        || on_links.contains(&(device, cidr.addr())) =>
                {
                    note(cidr.addr());
                }
                Key::Route(route) if route.kind == RouteKind::Local => {
                    let in_route = |ip: &IpAddr| route.slot.destination.contains(ip);
                    floating
                        .clone()
                        .filter(in_route)
                        .filter(|ip| !present.contains(ip))
                        .for_each(note);
                }
                _ => {}
            }
        }
    }

    /// Takes in a new state from Nomad.
    ///
    /// Changes to workloads' devices start no read, so the view can be a minute behind Nomad. An
    /// address that only Nomad knows is therefore marked as unread. `view_is_new` turns that off,
    /// for when the daemon has only just read the network.
    pub fn observe_state(
        &mut self,
        nomad: &NomadState,
        view: &View,
        view_is_new: bool,
        now: Timestamp,
    ) {
        let known_to_nomad: BTreeSet<IpAddr> = nomad.addresses().collect();
        let learnt = known_to_nomad.difference(&self.known_to_nomad).filter(|ip| {
            !view_is_new && !self.causes.contains_key(ip) && !is_local(&view.network, **ip)
        });
        self.unread.extend(learnt.map(|ip| (*ip, now)));
        self.unread.retain(|ip, _| known_to_nomad.contains(ip));
        self.known_to_nomad = known_to_nomad;
        let advertised = &nomad.agent.advertises;
        self.advertised_on.retain(|ip, _| advertised.contains(ip));
        let on_links =
            view.network.addresses.values().filter(|address| advertised.contains(&address.ip()));
        self.advertised_on.extend(on_links.filter_map(|address| {
            Some((address.ip(), view.network.name_of(address.id.link)?.clone()))
        }));
    }

    pub fn advertised_on(&self) -> &BTreeMap<IpAddr, Name> {
        &self.advertised_on
    }

    pub fn present(&self) -> &BTreeSet<IpAddr> {
        &self.present
    }

    pub fn unread(&self) -> BTreeSet<IpAddr> {
        self.unread.keys().copied().collect()
    }

    pub fn has_frequent_reads(&self, now: Instant) -> bool {
        self.reads.get(FREQUENT_READS - 1).is_some_and(|read| now - *read < FREQUENT_WITHIN)
    }

    /// The cause of the first address, if all of these addresses have a cause with the same actor.
    pub fn cause(&self, addresses: &[IpAddr]) -> Option<&Cause> {
        let causes: Option<Vec<&Cause>> = addresses.iter().map(|ip| self.causes.get(ip)).collect();
        let causes = causes?;
        let first = *causes.first()?;
        causes.iter().all(|cause| cause.actor == first.actor).then_some(first)
    }
}
