//! Finds which changes to the firewall have changed a connection's verdict, by walking it through the
//! earlier firewall with one change at a time.

use std::sync::Arc;

use super::connection::Connection;
use super::outcome::{Verdict, Walk};
use super::rules::{BaseChain, Frame, IndexedChain, Part, Rules, Snapshot};
use super::walker::Walker;
use crate::model::firewall::ruleset::Chain;
use crate::model::firewall::subject::{Item, Subject};

/// With more changed chains and sets on the way, they are not tried one by one.
const MAX_TRIED: usize = 16;

/// An earlier firewall, with at most one chain or set as it is now. What was not fetched at that time is
/// taken to be unchanged.
struct Earlier<'a> {
    old: &'a Snapshot,
    new: &'a dyn Rules,
    changed: Option<&'a Subject>,
    frame: Frame,
}

impl<'a> Earlier<'a> {
    fn new(old: &'a Snapshot, new: &'a dyn Rules, changed: Option<&'a Subject>) -> Self {
        let (mut frame, is_changed) =
            (old.frame.clone(), |base: &BaseChain| changed == Some(&base.subject()));
        frame.base_chains.retain(|base| !is_changed(base));
        frame
            .base_chains
            .extend(new.frame().base_chains.iter().filter(|base| is_changed(base)).cloned());
        for (index, name) in &new.frame().ipsets {
            frame.ipsets.entry(*index).or_insert(name.clone());
        }
        Self { old, new, changed, frame }
    }
}

impl Rules for Earlier<'_> {
    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn part(&self, subject: &Subject) -> Option<Part> {
        match (self.changed == Some(subject), subject) {
            (false, _) => self.old.part(subject).or_else(|| self.new.part(subject)),
            // A chain that has gone does no more than an empty one.
            (true, Subject::InTable(table, Item::Chain(name))) => {
                self.new.part(subject).or_else(|| {
                    let empty = Chain { name: name.clone(), ..Chain::default() };
                    Some(Part::Chain(Arc::new(IndexedChain::new(table.clone(), empty))))
                })
            }
            (true, _) => self.new.part(subject),
        }
    }
}

impl Walker<'_> {
    /// Follows the connection through an earlier firewall, and the node as it is now.
    pub fn walk_before(&self, old: &Snapshot, connection: &Connection) -> Walk {
        Walker::new(self.host, &Earlier::new(old, self.rules, None)).walk(connection)
    }

    /// The chains and sets on a walk's way that differ in the earlier firewall.
    fn differing<'a>(
        &self,
        old: &Snapshot,
        met: impl Iterator<Item = &'a Subject>,
    ) -> Vec<Subject> {
        let mut differing: Vec<Subject> = Vec::new();
        for subject in met {
            let is_base = |rules: &dyn Rules| {
                rules.frame().base_chains.iter().any(|base| base.subject() == *subject)
            };
            let has_changed =
                old.part(subject).is_some_and(|part| Some(part) != self.rules.part(subject));
            if (has_changed || is_base(old) != is_base(self.rules)) && !differing.contains(subject)
            {
                differing.push(subject.clone());
            }
        }
        differing
    }

    /// The chains and sets whose change has blocked the connection or let it through. There are none if the
    /// earlier firewall does the same. `now` is the walk through the present one.
    pub fn culprits(&self, old: &Snapshot, connection: &Connection, now: &Walk) -> Vec<Subject> {
        let is_like_now =
            |walk: &Walk| (walk.verdict == Verdict::Blocked) == (now.verdict == Verdict::Blocked);
        let before = self.walk_before(old, connection);
        if is_like_now(&before) {
            return Vec::new();
        }
        let differing = self.differing(old, now.met.iter().chain(&before.met));
        let is_enough = |subject: &&Subject| {
            is_like_now(
                &Walker::new(self.host, &Earlier::new(old, self.rules, Some(subject)))
                    .walk(connection),
            )
        };
        let tried = differing.iter().filter(|_| (2..=MAX_TRIED).contains(&differing.len()));
        let enough: Vec<Subject> = tried.filter(is_enough).cloned().collect();
        if enough.is_empty() { differing } else { enough }
    }
}
