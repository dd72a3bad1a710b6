//! Parses the routes in a snapshot. They are in the notation of `Route::describe`, which cannot
//! change because the `v1:` fingerprint depends on it.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

pub(super) struct RouteText<'a> {
    /// The route's text without its source address and metric.
    pub(super) body: &'a str,
    pub(super) source: Option<IpAddr>,
    metric: u32,
}

/// Identifies a group of routes among which the metric decides.
#[derive(PartialEq, Eq, Hash)]
struct Rivals<'a> {
    destination: &'a str,
    /// `default` does not show its family, so the gateway has to tell it.
    is_ipv6: bool,
    table: Option<&'a str>,
}

impl<'a> RouteText<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let (rest, metric) = split_last(text, " metric ");
        let (body, source) = split_last(rest, " src ");
        Self { body, source, metric: metric.unwrap_or(0) }
    }

    pub(super) fn is_default(&self) -> bool {
        self.body.starts_with("default ") || self.body.starts_with("::/0 ")
    }

    /// The prefix that this route makes the node's own, if it is a `local` route.
    pub(super) fn local_prefix(&self) -> Option<IpNet> {
        self.body.strip_prefix("local ")?.split(' ').next()?.parse().ok()
    }

    pub(super) fn words_after(
        &self,
        word: &'static str,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let words = self.body.split(' ');
        words
            .clone()
            .zip(words.skip(1))
            .filter(move |(first, _)| *first == word)
            .map(|(_, next)| next)
    }

    fn rivals(&self) -> Rivals<'a> {
        let destination =
            self.body.split(' ').find(|word| *word == "default" || word.contains('/'));
        let is_ipv6 = self.body.contains(':') && !self.body.contains(" via inet6 ");
        let table = self.words_after("table").next();
        Rivals { destination: destination.unwrap_or_default(), is_ipv6, table }
    }
}

fn split_last<'a, T: std::str::FromStr>(text: &'a str, word: &str) -> (&'a str, Option<T>) {
    let split = text.rsplit_once(word).and_then(|(rest, last)| Some((rest, last.parse().ok()?)));
    split.map_or((text, None), |(rest, value)| (rest, Some(value)))
}

/// The rank of each metric among rival routes. Network managers derive metrics from a link's index
/// or from the order in which links came up, so nodes are compared only by rank.
pub(super) struct RouteOrder<'a>(HashMap<Rivals<'a>, BTreeMap<u32, usize>>);

impl<'a> RouteOrder<'a> {
    pub(super) fn new(routes: impl Iterator<Item = RouteText<'a>>) -> Self {
        let mut metrics: HashMap<Rivals, BTreeMap<u32, usize>> = HashMap::new();
        for route in routes {
            metrics.entry(route.rivals()).or_default().insert(route.metric, 0);
        }
        for ranks in metrics.values_mut() {
            ranks.values_mut().zip(1..).for_each(|(rank, number)| *rank = number);
        }
        Self(metrics)
    }

    /// The route's rank among its rivals, where 1 is tried first. It is `None` if none of the
    /// ranked routes has the same destination and table.
    pub(super) fn rank(&self, route: &RouteText) -> Option<usize> {
        self.0.get(&route.rivals()).map(|ranks| ranks.get(&route.metric).copied().unwrap_or(1))
    }
}
