//! The status page's card for the recent changes.

use jiff::Timestamp;

use super::html::Html;
use super::time::{age, utc};
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::Object;
use crate::model::findings::FindingKey;
use crate::model::history::Entry;
use crate::view::View;

const MAX_CHANGES: usize = 10;

pub(super) fn card(page: &mut Html, view: &View, now: Timestamp) {
    let newest_first: Vec<&Entry> = view.recent_changes.iter().rev().take(MAX_CHANGES).collect();
    page.list("Recent changes", &newest_first, |item, entry| {
        describe_entry(item, entry, view);
        let (actor, time) = (view.config.exposed_actors.apply(&entry.actor), entry.time);
        item.text("small", format_args!("{} by {actor}, {}", age(time, now), utc(time)));
    });
}

/// Writes one recent change. Links and addresses are always shown in full. The details of routes,
/// rules and the like are shown only while they are an open finding, as in the metrics.
fn describe_entry(line: &mut Html, entry: &Entry, view: &View) {
    line.text("b", format_args!("{} {}", entry.object.as_str(), entry.action));
    let change =
        entry.key.clone().zip(entry.values.clone()).map(|(key, values)| Change::new(key, values));
    let is_public = |change: &Change| {
        let key = Some(FindingKey::Fact(change.key.clone()));
        let mut open = view.checks.iter().flat_map(|(_, check)| &*check.findings);
        matches!(entry.object, Object::Link | Object::Address)
            || open.any(|finding| {
                finding.key == key && finding.old_and_new() == Some(change.old_and_new())
            })
    };
    match change.filter(is_public) {
        Some(change) if change.action == Action::Changed => {
            let (old, new) = change.old_and_new();
            line.change(&change.subject(), &old, &new);
        }
        Some(change) => line.text("code", change.subject()),
        None => {
            entry.device.iter().for_each(|device| line.text("code", format_args!("on {device}")))
        }
    }
}
