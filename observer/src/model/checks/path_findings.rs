//! The findings of the source `path`, in words.

use super::finding::{Finding, FindingKey, MovedPath, Observed, Severity, Source};
use crate::model::attribution::cause::Cause;
use crate::model::attribution::detached_ports::DetachedPort;
use crate::model::facts::key::Key;
use crate::model::facts::path_summary::PathSummary;
use crate::model::network::name::Name;
use crate::model::network::path::{Destination, Purpose, describe_way};
use crate::model::paths::moves::{Move, Outcome};

pub(crate) const PATH_LOST: &str = "path_lost";
/// In a finding's values, and in its message.
const MOST_LISTED: usize = 20;
const MOST_NAMED: usize = 4;

/// All that one change moved, the worst first.
pub(super) fn of_moves(first: &Move, others: &[Move], cause: Cause) -> Finding {
    let (kind, severity) = match first.outcome {
        Outcome::Lost => (PATH_LOST, Severity::Critical),
        _ => ("path_changed", Severity::Warning),
    };
    let [old, new] = [first.old, first.new].map(|path| describe_way(path.way.as_ref()));
    let now = match (&first.new.way, first.outcome) {
        (None, _) => "has no route".to_owned(),
        (_, Outcome::Lost) => format!("cannot leave {new}"),
        _ => format!("now leaves {new}"),
    };
    let names: Vec<String> = others.iter().map(name_of).collect();
    let also = match names.is_empty() {
        true => String::new(),
        false => format!(" The same change affects {}.", list(&names)),
    };
    let message = format!(
        "Traffic to {} {now}; it left {old}.{also} Undo that change, or run `netdrift accept` if \
         this is intended.",
        name_of(first)
    );
    let moved = std::iter::once(first).chain(others).take(MOST_LISTED).map(|moved| MovedPath {
        old: PathSummary::of(moved.key, moved.old),
        new: PathSummary::of(moved.key, moved.new),
    });
    let omitted = (others.len() + 1).saturating_sub(MOST_LISTED);
    let values = Observed::Paths { moved: moved.collect(), omitted };
    Finding::new(Source::Path, kind, severity, first.key.to_string(), message, cause)
        .about(FindingKey::Fact(Key::Path(first.key)), Some(values))
}

fn name_of(moved: &Move) -> String {
    let what = match (moved.key.destination, moved.new.purpose) {
        (Destination::Internet(half), _) => {
            format!("the Internet over {}", if half.addr().is_ipv4() { "IPv4" } else { "IPv6" })
        }
        (Destination::Address(address), Purpose::NameServer) => format!("name server {address}"),
        (Destination::Address(address), Purpose::Gateway) => format!("gateway {address}"),
        (Destination::Address(address), _) => address.to_string(),
        (Destination::Prefix(prefix), _) => prefix.to_string(),
    };
    moved.key.from.map_or(what.clone(), |from| format!("{what} from {from}"))
}

fn list(names: &[impl AsRef<str>]) -> String {
    let named: Vec<&str> = names.iter().take(MOST_NAMED).map(AsRef::as_ref).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// All are of one bridge.
pub(super) fn of_detached(first: &DetachedPort, ports: &[&DetachedPort]) -> Finding {
    let (bridge, names) = (&first.bridge, ports.iter().map(|port| port.port.as_str()));
    let message = format!(
        "Bridge {bridge} was made anew, and these guests' ports are not on it: {}. Run `ip link set \
         PORT master {bridge}` for each, or restart the guests.",
        list(&names.collect::<Vec<&str>>())
    );
    let listed: Vec<Name> = ports.iter().take(MOST_LISTED).map(|port| port.port.clone()).collect();
    let (subject, cause) = (bridge.to_string(), first.cause.clone());
    Finding::new(Source::Path, "port_detached", Severity::Warning, subject, message, cause)
        .about(FindingKey::Fact(Key::Link(bridge.clone())), Some(Observed::Ports(listed)))
}
