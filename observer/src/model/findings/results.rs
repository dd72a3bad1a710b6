//! The open findings of each source, and whether its check could be made.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::kind::{FindingKind, Severity, Source};
use super::{Finding, FindingKey};
use crate::model::attribution::actor::Actor;
use crate::model::limits::Limit;
use crate::model::words::words;

words! {
    FindingEvent { Opened = "finding_opened", Changed = "finding_changed", Closed = "finding_closed" }
}

/// The outcome of comparing the network with one source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Check {
    /// The worst first, and no more than the limit.
    pub findings: Vec<Finding>,
    /// Counts those past the limit too.
    pub open: BTreeMap<Severity, usize>,
    /// Why it could not be made. The findings are then those of the last that could.
    pub error: Option<String>,
}

impl Check {
    fn count_open(&self) -> usize {
        self.open.values().sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checks(BTreeMap<Source, Check>);

impl Checks {
    /// Findings from before a restart. They stand until their check has been made again.
    pub fn restore(findings: Vec<Finding>) -> Self {
        let mut checks = Self::default();
        for source in Source::ALL {
            let own: Vec<Finding> =
                findings.iter().filter(|finding| finding.source == *source).cloned().collect();
            if !own.is_empty() {
                checks.succeed(*source, own);
                checks.fail(*source, "not checked since netdrift started".into());
            }
        }
        checks
    }

    /// Replaces a source's findings. Those that were open already keep their start and actor.
    /// Returns whether any of the listed findings is new.
    pub fn succeed(&mut self, source: Source, mut findings: Vec<Finding>) -> bool {
        let check = self.0.entry(source).or_default();
        let earlier: HashMap<Identity, &Finding> =
            check.findings.iter().map(|finding| (Identity::new(finding), finding)).collect();
        let mut open: BTreeMap<Severity, usize> = BTreeMap::new();
        findings.sort_by_key(|finding| finding.severity);
        let mut seen: HashSet<Identity> = HashSet::new();
        findings.retain(|finding| seen.insert(Identity::new(finding)));
        let (mut any_new, mut fresh): (bool, Vec<&mut Finding>) = Default::default();
        for (number, finding) in findings.iter_mut().enumerate() {
            *open.entry(finding.severity).or_default() += 1;
            let same = earlier.get(&Identity::new(finding));
            if let Some(earlier) = same.or_else(|| earlier.get(&Identity::keyless(finding))) {
                let time = std::mem::replace(&mut finding.since, earlier.since);
                if found_the_same(earlier, finding) {
                    finding.actor = earlier.actor.clone();
                    (finding.changed, finding.found_with) = (earlier.changed, earlier.found_with);
                    continue;
                }
                finding.changed = Some(time).filter(|time| *time != earlier.since);
            } else {
                any_new |= number < Limit::Findings.maximum();
            }
            if number < Limit::Findings.maximum() {
                fresh.push(finding);
            }
        }
        let latest = fresh.iter().map(|finding| finding.time()).max();
        for finding in fresh {
            finding.found_with = latest.filter(|latest| *latest != finding.time());
        }
        findings.truncate(Limit::Findings.maximum());
        *check = Check { findings, open, error: None };
        any_new
    }

    pub fn fail(&mut self, source: Source, error: String) {
        self.0.entry(source).or_default().error = Some(error);
    }

    /// For a source that is no longer configured.
    pub fn remove(&mut self, source: Source) {
        self.0.remove(&source);
    }

    /// Drops the checks of schedulers that are not configured. A new one fails until it reports.
    pub fn keep_schedulers(&mut self, configured: &[Source]) {
        self.0.retain(|source, _| Source::OF_READS.contains(source) || configured.contains(source));
        for source in configured {
            if self.get(*source).is_none() {
                self.fail(*source, "not checked yet".into());
            }
        }
    }

    pub fn get(&self, source: Source) -> Option<&Check> {
        self.0.get(&source)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Source, &Check)> {
        self.0.iter().map(|(source, check)| (*source, check))
    }

    /// Of all sources, the worst first.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<&Finding> =
            self.0.values().flat_map(|check| &check.findings).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    pub fn findings_of(&self, source: Source) -> &[Finding] {
        self.get(source).map_or(&[], |check| &check.findings)
    }

    /// The open findings that `accept` can clear, those past the limit too.
    pub fn count_drift(&self) -> usize {
        let checks =
            [Source::Baseline, Source::Path].into_iter().filter_map(|source| self.get(source));
        checks.map(Check::count_open).sum()
    }

    /// Those past the limit too.
    pub fn count_open(&self) -> usize {
        self.0.values().map(Check::count_open).sum()
    }

    pub fn actors_mut(&mut self) -> impl Iterator<Item = &mut Actor> {
        let findings = self.0.values_mut().flat_map(|check| &mut check.findings);
        findings.map(|finding| &mut finding.actor)
    }

    /// What opened, got other values or closed since `earlier`.
    pub fn events_since(&self, earlier: &Self) -> Vec<(FindingEvent, Finding)> {
        let mut events: Vec<(FindingEvent, Finding)> = Vec::new();
        for source in Source::ALL {
            let [before, now] = [earlier, self].map(|checks| checks.findings_of(*source));
            if before == now {
                continue;
            }
            let mut open: HashMap<Identity, &Finding> =
                before.iter().map(|finding| (Identity::new(finding), finding)).collect();
            for finding in now {
                let same = open.remove(&Identity::new(finding));
                let event = match same.or_else(|| open.remove(&Identity::keyless(finding))) {
                    None => FindingEvent::Opened,
                    Some(same) if found_the_same(same, finding) => continue,
                    Some(_) => FindingEvent::Changed,
                };
                events.push((event, finding.clone()));
            }
            let closed = before.iter().filter(|finding| open.contains_key(&Identity::new(finding)));
            events.extend(closed.map(|finding| (FindingEvent::Closed, finding.clone())));
        }
        events
    }

    pub fn past_limit(&self) -> bool {
        self.0.values().any(|check| check.count_open() > check.findings.len())
    }
}

/// A finding's kind, and what it is about.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Keyed(FindingKind, FindingKey),
    /// Release 0.1.0 stored findings as text alone. Each gets its key at the next check.
    Keyless(FindingKind, String),
}

impl Identity {
    fn new(finding: &Finding) -> Self {
        match &finding.key {
            Some(key) => Self::Keyed(finding.kind.clone(), key.clone()),
            None => Self::keyless(finding),
        }
    }

