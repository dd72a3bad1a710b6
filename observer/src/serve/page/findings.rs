//! The status page's cards for the open findings. Each card is one change, and says what is broken
//! and for whom, what changed, and what to run next.

use jiff::Timestamp;

use super::html::{BadgeColour, Html, MAX_ROWS};
use super::time::{age, utc};
use crate::model::facts::diff::Action;
use crate::model::findings::Finding;
use crate::model::findings::groups::group_by_change;
use crate::model::findings::kind::{FindingKind, Severity};
use crate::serve::advice::{literal_pattern, next_step};
use crate::view::View;

/// The most subjects that a suggested `accept` names, and the most things that a card says it affects.
const MAX_PATTERNS: usize = 4;
const MAX_AFFECTED: usize = 20;

pub(super) fn severity_colour(severity: Severity) -> BadgeColour {
    match severity {
        Severity::Critical => BadgeColour::Bad,
        Severity::Warning => BadgeColour::Warning,
        Severity::Info => BadgeColour::Info,
    }
}

pub(super) fn cards(page: &mut Html, view: &View, now: Timestamp) {
    let findings = view.checks.findings();
    let shown = &findings[..findings.len().min(MAX_ROWS)];
    let mut groups = group_by_change(shown.iter().copied());
    // Of equally severe findings, those about traffic come first.
    let rank =
        |finding: &Finding| (finding.severity, !(finding.is_harm() || finding.is_from_a_check()));
    groups.iter_mut().for_each(|group| group.sort_by_key(|finding| rank(finding)));
    groups.sort_by_key(|group| rank(group[0]));
    for group in groups {
        page.coloured("section", severity_colour(group[0].severity), |card| {
            heading(card, group[0], view, now);
            details(card, &group);
        });
    }
    page.omitted(view.checks.count_open().saturating_sub(shown.len()), "findings");
}

fn heading(card: &mut Html, worst: &Finding, view: &View, now: Timestamp) {
    card.element("header", |line| {
        line.badge(severity_colour(worst.severity), worst.severity);
        line.text("h2", format_args!("{}: {}", kind_in_words(worst), worst.subject));
        line.element("p", |when| {
            when.text("b", age(worst.time(), now));
            if worst.has_actor() {
                when.markup("by ");
                when.text("b", view.config.exposed_actors.apply(&worst.actor));
            }
            when.text("time", utc(worst.time()));
        });
    });
}

fn details(card: &mut Html, group: &[&Finding]) {
    let (changes, broken): (Vec<&Finding>, Vec<&Finding>) =
        group.iter().partition(|finding| matches!(finding.kind, FindingKind::Drift(..)));
    let mut affected: Vec<&String> = Vec::new();
    for name in group.iter().flat_map(|finding| &*finding.affects) {
        if affected.len() <= MAX_AFFECTED && !affected.contains(&name) {
            affected.push(name);
        }
    }
    card.element("dl", |list| {
        list.term("Broken", &broken, |item, finding| item.prose(&finding.message));
        list.term("Affects", affected.chunks(usize::MAX), |item, names| {
            names.iter().take(MAX_AFFECTED).for_each(|name| item.text("code", name));
            item.markup(if names.len() > MAX_AFFECTED { "and more" } else { "" });
        });
        list.term("Changed", &changes, |item, finding| describe_change(item, finding));
        let advice = next_step(group, &[], &accept_command(group));
        list.term("Next", [advice], |item, advice| item.prose(&advice));
    });
}

fn describe_change(item: &mut Html, finding: &Finding) {
    item.text("b", kind_in_words(finding));
    let is_changed = matches!(finding.kind, FindingKind::Drift(_, Action::Changed));
    match finding.old_and_new().filter(|_| is_changed) {
        Some((old, new)) => item.change(&finding.subject, &old, &new),
        None => item.text("code", &finding.subject),
    }
    finding.explanation.iter().for_each(|explanation| item.prose(explanation));
}

fn kind_in_words(finding: &Finding) -> String {
    finding.kind.to_string().replace('_', " ")
}

/// Returns the command that accepts this group, and leaves the others open. If its subjects are too
/// many to read, or one has a backtick that would end the command early, the reader fills them in.
fn accept_command(group: &[&Finding]) -> String {
    let drift = group.iter().filter(|finding| finding.is_drift());
    let quoted = |finding: &&Finding| {
        let word = shlex::try_quote(&literal_pattern(&finding.subject)).ok()?.into_owned();
        (!word.contains('`')).then_some(word)
    };
    let patterns: Option<Vec<String>> = drift.map(quoted).collect();
    match patterns.filter(|patterns| patterns.len() <= MAX_PATTERNS) {
        Some(patterns) => format!("netdrift accept {}", patterns.join(" ")),
        None => "netdrift accept PATTERN...".into(),
    }
}
