//! Picks the entries that open findings came from, which outlast the files that held them.

use std::collections::{BTreeMap, HashMap};
use std::io;

use jiff::Timestamp;

use super::line::{self, Line};
use crate::model::facts::key::Key;
use crate::model::findings::kind::Severity;
use crate::model::findings::{Finding, FindingKey};

/// What links a finding to an entry.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Pin {
    /// The last change to the finding's own fact.
    Fact(Key),
    /// The first change at the time of the finding's cause, which may be about another fact.
    Time(Timestamp),
}

/// The pins of the open findings, each with the worst severity among its findings.
#[derive(Default)]
pub struct Pins(HashMap<Pin, Severity>);

impl Pins {
    /// `findings` must come worst first.
    pub fn new<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut pins: HashMap<Pin, Severity> = HashMap::new();
        for finding in findings {
            let keys: Vec<Key> = match (finding.change(), &finding.key) {
                (Some(change), _) => change.keys().cloned().collect(),
                (None, Some(FindingKey::Fact(key))) => vec![key.clone()],
                _ => Vec::new(),
            };
            let times = [finding.since, finding.time()].map(Pin::Time);
            for pin in keys.into_iter().map(Pin::Fact).chain(times) {
                pins.entry(pin).or_insert(finding.severity);
            }
        }
        Self(pins)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Encodes the pinned ones of `lines`, which are given by serial. If they exceed `max_bytes`,
    /// those of the worst findings are kept, and among equals the oldest.
    pub(super) fn pick(&self, lines: &BTreeMap<u64, Line>, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut serials: HashMap<Pin, u64> = HashMap::new();
        for (serial, Line { entry, .. }) in lines {
            if let Some(key) = &entry.key {
                serials.insert(Pin::Fact(key.clone()), *serial);
                serials.entry(Pin::Time(entry.time)).or_insert(*serial);
            }
        }
        let mut ranked: Vec<(Severity, u64)> = (self.0.iter())
            .filter_map(|(pin, severity)| Some((*severity, *serials.get(pin)?)))
            .collect();
        ranked.sort_unstable();
        let (mut picked, mut total): (BTreeMap<u64, Vec<u8>>, u64) = Default::default();
        for (_, serial) in ranked {
            if total < max_bytes && !picked.contains_key(&serial) {
                let bytes = picked.entry(serial).or_default();
                line::encode(&lines[&serial], bytes)?;
                total += bytes.len() as u64;
            }
        }
        Ok(picked.into_values().flatten().collect())
    }
}
