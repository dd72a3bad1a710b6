//! The status page's cards for the open findings and the recent changes.

use jiff::Timestamp;

use super::html::{BadgeColour, Html, MAX_ROWS};
use crate::model::attribution::actor::Actor;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::Object;
use crate::model::findings::kind::Severity;
use crate::model::findings::{Finding, FindingKey};
use crate::model::history::Entry;
use crate::view::View;

const MAX_CHANGES: usize = 10;

pub(super) fn severity_colour(severity: Severity) -> BadgeColour {
    match severity {
        Severity::Critical => BadgeColour::Bad,
        Severity::Warning => BadgeColour::Warning,
        Severity::Info => BadgeColour::Info,
    }
}

pub(super) fn utc(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

fn when_and_who(time: Timestamp, actor: &Actor, view: &View) -> String {
    format!("{} by {}", utc(time), view.config.exposed_actors.apply(actor))
}

pub(super) fn findings(page: &mut Html, view: &View) {
    let findings = view.checks.findings();
    let shown = &findings[..findings.len().min(MAX_ROWS)];
    page.list("Findings", shown, |item, finding| describe_finding(item, finding, view));
    page.omitted(view.checks.count_open().saturating_sub(shown.len()), "findings");
}

fn describe_finding(item: &mut Html, finding: &Finding, view: &View) {
    item.element("div", |line| {
        line.badge(severity_colour(finding.severity), finding.severity);
        line.text("b", finding.kind.to_string().replace('_', " "));
        line.text("code", &finding.subject);
        match finding.has_actor() {
            true => line.text("small", when_and_who(finding.time(), &finding.actor, view)),
            false => line.text("small", format_args!("since {}", utc(finding.time()))),
        }
    });
    if !finding.affects.is_empty() {
        item.element("div", |line| {
            line.text("b", "Affects");
            finding.affects.iter().for_each(|name| line.text("code", name));
        });
    }
    if let Some((old, new)) =
        finding.old_and_new().filter(|_| !matches!(finding.key, Some(FindingKey::Traffic { .. })))
    {
        item.element("div", |line| old_and_new(line, &old, &new));
    }
    item.prose(&finding.message);
}

fn old_and_new(line: &mut Html, old: &str, new: &str) {
    line.text("del", old);
    line.markup("→");
    line.text("ins", new);
}

pub(super) fn recent_changes(page: &mut Html, view: &View) {
    let newest_first: Vec<&Entry> = view.recent_changes.iter().rev().take(MAX_CHANGES).collect();
    page.list("Recent changes", &newest_first, |item, entry| {
        item.element("div", |line| describe_entry(line, entry, view));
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
        let mut open = view.checks.iter().flat_map(|(_, check)| &check.findings);
        matches!(entry.object, Object::Link | Object::Address)
            || open.any(|finding| {
                finding.key == key && finding.old_and_new() == Some(change.old_and_new())
            })
    };
    match change.filter(is_public) {
        Some(change) if change.action == Action::Changed => {
            let (subject, (old, new)) = (change.subject(), change.old_and_new());
            if subject != new {
                line.text("code", subject);
            }
            old_and_new(line, &old, &new);
        }
        Some(change) => line.text("code", change.subject()),
        None => {
            entry.device.iter().for_each(|device| line.text("code", format_args!("on {device}")))
        }
    }
    line.text("small", when_and_who(entry.time, &entry.actor, view));
}
