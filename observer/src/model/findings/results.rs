//! The open findings of each source, and whether that source could be checked.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::changes::{assign_signatures, assign_times};
use super::kind::{FindingKind, Severity, Source};
use super::{Finding, FindingKey};
use crate::model::attribution::actor::Actor;
use crate::model::limits::Limit;
use crate::model::network::listing::differing;
use crate::model::shared::SharedList;
use crate::model::words::words;

words! {
    FindingEvent { Opened = "finding_opened", Changed = "finding_changed", Closed = "finding_closed" }
}

/// The outcome of comparing the network with one source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceResult {
    /// The open findings, the worst first, up to `Limit::Findings`. Views share them.
    pub findings: Arc<Vec<Finding>>,
    /// The number of open findings of each severity, including those past the limit.
    pub open: BTreeMap<Severity, usize>,
    /// Why the check failed. `findings` is then from the last check that succeeded.
    pub error: Option<String>,
}

impl SourceResult {
    fn count_open(&self) -> usize {
        self.open.values().sum()
    }
}

/// The latest outcome for each source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceResults(BTreeMap<Source, SourceResult>);

impl SourceResults {
    /// Restores the findings from before a restart. They stay open, and their source shows as
    /// failed, until it has been checked again. Their times are left as they are, since alerts are
    /// told apart by them.
    pub fn restore(findings: Vec<Finding>) -> Self {
        let mut checks = Self::default();
        for finding in findings {
            let check = checks.0.entry(finding.source).or_default();
            check.error.get_or_insert_with(|| "not checked since netdrift started".into());
            *check.open.entry(finding.severity).or_default() += 1;
            Arc::make_mut(&mut check.findings).push(finding);
        }
        checks
    }

    /// Replaces a source's findings. A finding that was already open keeps its start, and also its
    /// actor unless its values changed. Returns whether any finding within the limit is new.
    pub fn set_findings(&mut self, source: Source, mut findings: Vec<Finding>) -> bool {
        let before = self.0.remove(&source).unwrap_or_default();
        let earlier: HashMap<Identity, &Finding> =
            before.findings.iter().map(|finding| (Identity::new(finding), finding)).collect();
        let mut open: BTreeMap<Severity, usize> = BTreeMap::new();
        // This sort moves only positions about, and so needs no second copy of thousands of findings.
        findings.sort_by_cached_key(|finding| finding.severity);
        let mut seen: HashSet<Identity> = HashSet::new();
        findings.retain(|finding| seen.insert(Identity::new(finding)));
        drop(seen);
        let (mut any_new, mut opened_or_changed): (bool, Vec<&mut Finding>) = Default::default();
        for (index, finding) in findings.iter_mut().enumerate() {
            *open.entry(finding.severity).or_default() += 1;
            let same = earlier.get(&Identity::new(finding));
            if let Some(earlier) = same.or_else(|| earlier.get(&Identity::keyless(finding))) {
                let time = std::mem::replace(&mut finding.since, earlier.since);
                if has_same_values(earlier, finding) || has_no_new_line(earlier, finding) {
                    (finding.actor, finding.changed) = (earlier.actor.clone(), earlier.changed);
                } else {
                    finding.changed = Some(time).filter(|time| *time != earlier.since);
                }
                // An outage that goes on is one outage, whatever else is changed meanwhile.
                let is_same_outage = earlier.severity.max(finding.severity) == Severity::Critical;
                if is_same_outage || finding.time() == earlier.time() {
                    finding.found_with =
                        Some(earlier.change_time()).filter(|time| *time != finding.time());
                    finding.signature = earlier.signature.clone();
                    continue;
                }
            } else {
                any_new |= index < Limit::Findings.maximum();
            }
            if index < Limit::Findings.maximum() {
                opened_or_changed.push(finding);
            }
        }
        let others = self.findings();
        assign_times(opened_or_changed, &others);
        findings.truncate(Limit::Findings.maximum());
        assign_signatures(&mut findings, &others);
        findings.shrink_to_fit();
        let findings = Arc::new(findings);
        self.0.insert(source, SourceResult { findings, open, error: None });
        any_new
    }

    /// Takes these as the findings from which the source's next check keeps starts and actors. Of
    /// two with one identity, the first counts.
    pub fn reopen(&mut self, source: Source, findings: Vec<Finding>) {
        self.0.entry(source).or_default().findings = Arc::new(findings.into_iter().rev().collect());
    }

