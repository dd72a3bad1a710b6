//! The status page's card for the main paths. It leaves out their gateways, since the metrics show
//! only the default ones.

use super::html::{BadgeColour, Html, MAX_ROWS};
use crate::model::findings::Observed;
use crate::model::findings::kind::Source;
use crate::model::harm::watchlist::Target;
use crate::model::paths::path::Purpose;
use crate::model::paths::summary::PathSummary;
use crate::serve::protocol::main_paths;
use crate::view::View;

pub(super) fn card(page: &mut Html, view: &View) {
    let lost = lost_ways_to_internet(view);
    let paths: Vec<&PathSummary> =
        lost.into_iter().chain(main_paths(&view.snapshot)).take(MAX_ROWS).collect();
    let blocked = blocked_destinations(view);
    page.table("Paths", &["Destination", "State", "Leaves by"], &paths, |row, path| {
        let role = if path.purpose == Purpose::NameServer { "name server " } else { "" };
        row.code_cell([format_args!("{role}{}", path.destination)]);
        match (path.reachable, blocked.contains(&path.destination)) {
            (false, _) => row.badge_cell(BadgeColour::Bad, "no route"),
            (true, true) => row.badge_cell(BadgeColour::Bad, "blocked"),
            (true, false) => row.badge_cell(BadgeColour::Good, "routed"),
        }
        let devices = path.hops.iter().map(|hop| hop.device.to_string());
        row.code_cell(devices.chain(path.source.map(|source| format!("from {source}"))));
    });
}

/// The Internet's paths that a finding says are lost. They are no main paths, but without them the
/// card would be all green during that outage.
fn lost_ways_to_internet(view: &View) -> Vec<&PathSummary> {
    let is_reported = |path: &PathSummary| {
        view.checks.findings_of(Source::Path).iter().any(|finding| {
            matches!(&finding.values, Some(Observed::Paths { moved, .. })
                if moved.iter().any(|moved| moved.new.destination == path.destination && !moved.new.reachable))
        })
    };
    let internet = view.snapshot.paths.iter().filter(|path| path.purpose == Purpose::Internet);
    internet.filter(|path| !path.reachable && is_reported(path)).collect()
}

/// The destinations whose traffic an open finding says is stopped, whether or not they have a route.
fn blocked_destinations(view: &View) -> Vec<String> {
    let open = view.watchlist.harmed().filter(|(.., harm)| harm.is_open);
    let destination = |target: &Target| match target {
        Target::Destination { path, .. } => Some(path.to_string()),
        _ => None,
    };
    open.filter_map(|(target, ..)| destination(target)).collect()
}
