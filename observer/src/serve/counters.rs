//! The metrics that do not come from a view: counters, and gauges that are set from outside the
//! daemon's loop.

use prometheus::core::{Atomic, Collector, GenericCounterVec};
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, Result};

use super::process_series::ProcessSeries;
use crate::model::baseline::acceptance::Acceptor;
use crate::model::event::EventKind;
use crate::model::facts::key::Object;
use crate::sections;
use crate::store::StoredFile;

#[derive(Clone)]
pub struct Counters {
    pub registry: Registry,
    pub events: IntCounterVec,
    pub events_lost: IntCounter,
    pub changes: IntCounterVec,
    pub transient_changes: IntCounterVec,
    pub accepts: IntCounterVec,
    pub reads: IntCounter,
    pub read_failures: IntCounter,
    pub full_dumps: IntCounter,
    pub dump_retries: IntCounter,
    pub decode_errors: IntCounter,
    pub store_success: IntGaugeVec,
    pub reload_success: IntGauge,
    pub action_runs: IntCounterVec,
    pub action_success: IntGaugeVec,
    pub nomad_repairs: IntCounterVec,
}

fn register<T: Collector + Clone + 'static>(registry: &Registry, metric: Result<T>) -> Result<T> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

/// Creates a series for each label value, so that Prometheus sees its first increase.
fn start_at_zero<'a, P: Atomic>(
    counters: &GenericCounterVec<P>,
    labels: impl IntoIterator<Item = &'a str>,
) {
    for label in labels {
        counters.with_label_values(&[label]);
    }
}

impl Counters {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str| register(&registry, IntCounter::new(name, help));
        let counters = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauges = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels))
        };
        let all = Self {
            events: counters(
                "netdrift_events_total",
                "Events received from the kernel.",
                &["object"],
            )?,
            events_lost: counter(
                "netdrift_events_lost_total",
                "Events that the kernel had no room to queue.",
            )?,
            changes: counters(
                "netdrift_changes_total",
                "Settled changes to what is covered.",
                &["object"],
            )?,
            transient_changes: counters(
                "netdrift_transient_changes_total",
                "Changes undone before the network settled.",
                &["object"],
            )?,
            accepts: counters(
                "netdrift_accepts_total",
                "Accepts of drift, and reverts of them.",
                &["by"],
            )?,
            reads: counter("netdrift_reads_total", "Reads of the network.")?,
            read_failures: counter("netdrift_read_failures_total", "Reads that failed.")?,
            full_dumps: counter("netdrift_table_walks_total", "Whole dumps of a large table.")?,
            dump_retries: counter(
                "netdrift_dump_retries_total",
                "Dumps that a concurrent change interrupted.",
            )?,
            decode_errors: counter(
                "netdrift_decode_errors_total",
                "Kernel messages that could not be decoded.",
            )?,
            store_success: gauges(
                "netdrift_store_success",
                "Whether the last write to a file succeeded.",
                &["file"],
            )?,
            reload_success: register(
                &registry,
                IntGauge::new(
                    "netdrift_config_reload_success",
                    "Whether the last config reload succeeded.",
                ),
            )?,
            action_runs: counters(
                "netdrift_action_runs_total",
                "Runs of an action.",
                &["action", "result"],
            )?,
            action_success: gauges(
                "netdrift_action_success",
                "Whether an action's last run succeeded.",
                &["action"],
            )?,
            nomad_repairs: counters(
                "netdrift_nomad_repairs_total",
                "Attempts to repair Nomad's view.",
                &["action", "result"],
            )?,
            registry: registry.clone(),
        };
        registry.register(Box::new(ProcessSeries::new()?))?;
        start_at_zero(&all.events, EventKind::ALL.iter().map(|kind| kind.as_str()));
        start_at_zero(&all.accepts, Acceptor::ALL.iter().map(|by| by.as_str()));
        let announced =
            [Object::Link, Object::Address, Object::Route, Object::Rule, Object::Setting];
        let announced = || announced.iter().map(Object::as_str);
        let collected =
            sections::ALL.iter().map(|section| Object::of_section(&section.name().into()));
        let collected: Vec<Object> =
            collected.filter(|object| matches!(object, Object::Section(_))).collect();
        start_at_zero(&all.changes, announced().chain([Object::Path.as_str()]));
        start_at_zero(&all.changes, collected.iter().map(Object::as_str));
        // Only what the kernel announces can be seen to change and change back.
        start_at_zero(
            &all.transient_changes,
            announced().chain([EventKind::Sysctl, EventKind::Neighbour].map(EventKind::as_str)),
        );
        for file in StoredFile::ALL {
            all.store_success.with_label_values(&[file.as_str()]).set(1);
        }
        all.reload_success.set(1);
        Ok(all)
    }
}
