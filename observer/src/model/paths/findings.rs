//! Builds the findings of the source `path`, with their messages.

use super::detached_ports::DetachedPort;
use super::path::{Destination, PathKey, Purpose, describe_route};
use super::summary::PathSummary;
use crate::model::attribution::actor::Cause;
use crate::model::facts::diff::Action;
use crate::model::facts::key::{Key, Object};
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::{Finding, FindingKey, MovedPath, Observed};
use crate::model::network::name::Name;
use crate::model::paths::moves::{Move, Outcome};

/// The largest number of paths or ports in a finding's values.
const MAX_LISTED: usize = 20;
/// The largest number of paths or ports that a finding's message lists.
const MAX_NAMED: usize = 4;

/// Returns the finding for all paths that one change moved. `first` is the worst move.
pub fn move_finding(first: &Move, others: &[Move], cause: Cause) -> Finding {
    let describe = |moved: &Move| describe_destination(moved.key, moved.new.purpose);
    let (kind, severity, accept) = match first.outcome {
        Outcome::Lost => (FindingKind::PathLost, Severity::Critical, "accept --force"),
        _ => (FindingKind::Drift(Object::Path, Action::Changed), Severity::Warning, "accept"),
    };
    let [old, new] = [first.old, first.new].map(|path| describe_route(path.route.as_ref()));
    let now = match (&first.new.route, first.outcome) {
        (None, _) => "has no route".to_owned(),
        (_, Outcome::Lost) => format!("cannot leave {new}"),
        _ => format!("now leaves {new}"),
    };
    let names: Vec<String> = others.iter().map(describe).collect();
    let also = match names.is_empty() {
        true => String::new(),
        false => format!(" The same change affects {}.", list(&names)),
    };
    let message = format!(
        "Traffic to {} {now}; it left {old}.{also} Undo that change, or run `netdrift {accept}` \
         if this is intended.",
        describe(first)
    );
    let moved = std::iter::once(first).chain(others).take(MAX_LISTED).map(|moved| MovedPath {
        old: PathSummary::new(moved.key, moved.old),
        new: PathSummary::new(moved.key, moved.new),
    });
    let omitted = (others.len() + 1).saturating_sub(MAX_LISTED);
    let values = Observed::Paths { moved: moved.collect(), omitted };
    let affects = [describe(first)].into_iter().chain(names).take(MAX_LISTED).collect();
    let finding = Finding::new(Source::Path, kind, severity, first.key.to_string(), message, cause);
    Finding {
        affects: Vec::into(affects),
        ..finding.with_key(FindingKey::Fact(Key::Path(first.key)), Some(values))
    }
}

pub fn describe_destination(key: PathKey, purpose: Purpose) -> String {
    let what = match (key.destination, purpose) {
        (Destination::Internet(half), _) => {
            format!("the Internet over {}", if half.addr().is_ipv4() { "IPv4" } else { "IPv6" })
        }
        (Destination::Address(address), Purpose::NameServer) => format!("name server {address}"),
        (Destination::Address(address), Purpose::Gateway) => format!("gateway {address}"),
        (Destination::Address(address), _) => address.to_string(),
        (Destination::Prefix(prefix), _) => prefix.to_string(),
    };
    key.from.map_or(what.clone(), |from| format!("{what} from {from}"))
}

pub fn list(names: &[impl AsRef<str>]) -> String {
    let named: Vec<&str> = names.iter().take(MAX_NAMED).map(AsRef::as_ref).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Returns the finding for the detached ports of one bridge. `ports` includes `first`.
pub fn detached_ports_finding(first: &DetachedPort, ports: &[&DetachedPort]) -> Finding {
    let (bridge, names) = (&first.bridge, ports.iter().map(|port| port.port.as_str()));
    let message = format!(
        "Bridge {bridge} was made anew, and these guests' ports are not on it: {}. Run `ip link \
         set PORT master {bridge}` for each, or restart the guests.",
        list(&names.collect::<Vec<&str>>())
    );
    let listed: Vec<Name> = ports.iter().take(MAX_LISTED).map(|port| port.port.clone()).collect();
    let (subject, cause) = (bridge.to_string(), first.cause.clone());
    Finding::new(
        Source::Path,
        FindingKind::PortDetached,
        Severity::Warning,
        subject,
        message,
        cause,
    )
    .with_key(FindingKey::Fact(Key::Link(bridge.clone())), Some(Observed::Ports(listed)))
}
