//! What a read knows of the firewall beyond its facts. None of it is compared or hashed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::network::name::Name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FirewallContext {
    /// The id of the boot, since some programs write their rules only at their first use in each.
    pub boot: Name,
    /// The patterns of `ignore.chains`. Nothing is known of what they match.
    pub ignored: Vec<String>,
    #[serde(flatten)]
    pub layout: Layout,
}

/// Where things stand in the kernel, which the undo has to know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// The subjects in the order in which the kernel lists them. This includes the tables and the
    /// empty chains of iptables, which are no facts.
    pub order: Vec<Name>,
    /// The tables that only the process which made them may change.
    #[serde(skip)]
    pub locked: BTreeSet<Name>,
    /// The place of each compared rule, by chain.
    #[serde(skip)]
    pub places: BTreeMap<Name, Vec<Place>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    /// The rule's number in its chain, from 1. Rules that are not compared count too.
    pub number: usize,
    pub handle: u64,
}

impl FirewallContext {
    /// The part that a baseline stores, with this order of things.
    pub fn with_only(&self, order: Vec<Name>) -> Self {
        let layout = Layout { order, ..Layout::default() };
        Self { boot: self.boot.clone(), ignored: self.ignored.clone(), layout }
    }
}

impl Layout {
    pub fn add(&mut self, other: &Self) {
        self.order.extend_from_slice(&other.order);
        self.locked.extend(other.locked.iter().cloned());
        self.places.extend(other.places.clone());
    }
}
