//! The metrics that do not come from a view: counters, and gauges that are set from outside the
//! daemon's loop.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use prometheus::core::{Atomic, Collector, Desc, GenericCounterVec};
use prometheus::proto::MetricFamily;
use prometheus::{
    GaugeVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, Result,
};

use super::process_series::ProcessSeries;
use super::scrape::seconds;
use crate::model::baseline::acceptance::Acceptor;
use crate::model::event::EventKind;
use crate::model::facts::key::Object;
use crate::sections;
use crate::store::StoredFile;

/// How long a counter's last rise stays in a scrape. The shipped rules look back as far.
const RISE_SHOWN_FOR: SignedDuration = SignedDuration::from_mins(15);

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
            events_lost: IntCounter::new(
                "netdrift_events_lost_total",
                "Events that the kernel had no room to queue.",
            )?,
            changes: IntCounterVec::new(
                Opts::new("netdrift_changes_total", "Settled changes to what is covered."),
                &["object"],
            )?,
            transient_changes: IntCounterVec::new(
                Opts::new(
                    "netdrift_transient_changes_total",
                    "Changes undone before the network settled.",
                ),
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
        registry.register(Box::new(TimedCounters::new(vec![
            Box::new(all.events_lost.clone()),
            Box::new(all.changes.clone()),
            Box::new(all.transient_changes.clone()),
        ])?))?;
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

/// Some counters, together with a series for each of them that has lately risen. A rule that counts
/// rises selects those, and so costs nothing for a quiet node.
struct TimedCounters {
    counters: Vec<Box<dyn Collector>>,
    times: GaugeVec,
    /// The last rise of each counter that is above 0, by the label values of `times`.
    rises: Mutex<BTreeMap<[String; 2], Rise>>,
}

struct Rise {
    count: f64,
    first_scraped: Timestamp,
}

impl TimedCounters {
    fn new(counters: Vec<Box<dyn Collector>>) -> Result<Self> {
        let options = Opts::new(
            "netdrift_last_rise_timestamp_seconds",
            "When a scrape last found a counter risen, if within 15 minutes.",
        );
        let times = GaugeVec::new(options, &["counter", "object"])?;
        Ok(Self { counters, times, rises: Mutex::default() })
    }

    fn collect_at(&self, now: Timestamp) -> Vec<MetricFamily> {
        let mut rises = self.rises.lock().unwrap_or_else(PoisonError::into_inner);
        let mut families: Vec<_> = self.counters.iter().flat_map(|all| all.collect()).collect();
        self.times.reset();
        for family in &families {
            let name = family.name().trim_start_matches("netdrift_").trim_end_matches("_total");
            for series in family.get_metric() {
                let count = series.get_counter().get_value();
                if count == 0.0 {
                    continue;
                }
                let labels = [name, series.get_label().first().map_or("", |object| object.value())];
                let present = || Rise { count, first_scraped: now };
                let rise = rises.entry(labels.map(str::to_owned)).or_insert_with(present);
                if rise.count < count {
                    *rise = present();
                }
                if now.duration_since(rise.first_scraped) <= RISE_SHOWN_FOR {
                    self.times.with_label_values(&labels).set(seconds(rise.first_scraped));
                }
            }
        }
        families.extend(self.times.collect());
        families
    }
}

impl Collector for TimedCounters {
    fn desc(&self) -> Vec<&Desc> {
        self.counters.iter().flat_map(|all| all.desc()).chain(self.times.desc()).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.collect_at(Timestamp::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serve::scrape::encode;

    #[test]
    fn a_rise_keeps_the_time_of_its_first_scrape_and_is_shown_for_15_minutes() {
        let Counters { changes, events_lost, .. } = Counters::new().unwrap();
        let timed =
            TimedCounters::new(vec![Box::new(changes.clone()), Box::new(events_lost.clone())]);
        let timed = timed.unwrap();
        let scrape = |second: i64| -> Vec<String> {
            let text = encode(timed.collect_at(Timestamp::from_second(second).unwrap()));
            let text = String::from_utf8(text).unwrap();
            let rises = text
                .lines()
                .filter_map(|line| line.strip_prefix("netdrift_last_rise_timestamp_seconds"));
            rises.map(str::to_owned).collect()
        };
        let route = |second: i64| format!(r#"{{counter="changes",object="route"}} {second}"#);
        assert!(scrape(10).is_empty());

        changes.with_label_values(&["route"]).inc_by(500);
        assert_eq!(scrape(20), [route(20)]);
        assert_eq!(scrape(30), [route(20)]);
        changes.with_label_values(&["route"]).inc();
        assert_eq!(scrape(40), [route(40)]);
        assert_eq!(scrape(940), [route(40)]);
        assert!(scrape(941).is_empty());

        events_lost.inc();
        assert_eq!(scrape(950), [r#"{counter="events_lost",object=""} 950"#]);
    }
}
