//! What all the parts of a walk share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::IpAddr;

use super::host::Host;
use super::outcome::Place;
use super::rules::{Part, Rules};
use crate::model::firewall::subject::Subject;
use crate::model::firewall::text;
use crate::model::firewall::text::words::Names;
use crate::model::network::name::{Name, unescape};

/// Follows connections through one node and one firewall.
pub struct Walker<'a> {
    pub host: &'a dyn Host,
    pub rules: &'a dyn Rules,
    /// The gateways that have an open finding, if the walk is to look below the routes too. The walks behind the findings
    /// do not, since one filter would hide all harm behind `unknown`.
    pub dead_gateways: Option<Vec<(Name, IpAddr)>>,
    /// The chains and sets that the present walk has met.
    pub(super) met: RefCell<Vec<Subject>>,
    /// How often the present walk may have added its packets to each set or list.
    pub(super) additions: RefCell<HashMap<Name, usize>>,
    /// How many rules the present walk has run, over all its branches.
    pub(super) work: Cell<usize>,
}

impl<'a> Walker<'a> {
    pub fn new(host: &'a dyn Host, rules: &'a dyn Rules) -> Self {
        let (met, additions, work) = Default::default();
        Self { host, rules, dead_gateways: None, met, additions, work }
    }

    pub(super) fn fetch(&self, subject: Subject) -> Option<Part> {
        let (part, mut met) = (self.rules.part(&subject), self.met.borrow_mut());
        if !met.contains(&subject) {
            met.push(subject);
        }
        part
    }

    pub(super) fn note_addition(&self, set: &Name) {
        *self.additions.borrow_mut().entry(set.clone()).or_default() += 1;
    }

    pub(super) fn additions_to(&self, set: &Name) -> usize {
        self.additions.borrow().get(set).copied().unwrap_or(0)
    }

    /// The rule as its users write it. Only those who may read the firewall may see this.
    pub fn rule_text(&self, Place { chain, index }: &Place) -> Option<Name> {
        let link = |id: u32| Some(unescape(&self.host.link(id)?.name));
        let ipset = |index: u16| self.rules.frame().ipsets.get(&index).cloned();
        let rule = chain.chain.rules.get((*index)?)?;
        Some(text::rule(&chain.table, &chain.chain, rule, Names { link: &link, ipset: &ipset }))
    }
}
