//! Remembers the changes to workloads' plumbing that can do harm. They are in no fingerprint and no
//! history, so nothing else knows who made them.
//!
//! A container's end takes its route and its port away, and then its link. So a loss is forgotten with its
//! link, and calls for a read only if that link is still there after a while.

use std::collections::HashMap;
use std::net::IpAddr;

use jiff::Timestamp;

use super::watchlist::Deed;
use crate::model::attribution::actor::Cause;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::Values;
use crate::model::facts::key::{Key, Property};
use crate::model::facts::value::Value;
use crate::model::network::name::Name;
use crate::model::network::prefixes::needs_link;
use crate::model::network::rule::is_single;
use crate::model::owners;
use crate::model::paths::path::RouteRole;
use crate::model::side_effects::replay::{FactChange, Origin};

/// The most links whose changes are remembered between two reads, and the most changes of each.
const MAX_LINKS: usize = 1024;
const MAX_DEEDS: usize = 64;

#[derive(Default)]
pub struct Plumbing(HashMap<Name, Vec<Deed>>);

impl Plumbing {
    /// Follows a change to something that is not covered. Returns whether it may have taken over the
    /// address of another machine, which calls for a read.
    pub fn observe(&mut self, effect: &FactChange, cause: &Cause, coverage: &Coverage) -> bool {
        let FactChange { key, old, new, origin } = effect;
        let Some(link) = key.device() else {
            return false;
        };
        let (is_loss, is_takeover) = match (key, new) {
            (Key::Link(_), None) => {
                self.0.remove(link);
                (false, false)
            }
            (Key::Route(route), _) if needs_link(route.slot.destination.addr()) => (false, false),
            // The kernel takes an overlay's routes with it when it goes down. Its agent removes a node's.
            (Key::Route(_), None) if coverage.is_overlay(link) => {
                (*origin != Origin::Stated, false)
            }
            (Key::Route(_), None) => {
                (*origin == Origin::Stated && !coverage.has_device(link), false)
            }
            (Key::Route(route), Some(_)) => (false, coverage.role_of(route) == RouteRole::Workload),
            (Key::Address(..), Some(_)) => (false, owners::holds_service_addresses(link)),
            (Key::Address(..), None)
            | (Key::Property(_, Property::State), Some(Value::Up(false))) => {
                (owners::is_workload_bridge(link), false)
            }
            (Key::Property(_, Property::Master), Some(Value::Master(None))) => {
                (old.is_some(), false)
            }
            _ => (false, false),
        };
        if (is_loss || is_takeover) && (self.0.len() < MAX_LINKS || self.0.contains_key(link)) {
            let deeds = self.0.entry(link.clone()).or_default();
            let values = Values { old: old.clone(), new: new.clone(), replaced: None };
            deeds.drain(..(deeds.len() + 1).saturating_sub(MAX_DEEDS));
            deeds.push(Deed { key: key.clone(), values, cause: cause.clone() });
        }
        is_takeover
    }

    pub fn deeds(&self) -> Vec<Deed> {
        self.0.values().flatten().cloned().collect()
    }

    /// When the oldest change was made that no read has judged yet.
    pub fn oldest(&self) -> Option<Timestamp> {
        self.0.values().flatten().map(|deed| deed.cause.time).min()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets what a read has judged.
    pub fn forget(&mut self, judged: &[Deed]) {
        for deed in judged {
            let deeds = deed.key.device().and_then(|link| self.0.get_mut(link));
            deeds.into_iter().for_each(|deeds| deeds.retain(|known| known != deed));
        }
        self.0.retain(|_, deeds| !deeds.is_empty());
    }
}

/// The link and the address of a workload whose own route the deed has removed.
pub(super) fn lost_workload_route(deed: &Deed) -> Option<(&Name, IpAddr)> {
    match &deed.key {
        Key::Route(route) if deed.values.new.is_none() && is_single(&route.slot.destination) => {
            Some((route.direct_link()?, route.slot.destination.addr()))
        }
        _ => None,
    }
}

/// The link through which the deed has removed a route to another node.
pub(super) fn lost_overlay(deed: &Deed) -> Option<&Name> {
    match &deed.key {
        Key::Route(route) if deed.values.new.is_none() => {
            route.hops.iter().find(|hop| hop.gateway.is_some()).map(|hop| &hop.device)
        }
        _ => None,
    }
}