    fn keyless(finding: &Finding) -> Self {
        Self::Keyless(finding.kind.clone(), finding.subject.clone())
    }
}

fn found_the_same(earlier: &Finding, finding: &Finding) -> bool {
    match earlier.key {
        Some(_) => earlier.values == finding.values,
        None => earlier.message == finding.message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::attribution::actor::Cause;
    use crate::model::facts::diff::Values;
    use crate::model::facts::key::{Key, Property};
    use crate::model::facts::value::Value;
    use crate::model::findings::Observed;
    use crate::model::fixture::{at, process};

    fn finding(subject: &str, message: &str, second: i64, comm: &str) -> Finding {
        let cause = Cause { time: at(second), actor: process(comm) };
        Finding::new(
            Source::Baseline,
            "link_changed".into(),
            Severity::Warning,
            subject.into(),
            message.into(),
            cause,
        )
    }

    #[test]
    fn an_open_finding_keeps_its_start_and_its_actor_until_it_changes_again() {
        let mut checks = Checks::restore(vec![finding("eth0 mtu", "1400", 1, "first")]);
        assert!(checks.get(Source::Baseline).unwrap().error.is_some());
        checks.succeed(Source::Baseline, vec![finding("eth0 mtu", "1400", 2, "bystander")]);
        assert_eq!(checks.findings(), [&finding("eth0 mtu", "1400", 1, "first")]);
        checks.succeed(Source::Baseline, vec![finding("eth0 mtu", "1300", 3, "second")]);
        let changed = Finding { changed: Some(at(3)), ..finding("eth0 mtu", "1300", 1, "second") };
        assert_eq!(checks.findings(), [&changed]);
    }

    fn mtu_finding(mtu: u32, words: &str, second: i64, comm: &str) -> Finding {
        let key = FindingKey::Fact(Key::Property("eth0".into(), Property::Mtu));
        let values =
            Values { old: Some(Value::Mtu(1500)), new: Some(Value::Mtu(mtu)), replaced: None };
        finding(words, words, second, comm).about(key, Some(Observed::Drift(values)))
    }

    #[test]
    fn only_a_new_value_changes_the_actor_and_new_words_change_nothing() {
        let mut checks = Checks::restore(vec![mtu_finding(1400, "old words", 1, "first")]);
        checks.succeed(Source::Baseline, vec![mtu_finding(1400, "new words", 2, "bystander")]);
        assert_eq!(checks.findings(), [&mtu_finding(1400, "new words", 1, "first")]);
        checks.succeed(Source::Baseline, vec![mtu_finding(1300, "new words", 3, "second")]);
        let changed = mtu_finding(1300, "new words", 1, "second");
        assert_eq!(checks.findings(), [&Finding { changed: Some(at(3)), ..changed }]);
    }

    #[test]
    fn a_finding_stored_without_a_key_gets_one_and_keeps_its_start_and_actor() {
        let mut checks = Checks::restore(vec![finding("words", "words", 1, "first")]);
        checks.succeed(Source::Baseline, vec![mtu_finding(1400, "words", 2, "bystander")]);
        assert_eq!(checks.findings(), [&mtu_finding(1400, "words", 1, "first")]);
    }

    #[test]
    fn findings_past_the_limit_are_still_counted() {
        let (mut checks, count) = (Checks::default(), Limit::Findings.maximum() + 5);
        checks.succeed(
            Source::Baseline,
            (0..count).map(|n| finding(&n.to_string(), "", 1, "ip")).collect(),
        );
        assert_eq!(checks.findings().len(), Limit::Findings.maximum());
        assert_eq!(checks.get(Source::Baseline).unwrap().open[&Severity::Warning], count);
        assert!(checks.past_limit());
    }
}
