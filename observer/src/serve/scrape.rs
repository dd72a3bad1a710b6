//! Collects metrics, and writes them in Prometheus's text format.

use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{CounterVec, Encoder, GaugeVec, Opts, TextEncoder};

use crate::model::limits::Limit;

pub(super) fn flag(condition: bool) -> f64 {
    u8::from(condition).into()
}

pub(super) fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

/// The metrics that have been collected for one scrape.
#[derive(Default)]
pub(super) struct Scrape(Vec<MetricFamily>);

impl Scrape {
    /// Adds the metric `netdrift_{name}`, with at most `Limit::Series` series. It is a counter if
    /// the name ends in `_total`, and otherwise a gauge.
    pub(super) fn add<const N: usize, L: AsRef<str> + std::fmt::Debug>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        series: impl IntoIterator<Item = ([L; N], f64)>,
    ) {
        let (options, series) = (
            Opts::new(name, help).namespace("netdrift"),
            series.into_iter().take(Limit::Series.maximum()),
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

    /// Adds a metric that has no labels.
    pub(super) fn add_one(&mut self, name: &str, help: &str, value: f64) {
        self.add::<0, &str>(name, help, [], [([], value)]);
    }

    pub(super) fn into_text(self) -> Vec<u8> {
        encode(self.0)
    }
}

pub(super) fn encode(mut families: Vec<MetricFamily>) -> Vec<u8> {
    families.retain(|family| !family.get_metric().is_empty());
    families.sort_by(|a, b| a.name().cmp(b.name()));
    let mut text: Vec<u8> = Vec::new();
    if let Err(error) = TextEncoder::new().encode(&families, &mut text) {
        log::error!("cannot encode the metrics: {error}");
    }
    text
}
