//! Renders a scrape, which consists of the counters and of the series that describe one view.

use std::collections::BTreeSet;

use prometheus::Registry;
use prometheus::proto::MetricFamily;

use super::alert_details::{AlertDetails, CHANGE_LABELS, FINDING_LABELS};
use super::messages::{MESSAGE_LABELS, messages};
use super::scrape::{Scrape, encode, flag, seconds};
use super::shape_series::{ShapeSeries, shape_info_labels};
use crate::checks;
use crate::kernel::event_status::{Hook, Reason};
use crate::model::findings::Finding;
use crate::model::findings::kind::{Severity, Source};
use crate::model::limits::Limit;
use crate::view::View;

/// Returns a whole scrape: the counters' present values, followed by the output of `render`.
pub(super) fn with_counters(counters: &Registry, view_metrics: &[u8]) -> Vec<u8> {
    let families = counters.gather();
    let failures = failures(&families);
    [&encode(families), &failures, view_metrics].concat()
}

/// Renders a series for each `netdrift_OPERATION_success` that is 0. Like `netdrift_problem_info`, it
/// spares a rule the series of healthy nodes.
fn failures(families: &[MetricFamily]) -> Vec<u8> {
    let mut failed: Vec<[&str; 3]> = Vec::new();
    for family in families {
        let name = family.name().trim_start_matches("netdrift_");
        let Some(operation) = name.strip_suffix("_success") else { continue };
        for series in family.get_metric().iter().filter(|all| all.get_gauge().get_value() == 0.0) {
            let label = |name: &str| {
                let found = series.get_label().iter().find(|label| label.name() == name);
                found.map_or("", |label| label.value())
            };
            failed.push([operation, label("file"), label("action")]);
        }
    }
    // This runs at every scrape, and even an empty metric takes time to make.
    if failed.is_empty() {
        return Vec::new();
    }
    let mut scrape = Scrape::default();
    scrape.add(
        "failure_info",
        "Each write, reload or action whose last attempt failed.",
        ["operation", "file", "action"],
        failed.into_iter().map(|labels| (labels, 1.0)),
    );
    scrape.into_text()
}

/// Renders the series that describe a view. They depend on nothing else, so the result can be
/// reused until the next view.
pub(super) fn render(view: &View) -> Vec<u8> {
    let mut scrape = Scrape::default();
    scrape.daemon(view);
    scrape.findings(view);
    scrape.problems(view);
    scrape.alert_details(AlertDetails::new(view));
    scrape.add(
        "change_timestamp_seconds",
        "When each of the latest changes with open findings was made, with the text of its message.",
        MESSAGE_LABELS,
        messages(view).into_iter().map(|(labels, time)| (labels, time.as_second() as f64)),
    );
    if view.has_network() {
        scrape.network(view);
        scrape.declared(view);
        scrape.shape(ShapeSeries::new(view));
    }
    scrape.into_text()
}

/// Whether some metric has more series than a scrape shows.
pub fn is_capped(view: &View) -> bool {
    let links = &view.snapshot.links;
    let findings = view.checks.iter().map(|(_, check)| check.findings.len()).sum();
    let paths = view.snapshot.paths.iter().filter(|path| path.is_prominent()).count();
    [links.len(), links.iter().map(|link| link.addresses.len()).sum(), findings, paths]
        .into_iter()
        .any(|count| Limit::Series.check(count).is_err())
}

impl Scrape {
    fn daemon(&mut self, view: &View) {
        let events = &view.events;
        self.add(
            "build_info",
            "The version of netdrift.",
            ["version"],
            [([env!("CARGO_PKG_VERSION")], 1.0)],
        );
        let source = [events.source.as_str(), events.reason.map_or("", Reason::as_str)];
        self.add(
            "event_source_info",
            "Where events come from, and why not from eBPF.",
            ["source", "reason"],
            [(source, 1.0)],
        );
        let hooks =
            events.hooks.iter().map(|(hook, status)| ([hook.as_str()], flag(status.attached)));
        self.add("ebpf_attached", "Whether an eBPF hook is attached.", ["hook"], hooks);
        let limits = Limit::ALL
            .iter()
            .map(|limit| ([limit.as_str()], flag(view.limits_exceeded.contains(limit))));
        self.add(
            "limit_exceeded",
            "Whether the node is past one of netdrift's limits.",
            ["limit"],
            limits,
        );
        self.add_one(
            "last_read_timestamp_seconds",
            "When the network was last read successfully.",
            seconds(view.last_read),
        );
        self.add_one(
            "last_change_timestamp_seconds",
            "When the fingerprint last changed, or 0.",
            view.last_change.map_or(0.0, seconds),
        );
        self.add_one(
            "fingerprint_changes_total",
            "Changes of the fingerprint.",
            view.fingerprint_changes as f64,
        );
        self.add_one(
            "drift_changes_total",
            "Settled changes that opened, altered or closed drift other than a new link.",
            view.drift_changes as f64,
        );
    }

