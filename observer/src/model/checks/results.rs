//! The open findings of each source, and whether its check could be made.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::finding::{Finding, Severity, Source};
use crate::model::limits::Limit;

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
    pub fn succeed(&mut self, source: Source, mut findings: Vec<Finding>) {
        let check = self.0.entry(source).or_default();
        let earlier: HashMap<(&str, &str), &Finding> = check
            .findings
            .iter()
            .map(|finding| ((finding.kind.as_str(), finding.subject.as_str()), finding))
            .collect();
        let mut open: BTreeMap<Severity, usize> = BTreeMap::new();
        findings.sort_by_key(|finding| finding.severity);
        let mut seen = HashSet::new();
        findings.retain(|finding| seen.insert((finding.kind.clone(), finding.subject.clone())));
        for finding in &mut findings {
            *open.entry(finding.severity).or_default() += 1;
            if let Some(earlier) = earlier.get(&(finding.kind.as_str(), finding.subject.as_str())) {
                finding.since = earlier.since;
                if finding.message == earlier.message {
                    finding.actor = earlier.actor.clone();
                }
            }
        }
        findings.truncate(Limit::Findings.most());
        *check = Check { findings, open, error: None };
    }

    pub fn fail(&mut self, source: Source, error: String) {
        self.0.entry(source).or_default().error = Some(error);
    }

    /// For a source that is no longer configured.
    pub fn remove(&mut self, source: Source) {
        self.0.remove(&source);
    }

    /// Drops the checks of schedulers that are not configured. A new one fails until it reports.
    pub(crate) fn keep_schedulers(&mut self, configured: &[Source]) {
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

    pub fn past_limit(&self) -> bool {
        self.0.values().any(|check| check.open.values().sum::<usize>() > check.findings.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::attribution::cause::Cause;
    use crate::model::fixture::{at, process};

    fn finding(subject: &str, message: &str, second: i64, comm: &str) -> Finding {
        let cause = Cause { time: at(second), actor: process(comm) };
        Finding::new(
            Source::Baseline,
            "link_changed",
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
        assert_eq!(checks.findings(), [&finding("eth0 mtu", "1300", 1, "second")]);
    }

    #[test]
    fn findings_past_the_limit_are_still_counted() {
        let (mut checks, count) = (Checks::default(), Limit::Findings.most() + 5);
        checks.succeed(
            Source::Baseline,
            (0..count).map(|n| finding(&n.to_string(), "", 1, "ip")).collect(),
        );
        assert_eq!(checks.findings().len(), Limit::Findings.most());
        assert_eq!(checks.get(Source::Baseline).unwrap().open[&Severity::Warning], count);
        assert!(checks.past_limit());
    }
}