    /// Marks a source's check as failed. Its findings stay open.
    pub fn fail(&mut self, source: Source, error: String) {
        self.0.entry(source).or_default().error = Some(error);
    }

    /// Drops the check of a source that is switched off.
    pub fn remove(&mut self, source: Source) {
        self.0.remove(&source);
    }

    /// Drops the checks of schedulers that are not configured. A newly configured scheduler's check
    /// shows as failed until its first report.
    pub fn keep_schedulers(&mut self, configured: &[Source]) {
        self.0.retain(|source, _| {
            Source::CHECKED_AT_EACH_READ.contains(source) || configured.contains(source)
        });
        for source in configured {
            if self.get(*source).is_none() {
                self.fail(*source, "not checked yet".into());
            }
        }
    }

    pub fn get(&self, source: Source) -> Option<&SourceResult> {
        self.0.get(&source)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Source, &SourceResult)> {
        self.0.iter().map(|(source, check)| (*source, check))
    }

    /// The findings of all sources, the worst first.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<&Finding> =
            self.0.values().flat_map(|check| &*check.findings).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    pub fn findings_of(&self, source: Source) -> &[Finding] {
        self.get(source).map_or(&[], |check| &check.findings)
    }

    /// The number of open findings that `accept` can clear, including those past the limit.
    pub fn count_drift(&self) -> usize {
        let checks =
            [Source::Baseline, Source::Path].into_iter().filter_map(|source| self.get(source));
        let faults = self.findings_of(Source::Path).iter().filter(|finding| !finding.is_drift());
        checks.map(SourceResult::count_open).sum::<usize>().saturating_sub(faults.count())
    }

    /// The number of open findings, including those past the limit.
    pub fn count_open(&self) -> usize {
        self.0.values().map(SourceResult::count_open).sum()
    }

    /// The findings of one source, to be changed, and those of another.
    pub fn findings_mut(&mut self, source: Source, other: Source) -> (&mut [Finding], &[Finding]) {
        let (mut own, mut others): (&mut [Finding], &[Finding]) = Default::default();
        for (known, check) in &mut self.0 {
            if *known == source {
                own = Arc::make_mut(&mut check.findings).as_mut_slice();
            } else if *known == other {
                others = &check.findings;
            }
        }
        (own, others)
    }

    /// The findings of all sources, in no order, as a list that shares them.
    pub fn shared(&self) -> SharedList<Finding> {
        SharedList::of_parts(self.0.values().map(|check| check.findings.clone()))
    }

    /// The actors of each source that has one which `is_wanted`. The other sources' findings stay shared.
    pub fn actors_mut(
        &mut self,
        is_wanted: impl Fn(&Actor) -> bool,
    ) -> impl Iterator<Item = &mut Actor> {
        let checks = self.0.values_mut();
        let checks = checks
            .filter(move |check| check.findings.iter().any(|finding| is_wanted(&finding.actor)));
        let findings = checks.flat_map(|check| Arc::make_mut(&mut check.findings));
        findings.map(|finding| &mut finding.actor)
    }

    /// The findings that opened, changed their values or closed since `earlier`.
    pub fn events_since<'a>(&'a self, earlier: &'a Self) -> Vec<(FindingEvent, &'a Finding)> {
        let mut events: Vec<(FindingEvent, &Finding)> = Vec::new();
        for source in Source::ALL {
            let (before, now) = (earlier.findings_of(*source), self.findings_of(*source));
            if before == now {
                continue;
            }
            let mut open: HashMap<Identity, &Finding> =
                before.iter().map(|finding| (Identity::new(finding), finding)).collect();
            for finding in now {
                let same = open.remove(&Identity::new(finding));
                let event = match same.or_else(|| open.remove(&Identity::keyless(finding))) {
                    None => FindingEvent::Opened,
                    Some(same) if has_same_values(same, finding) => continue,
                    Some(_) => FindingEvent::Changed,
                };
                events.push((event, finding));
            }
            let closed = before.iter().filter(|finding| open.contains_key(&Identity::new(finding)));
            events.extend(closed.map(|finding| (FindingEvent::Closed, finding)));
        }
        events
    }

    /// Whether any source has more open findings than it lists.
    pub fn past_limit(&self) -> bool {
        self.0.values().any(|check| check.count_open() > check.findings.len())
    }
}

/// What makes two findings the same: their kind, and what they are about.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Keyed(FindingKind, FindingKey),
    /// A stored finding that has no key is identified by its subject until the next check.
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