    fn findings(&mut self, view: &View) {
        let baseline = view
            .baseline
            .iter()
            .map(|baseline| ([baseline.fingerprint.as_str(), baseline.state.as_str()], 1.0));
        self.add(
            "baseline_info",
            "The baseline's fingerprint.",
            ["fingerprint", "state"],
            baseline,
        );
        let checks = view
            .checks
            .iter()
            .map(|(source, check)| ([source.as_str()], flag(check.error.is_none())));
        self.add(
            "check_success",
            "Whether the last check against a source could be made.",
            ["source"],
            checks,
        );
        let open = view.checks.iter().flat_map(|(source, check)| {
            Severity::ALL.iter().map(move |severity| {
                (
                    [source.as_str(), severity.as_str()],
                    check.open.get(severity).map_or(0.0, |count| *count as f64),
                )
            })
        });
        self.add("findings", "Open findings.", ["source", "severity"], open);
        let kernel_findings = view.checks.findings_of(Source::Kernel);
        let by_kind =
            checks::ALL.iter().filter(|check| check.source == Source::Kernel).flat_map(|check| {
                let kind = check.finding_kind();
                Severity::ALL.iter().map(move |severity| {
                    let open = kernel_findings
                        .iter()
                        .filter(|finding| finding.kind == kind && finding.severity == *severity);
                    ([check.kind, severity.as_str()], open.count() as f64)
                })
            });
        self.add(
            "kernel_findings",
            "Open findings of each health check.",
            ["kind", "severity"],
            by_kind,
        );
        let texts = view.checks.findings().into_iter().map(|finding| {
            let Finding { source, kind, subject, actor, .. } = finding;
            ([source.to_string(), kind.to_string(), subject.clone(), actor.label().to_owned()], 1.0)
        });
        self.add(
            "finding_info",
            "The worst open findings, for the texts of alerts.",
            ["source", "kind", "subject", "actor"],
            texts,
        );
    }

    /// Repeats what other metrics say is wrong. Those have series on a healthy node too, and a
    /// Prometheus rule pays for each series that it selects.
    fn problems(&mut self, view: &View) {
        let any_finding = (view.checks.count_open() > 0).then_some(["findings", "", "", ""]);
        let faults = view.checks.findings_of(Source::Kernel);
        let kinds: Vec<String> = faults.iter().map(|fault| fault.kind.to_string()).collect();
        let faults = (faults.iter().zip(&kinds))
            .map(|(fault, kind)| [kind, fault.source.as_str(), fault.severity.as_str(), ""]);
        let failed = view.checks.iter().filter(|(_, check)| check.error.is_some());
        let failed = failed.map(|(source, _)| ["check", source.as_str(), "", ""]);
        let limits = view.limits_exceeded.iter().map(|limit| ["limit", "", "", limit.as_str()]);
        // Only the filter counts, because some healthy kernels lack a notifier hook and netdrift works
        // without those. `--events netlink` switches eBPF off on purpose.
        let lacks_ebpf = view.events.reason != Some(Reason::Configured)
            && view.events.hooks.get(&Hook::Filter).is_some_and(|filter| !filter.attached);
        let ebpf = lacks_ebpf.then_some(["ebpf", "", "", ""]);
        let problems: BTreeSet<[&str; 4]> =
            any_finding.into_iter().chain(faults).chain(failed).chain(limits).chain(ebpf).collect();
        self.add(
            "problem_info",
            "What is wrong with the node. A healthy node has no series.",
            ["problem", "source", "severity", "limit"],
            problems.into_iter().map(|labels| (labels, 1.0)),
        );
    }

    fn alert_details(&mut self, AlertDetails { changes, findings }: AlertDetails) {
        self.add(
            "change_findings",
            "Open findings from each of the latest changes.",
            CHANGE_LABELS,
            changes.into_iter().map(|(labels, count)| (labels, count as f64)),
        );
        self.add(
            "finding_timestamp_seconds",
            "When each of the worst and latest differences from the baseline was made.",
            FINDING_LABELS,
            findings.into_iter().map(|(labels, time)| (labels, time.as_second() as f64)),
        );
    }

    fn shape(&mut self, ShapeSeries { info, parts, facts }: ShapeSeries) {
        self.add(
            "shape_info",
            "The fingerprints of what the node should share with its group, whole and by part.",
            shape_info_labels(),
            info.map(|labels| (labels, 1.0)),
        );
        self.add(
            "shape_part_info",
            "The fingerprint of each part of the shape.",
            ["fleet_group", "part", "fingerprint"],
            parts.into_iter().map(|labels| (labels, 1.0)),
        );
        self.add(
            "shape_fact_info",
            "What each part of the shape holds, for the texts of alerts.",
            ["fleet_group", "part", "fact"],
            facts.into_iter().map(|labels| (labels, 1.0)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serve::counters::Counters;

    #[test]
    fn a_failed_write_has_a_series_until_a_write_succeeds() {
        let counters = Counters::new().unwrap();
        let scrape = || String::from_utf8(with_counters(&counters.registry, b"")).unwrap();
        let history = counters.store_success.with_label_values(&["history"]);
        history.set(0);
        let failure = r#"netdrift_failure_info{action="",file="history",operation="store"} 1"#;
        assert!(scrape().lines().any(|line| line == failure), "{}", scrape());
        history.set(1);
        assert!(!scrape().contains("netdrift_failure_info"));
    }
}
