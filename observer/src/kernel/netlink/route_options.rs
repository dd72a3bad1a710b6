//! A route's options. Baselines store these words and texts, so they must never change.

use super::attributes::{attributes, u32_at};
use crate::model::network::name::Name;

/// By their `RTAX_` number, from 1 on.
const METRICS: [&str; 17] = [
    "lock",
    "mtu",
    "window",
    "rtt",
    "rttvar",
    "ssthresh",
    "cwnd",
    "advmss",
    "reordering",
    "hoplimit",
    "initcwnd",
    "features",
    "rto_min",
    "initrwnd",
    "quickack",
    "congctl",
    "fastopen_no_cookie",
];

pub(super) fn of_metrics(bytes: &[u8]) -> impl Iterator<Item = (String, String)> {
    attributes(bytes).flatten().filter_map(|(kind, value)| {
        let word = *METRICS.get(usize::from(kind).checked_sub(1)?)?;
        let text = match word {
            "congctl" => Name::from_c_bytes(value).to_string(),
            _ => u32_at(value, 0).ok()?.to_string(),
        };
        Some((word.to_owned(), text))
    })
}

/// Every IPv6 route has one, so the usual `medium` is left out.
pub(super) fn of_preference(bytes: &[u8]) -> Option<(String, String)> {
    let text = match bytes.first()? {
        1 => "high",
        3 => "low",
        _ => return None,
    };
    Some(("pref".to_owned(), text.to_owned()))
}