/// Whether each line that differs from the baseline did so before. Whoever has only mended a part of
/// a chain, or added a line that joined the baseline, is not to blame for the rest.
fn has_no_new_line(earlier: &Finding, finding: &Finding) -> bool {
    let known: HashSet<&str> = differing(&earlier.diff).collect();
    !finding.diff.is_empty() && differing(&finding.diff).all(|line| known.contains(line))
}

/// Whether a finding reports the same as before. A keyless finding is compared by its message.
fn has_same_values(earlier: &Finding, finding: &Finding) -> bool {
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

    fn unsigned(checks: &SourceResults) -> Vec<Finding> {
        let findings = checks.findings().into_iter().cloned();
        findings.map(|finding| Finding { signature: None, ..finding }).collect()
    }

    #[test]
    fn an_open_finding_keeps_its_start_and_its_actor_until_it_changes_again() {
        let mut checks = SourceResults::restore(vec![finding("eth0 mtu", "1400", 1, "first")]);
        assert!(checks.get(Source::Baseline).unwrap().error.is_some());
        checks.set_findings(Source::Baseline, vec![finding("eth0 mtu", "1400", 2, "bystander")]);
        assert_eq!(unsigned(&checks), [finding("eth0 mtu", "1400", 1, "first")]);
        checks.set_findings(Source::Baseline, vec![finding("eth0 mtu", "1300", 3, "second")]);
        let changed = Finding { changed: Some(at(3)), ..finding("eth0 mtu", "1300", 1, "second") };
        assert_eq!(unsigned(&checks), [changed]);
    }

    fn mtu_finding(mtu: u32, words: &str, second: i64, comm: &str) -> Finding {
        let key = FindingKey::Fact(Key::Property("eth0".into(), Property::Mtu));
        let values =
            Values { old: Some(Value::Mtu(1500)), new: Some(Value::Mtu(mtu)), replaced: None };
        finding(words, words, second, comm).with_key(key, Some(Observed::Drift(values)))
    }

    #[test]
    fn only_a_new_value_changes_the_actor_and_new_words_change_nothing() {
        let mut checks = SourceResults::restore(vec![mtu_finding(1400, "old words", 1, "first")]);
        checks.set_findings(Source::Baseline, vec![mtu_finding(1400, "new words", 2, "bystander")]);
        assert_eq!(unsigned(&checks), [mtu_finding(1400, "new words", 1, "first")]);
        checks.set_findings(Source::Baseline, vec![mtu_finding(1300, "new words", 3, "second")]);
        let changed = mtu_finding(1300, "new words", 1, "second");
        assert_eq!(unsigned(&checks), [Finding { changed: Some(at(3)), ..changed }]);
    }

    #[test]
    fn a_finding_stored_without_a_key_gets_one_and_keeps_its_start_and_actor() {
        let mut checks = SourceResults::restore(vec![finding("words", "words", 1, "first")]);
        checks.set_findings(Source::Baseline, vec![mtu_finding(1400, "words", 2, "bystander")]);
        assert_eq!(unsigned(&checks), [mtu_finding(1400, "words", 1, "first")]);
    }

    #[test]
    fn a_restart_keeps_each_finding_with_the_change_that_it_came_from() {
        let all = [("a", 1), ("b", 2), ("c", 3)].map(|(name, time)| finding(name, "", time, "ip"));
        let mut checks = SourceResults::default();
        checks.set_findings(Source::Baseline, all[..2].to_vec());
        checks.set_findings(Source::Baseline, all.to_vec());
        let mut checks = SourceResults::restore(checks.findings_of(Source::Baseline).to_vec());
        checks.set_findings(Source::Baseline, all.to_vec());
        let times: Vec<_> = checks.findings().into_iter().map(Finding::change_time).collect();
        assert_eq!(times, [at(2), at(2), at(3)]);
    }

    #[test]
    fn findings_past_the_limit_are_still_counted() {
        let (mut checks, count) = (SourceResults::default(), Limit::Findings.maximum() + 5);
        checks.set_findings(
            Source::Baseline,
            (0..count).map(|n| finding(&n.to_string(), "", 1, "ip")).collect(),
        );
        assert_eq!(checks.findings().len(), Limit::Findings.maximum());
        assert_eq!(checks.get(Source::Baseline).unwrap().open[&Severity::Warning], count);
        assert!(checks.past_limit());
    }
}
