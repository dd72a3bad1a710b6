//! Works out what an `accept` request accepts, and makes its reply and its note in the history.

use std::collections::{BTreeMap, HashSet};

use super::effect::Effect;
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::baseline::acceptance::partial::{OpenDrift, PartialAccept};
use crate::model::baseline::lifecycle::{Lifecycle, Present};
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::facts::fingerprint::DIGEST_PREFIX;
use crate::model::facts::key::{Key, Object};
use crate::model::findings::kind::{FindingKind, Source};
use crate::model::findings::{Finding, FindingKey};
use crate::model::history::Entry;
use crate::model::network::name::Name;
use crate::model::paths::causes::PathCauses;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::{AcceptOptions, Acceptance, Reply, Waiting};
use crate::view::View;

/// The largest number of findings that one note in the history names. The rest are counted.
const MAX_SUBJECTS: usize = 10;

/// What one request accepts.
#[derive(Default)]
pub(super) struct Taken {
    /// Whether the whole present network becomes the baseline, including its ignored parts.
    pub(super) is_whole: bool,
    pub(super) findings: Vec<Finding>,
    /// The findings that matched but stay open, because they are on a new link that did not match.
    waiting: Vec<Waiting>,
}

pub(super) fn open_drift(view: &View) -> Vec<&Finding> {
    view.checks.findings().into_iter().filter(|finding| finding.is_drift()).collect()
}

/// Returns the new baseline, if the request leads to one, and what it accepts. If the request is
/// refused, the error is the reply to send.
pub(super) fn plan(
    request: &AcceptRequest,
    (lifecycle, path_causes): (&Lifecycle, &PathCauses),
    view: &View,
    present: Present,
) -> Result<(Option<Baseline>, Taken), Reply> {
    let AcceptOptions { fingerprint, selection, .. } = &*request.options;
    // A `v1:` fingerprint covers fewer facts than a digest, so it accepts only those facts.
    let only_v1 = fingerprint.as_ref().is_some_and(|wanted| !wanted.starts_with(DIGEST_PREFIX));
    let actual = if only_v1 { &view.snapshot.fingerprint } else { &view.snapshot.digest };
    if fingerprint.as_ref().is_some_and(|wanted| wanted != actual) {
        return Err(Reply::Moved(actual.clone()));
    }

    let findings = open_drift(view);
    let partial = lifecycle.accepted().filter(|_| only_v1 || !selection.is_everything());
    let partial = partial.map(|baseline| {
        selection
            .accept(&OpenDrift { baseline, present, findings: &findings, path_causes }, only_v1)
    });
    match partial {
        Some(PartialAccept { baseline, accepted, waiting })
            if !selection.is_everything() || accepted.len() < view.checks.count_drift() =>
        {
            let waiting = waiting.into_iter().map(|(subject, link)| Waiting { subject, link });
            let is_new = selection.is_everything() || !accepted.is_empty();
            let taken = Taken { is_whole: false, findings: accepted, waiting: waiting.collect() };
            Ok((is_new.then_some(baseline), taken))
        }
        _ if selection.is_everything() => {
            let findings = findings.into_iter().cloned().collect();
            let taken = Taken { is_whole: true, findings, waiting: Vec::new() };
            Ok((Some(present.as_baseline(BaselineState::Accepted)), taken))
        }
        _ if lifecycle.unreadable().is_some() => Err(Reply::Error(
            "nothing was accepted: the stored baseline is unreadable, so it can only be replaced whole"
                .into(),
        )),
        _ => Ok((None, Taken::default())),
    }
}

/// Makes the reply to a request. If `is_stored`, `view` is the view after the accept. Otherwise it
/// is the view before, and the findings in `taken` are left out of those that remain.
pub(super) fn reply(request: AcceptRequest, taken: Taken, view: &View, is_stored: bool) -> Effect {
    let identity = |finding: &Finding| (finding.kind.clone(), finding.key.clone());
    let gone: HashSet<(FindingKind, Option<FindingKey>)> =
        taken.findings.iter().filter(|_| !is_stored).map(identity).collect();
    let open = view.checks.findings().into_iter();
    let left = open.filter(|finding| !gone.contains(&identity(finding))).cloned().collect();
    let (baseline, accepted, waiting) = (view.baseline.clone(), taken.findings, taken.waiting);
    let acceptance = Acceptance { baseline, stored: is_stored, accepted, left, waiting };
    Effect::Reply(request.reply, Reply::Acceptance(Box::new(acceptance)))
}

/// Makes the effect that records an accept in the history.
pub(super) fn note(text: String, cause: Cause, reason: Option<Name>) -> Effect {
    Effect::RecordAccept(Box::new(Entry { reason, ..Entry::note(Object::Baseline, text, cause) }))
}

pub(super) fn describe<'a>(accepted: impl ExactSizeIterator<Item = &'a Finding>) -> String {
    let more = accepted.len().saturating_sub(MAX_SUBJECTS);
    let subjects: Vec<&str> =
        accepted.take(MAX_SUBJECTS).map(|finding| finding.subject.as_str()).collect();
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    format!("accepted {}{more}", subjects.join(", "))
}

/// Makes the history's notes for findings that `[[accept]]` rules accepted: one note for each login
/// and unit, with the actor of that group's first finding.
pub(super) fn notes_for_rule_accepts(accepted: &[Finding], present: Present) -> Vec<Effect> {
    let mut groups: BTreeMap<(Option<u32>, Option<&Name>), Vec<&Finding>> = BTreeMap::new();
    for finding in accepted {
        let Actor { login_uid, unit, .. } = &finding.actor;
        groups.entry((*login_uid, unit.as_ref())).or_default().push(finding);
    }
    let note = |findings: Vec<&Finding>| {
        let cause = Cause { time: present.time, actor: findings[0].actor.clone() };
        note(describe(findings.into_iter()), cause, Some("an [[accept]] rule".into()))
    };
    groups.into_values().map(note).collect()
}

/// The bridges that have a `port_detached` finding among `accepted`.
pub(super) fn bridges_with_detached_ports(accepted: &[Finding]) -> Vec<Name> {
    let bridge = |finding: &Finding| match (&finding.key, finding.source) {
        (Some(FindingKey::Fact(Key::Link(bridge))), Source::Path) => Some(bridge.clone()),
        _ => None,
    };
    accepted.iter().filter_map(bridge).collect()
}
