//! Where traffic goes, from `ip route get` and with none of the daemon's code.

use std::collections::BTreeSet;

use netdrift_tests::{Node, Run, Value, text, tools};

use super::oracle::{Kernel, has_flag, hops, items};

/// What became of a path, ordered from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Same,
    Changed,
    /// An exception may apply, so the daemon may report the path or not.
    Open,
    Lost,
}

impl Verdict {
    pub fn allows(self, reported: Self) -> bool {
        self == reported || self == Self::Open || reported == Self::Open
    }
}

/// The kernel's answer to `ip route get`. The default value means that there is no route.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// The device and the gateway of each next hop.
    hops: BTreeSet<(String, String)>,
    /// The source address, or `None` where it varies: with several hops, or when it is another
    /// link's.
    source: Option<String>,
    usable: bool,
    /// Whether this is one of several equal IPv6 routes, or a route into a workload's network.
    is_excepted: bool,
    route: String,
}

impl Answer {
    pub fn is_reachable(&self) -> bool {
        self.usable
    }

    pub fn since(&self, old: &Self) -> Verdict {
        let same_source =
            old.source.as_ref().zip(self.source.as_ref()).map(|(old, new)| old == new);
        match (old.usable, self.usable) {
            _ if old == self => Verdict::Same,
            _ if old.is_excepted || self.is_excepted => Verdict::Open,
            (false, _) => Verdict::Same,
            (true, false) => Verdict::Lost,
            _ if old.hops != self.hops || same_source == Some(false) => Verdict::Changed,
            _ if same_source.is_none() => Verdict::Open,
            _ => Verdict::Same,
        }
    }
}

pub fn route_get(node: &Node, addresses: &[&str]) -> Vec<Answer> {
    let (kernel, ip) = (Kernel::read(node), tools::find("ip"));
    let get = |arguments: &str| {
        let mut command = tools::command(&ip);
        command.args(["-json", "-Numeric", "-details", "route", "get"]).args(arguments.split(' '));
        let outcome = command.outcome();
        (outcome.code == Some(0)).then(|| outcome.json()[0].take())
    };
    let answer = |address: &&str| {
        let (matched, packet) = (get(&format!("fibmatch {address}"))?, get(address)?);
        Some(answer_of(&kernel, &matched, &packet, address.contains(':')))
    };
    node.enter(|| addresses.iter().map(|address| answer(address).unwrap_or_default()).collect())
}

fn answer_of(kernel: &Kernel, matched: &Value, packet: &Value, ipv6: bool) -> Answer {
    let is_alive =
        |row: &&Value| hops(row, &kernel.nexthops).iter().any(|(hop, _)| !has_flag(hop, "dead"));
    let is_equal =
        |row: &&Value| ["dst", "table", "metric"].iter().all(|key| row[key] == matched[key]);
    let equals: Vec<&Value> = kernel.rows[usize::from(ipv6)].iter().filter(is_equal).collect();
    // Among IPv4 defaults of one metric their order decides.
    let is_contested = !ipv6 && matched["dst"] == "default" && equals.len() > 1;
    let route = equals.iter().copied().find(is_alive).filter(|_| is_contested).unwrap_or(matched);
    let hops = hops(route, &kernel.nexthops);
    let gateway = |hop: &Value| text(hop.get("gateway").unwrap_or(&hop["via"]["host"])).to_owned();
    let link = |hop: &Value| kernel.link(text(&hop["dev"]));
    let is_usable = |hop: &Value| {
        let needs_no_carrier = gateway(hop).is_empty() && kernel.is_portless_bridge(link(hop));
        has_flag(link(hop), "UP") && (has_flag(link(hop), "LOWER_UP") || needs_no_carrier)
    };
    let source = text(&packet["prefsrc"]);
    let source = match hops[..] {
        [_] if is_contested => None,
        [_] if source.is_empty() || source.starts_with("fe80:") => Some("none"),
        [(hop, _)] => {
            items(&link(hop)["addr_info"]).any(|own| own["local"] == source).then_some(source)
        }
        _ => None,
    };
    Answer {
        hops: hops.iter().map(|(hop, _)| (text(&hop["dev"]).to_owned(), gateway(hop))).collect(),
        source: source.map(str::to_owned),
        usable: hops.iter().any(|(hop, _)| is_usable(hop)),
        is_excepted: (ipv6 && equals.len() > 1)
            || (!hops.is_empty() && hops.iter().all(|(hop, _)| !kernel.is_covered(link(hop)))),
        route: format!(
            "{} {} {} {}",
            route["dst"], route["table"], route["metric"], packet["prefsrc"]
        ),
    }
}
