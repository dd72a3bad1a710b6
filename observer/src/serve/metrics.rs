//! A scrape: the counters, and the series that describe one view.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{CounterVec, Encoder, GaugeVec, Opts, Registry, TextEncoder};

use super::alert_details::{AlertDetails, CHANGE_LABELS, FINDING_LABELS};
use super::shape_series::{ShapeSeries, WHOLE_LABELS};
use crate::kernel::event_status::Reason;
use crate::model::checks::finding::Severity;
use crate::model::limits::Limit;
use crate::model::network::BridgeSupport;
use crate::view::View;

pub fn render(counters: &Registry, view: &View) -> Vec<u8> {
    let mut scrape = Scrape(counters.gather());
    scrape.daemon(view);
    scrape.findings(view);
    scrape.alert_details(AlertDetails::of(view));
    if view.has_network() {
        scrape.network(view);
        scrape.declared(view);
        scrape.shape(ShapeSeries::of(view));
    }
    let mut families = scrape.0;
    families.retain(|family| !family.get_metric().is_empty());
    families.sort_by(|a, b| a.name().cmp(b.name()));
    let mut text: Vec<u8> = Vec::new();
    if let Err(error) = TextEncoder::new().encode(&families, &mut text) {
        log::error!("cannot encode the metrics: {error}");
    }
    text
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

fn flag(condition: bool) -> f64 {
    u8::from(condition).into()
}

fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

struct Scrape(Vec<MetricFamily>);

impl Scrape {
    /// Adds a metric, which is a counter if its name says so.
    fn add<const N: usize, L: AsRef<str> + std::fmt::Debug>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        series: impl IntoIterator<Item = ([L; N], f64)>,
    ) {
        let (options, series) = (
            Opts::new(name, help).namespace("netdrift"),
            series.into_iter().take(Limit::Series.most()),
        );
        let families = if name.ends_with("_total") {
            CounterVec::new(options, &labels).map(|counters| {
                series
                    .for_each(|(values, count)| counters.with_label_values(&values).inc_by(count));
                counters.collect()
            })
        } else {
            GaugeVec::new(options, &labels).map(|gauges| {
                series.for_each(|(values, value)| gauges.with_label_values(&values).set(value));
                gauges.collect()
            })
        };
        for mut family in families.into_iter().flatten() {
            family.mut_metric().sort_by_cached_key(|metric| {
                metric.get_label().iter().map(|label| label.value().to_owned()).collect::<Vec<_>>()
            });
            self.0.push(family);
        }
    }

    fn add_one(&mut self, name: &str, help: &str, value: f64) {
        self.add::<0, &str>(name, help, [], [([], value)]);
    }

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
        let findings = view.checks.findings().into_iter();
        let texts = findings.map(|finding| {
            ([finding.source.as_str(), &finding.kind, &finding.subject, finding.actor.label()], 1.0)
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

    fn shape(&mut self, ShapeSeries { whole, parts, facts }: ShapeSeries) {
        self.add(
            "shape_info",
            "The fingerprints of what the node should share with its group, whole and by part.",
            WHOLE_LABELS,
            whole.map(|labels| (labels, 1.0)),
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

    fn network(&mut self, view: &View) {
        let (snapshot, network) = (&view.snapshot, &view.network);
        self.add(
            "fingerprint_info",
            "The network's fingerprint.",
            ["fingerprint"],
            [([&snapshot.fingerprint], 1.0)],
        );
        let sections = snapshot.sections.iter();
        self.add(
            "section_info",
            "Each section's fingerprint.",
            ["section", "fingerprint"],
            sections.clone().map(|(name, section)| ([name.as_str(), &section.fingerprint], 1.0)),
        );
        self.add(
            "section_success",
            "Whether all of a section could be read.",
            ["section"],
            sections.map(|(name, section)| ([name.as_str()], flag(section.error.is_none()))),
        );
        let bridge = BridgeSupport::ALL
            .iter()
            .map(|state| ([state.as_str()], flag(*state == snapshot.bridge)));
        self.add("bridge_support", "1 for the present state of bridge support.", ["state"], bridge);
        let up = snapshot.links.iter().map(|link| ([link.name.as_str()], flag(link.usable)));
        self.add("link_up", "Whether a link is up, with carrier if it needs one.", ["device"], up);
        let addresses = snapshot.links.iter().flat_map(|link| {
            link.addresses.iter().map(|address| ([link.name.as_str(), address], 1.0))
        });
        self.add(
            "address_info",
            "The addresses that the fingerprint covers.",
            ["device", "address"],
            addresses,
        );
        let exits = snapshot.egress.families().into_iter().filter_map(|(family, exit)| {
            let source = exit?.source.map(|source| source.to_string()).unwrap_or_default();
            Some(([family.to_owned(), exit?.device.to_string(), source], 1.0))
        });
        self.add(
            "egress_info",
            "Where traffic to the Internet would leave.",
            ["family", "device", "source"],
            exits,
        );

        let mut paths: BTreeMap<[&str; 2], bool> = BTreeMap::new();
        for path in snapshot.paths.iter().filter(|path| path.is_prominent()) {
            *paths.entry([path.purpose.as_str(), &path.destination]).or_insert(true) &=
                path.reachable;
        }
        self.add(
            "path_reachable",
            "Whether the Internet, a name server or a watched destination has a usable route.",
            ["purpose", "destination"],
            paths.into_iter().map(|(labels, reachable)| (labels, flag(reachable))),
        );

        let links: Vec<_> = view.coverage.links(network).collect();
        let flaps = links
            .iter()
            .filter(|link| view.coverage.needs_carrier(link))
            .map(|link| ([link.name.as_str()], link.carrier_changes.into()));
        self.add(
            "carrier_changes_total",
            "The kernel's count of a link's carrier changes.",
            ["device"],
            flaps,
        );
        let expiries = links.iter().flat_map(|link| {
            let covered = network.addresses_on(link.id).filter(|address| {
                address.is_lasting() && !view.config.scope.ignores_address(address.ip())
            });
            covered.filter_map(|address| {
                let expiry = view.last_read.as_second() + i64::from(address.valid_for?);
                Some(([link.name.to_string(), address.id.cidr.to_string()], expiry as f64))
            })
        });
        self.add(
            "address_expiry_timestamp_seconds",
            "When an address goes unless it is renewed.",
            ["device", "address"],
            expiries,
        );
    }

    fn declared(&mut self, view: &View) {
        let (declared, resolved) = (&view.config.scope.declared, &view.resolved);
        let ready = resolved.networks.iter().map(|network| ([&network.name], flag(network.ready)));
        self.add(
            "network_ready",
            "Whether a declared network has a usable address.",
            ["network"],
            ready,
        );
        let floating = resolved.floating.iter().map(|state| {
            (
                [
                    state.floating.name.clone(),
                    state.floating.address.to_string(),
                    state.floating.mode.to_string(),
                ],
                state.held,
            )
        });
        let labels = ["floating", "address", "mode"];
        self.add(
            "floating_info",
            "The declared floating addresses.",
            labels,
            floating.clone().map(|(values, _)| (values, 1.0)),
        );
        let held = floating.filter_map(|(values, held)| Some((values, flag(held?))));
        self.add("floating_held", "Whether this node holds a floating address.", labels, held);
        let missing: Vec<&String> = declared.missing_plugins(&view.network).collect();
        let plugins = declared
            .cni_plugins
            .iter()
            .map(|plugin| ([format!("cni:{plugin}")], flag(!missing.contains(&plugin))));
        let bridge = declared
            .bridge
            .then(|| (["bridge".to_owned()], flag(!declared.bridge_is_missing(&view.network))));
        self.add(
            "requirement_met",
            "Whether something under [require] is there.",
            ["requirement"],
            bridge.into_iter().chain(plugins),
        );
    }
}
