//! Routes as a snapshot has them: in the notation of `Route::describe`, which `v1:` fixes.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

pub(super) struct RouteText<'a> {
    /// All but the source address and the metric.
    pub(super) way: &'a str,
    pub(super) source: Option<IpAddr>,
    metric: u32,
}

/// The destination, its family where a gateway has to tell it, and the table.
type Rivals<'a> = (&'a str, bool, Option<&'a str>);

impl<'a> RouteText<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let (rest, metric) = split_last(text, " metric ");
        let (way, source) = split_last(rest, " src ");
        Self { way, source, metric: metric.unwrap_or(0) }
    }

    pub(super) fn is_default(&self) -> bool {
        self.way.starts_with("default ") || self.way.starts_with("::/0 ")
    }

    /// What a `local` route makes the node's own.
    pub(super) fn local_prefix(&self) -> Option<IpNet> {
        self.way.strip_prefix("local ")?.split(' ').next()?.parse().ok()
    }

    pub(super) fn words_after(
        &self,
        word: &'static str,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let words = self.way.split(' ');
        words.clone().zip(words.skip(1)).filter(move |(own, _)| *own == word).map(|(_, next)| next)
    }

    /// Equal for routes between which the metric decides.
    pub(super) fn rivals(&self) -> Rivals<'a> {
        let destination = self.way.split(' ').find(|word| *word == "default" || word.contains('/'));
        let is_ipv6 = self.way.contains(':') && !self.way.contains(" via inet6 ");
        (destination.unwrap_or_default(), is_ipv6, self.words_after("table").next())
    }
}

fn split_last<'a, T: std::str::FromStr>(text: &'a str, word: &str) -> (&'a str, Option<T>) {
    let split = text.rsplit_once(word).and_then(|(rest, last)| Some((rest, last.parse().ok()?)));
    split.map_or((text, None), |(rest, value)| (rest, Some(value)))
}

/// Network managers make metrics from a link's index or from the order in which links came up, so
/// only their order is compared.
pub(super) struct RouteOrder<'a>(HashMap<Rivals<'a>, BTreeMap<u32, usize>>);

impl<'a> RouteOrder<'a> {
    pub(super) fn new(routes: impl Iterator<Item = RouteText<'a>>) -> Self {
        let mut metrics: HashMap<Rivals, BTreeMap<u32, usize>> = HashMap::new();
        for route in routes {
            metrics.entry(route.rivals()).or_default().insert(route.metric, 0);
        }
        for places in metrics.values_mut() {
            places.values_mut().zip(1..).for_each(|(place, number)| *place = number);
        }
        Self(metrics)
    }

    /// 1 is tried first. `None` if none of the routes leads to its destination.
    pub(super) fn place(&self, route: &RouteText) -> Option<usize> {
        self.0.get(&route.rivals()).map(|places| places.get(&route.metric).copied().unwrap_or(1))
    }
}
