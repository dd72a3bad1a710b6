//! Renders a scrape, which consists of the counters and of the series that describe one view.

use jiff::Timestamp;
use prometheus::Registry;

use super::alert_details::{AlertDetails, CHANGE_LABELS, FINDING_LABELS};
use super::messages::{MESSAGE_LABELS, messages};
use super::scrape::{Scrape, encode, flag};
use super::shape_series::{ShapeSeries, shape_info_labels};
use crate::checks;
use crate::kernel::event_status::Reason;
use crate::model::findings::Finding;
use crate::model::findings::kind::{Severity, Source};
use crate::model::limits::Limit;
use crate::view::View;

/// Returns a whole scrape: the counters' present values, followed by the output of `render`.
pub(super) fn with_counters(counters: &Registry, view_metrics: &[u8]) -> Vec<u8> {
    [&encode(counters.gather()), view_metrics].concat()
}

/// Renders the series that describe a view. They depend on nothing else, so the result can be
/// reused until the next view.
pub(super) fn render(view: &View) -> Vec<u8> {
    let mut scrape = Scrape::default();
    scrape.daemon(view);
    scrape.findings(view);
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

fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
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
