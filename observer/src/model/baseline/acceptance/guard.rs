//! The one guard that every accept passes, so that no two ways to accept differ in what they refuse.
//!
//! An outage joins the baseline only with a person's consent. The changes that can have caused it
//! are refused with it. Otherwise the undo could not end the outage, and would reverse its repair.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::partial::{Accepted, Choice, OpenDrift, Reason, Refusal};
use crate::model::baseline::BaselineState;
use crate::model::baseline::dependency::{Dependency, SharedSubnets};
use crate::model::facts::diff::Change;
use crate::model::facts::key::Key;
use crate::model::facts::pattern::NamePattern;
use crate::model::findings::kind::Severity;
use crate::model::findings::{Finding, FindingKey};
use crate::model::harm::findings::{Group, groups};
use crate::model::network::section::PATHS;
use crate::model::pair::Pair;
use crate::model::paths::affected::AffectedPaths;
use crate::model::paths::moves::{Move, Outcome};
use crate::model::paths::path::PathKey;

/// The largest number of pairs of a change and a moved path that are checked one by one. Past this,
/// every change counts as a cause of every move.
const MAX_PAIRS: usize = 1_000_000;

/// What a person has said may be accepted although it is critical, or can have caused an outage.
/// The default is no consent, which is all that an automatic accept has.
#[derive(Clone, Copy, Default)]
pub struct Consent<'a> {
    pub force: bool,
    pub patterns: &'a [NamePattern],
}

impl Consent<'_> {
    pub fn names(&self, subject: &str) -> bool {
        self.force || self.patterns.iter().any(|pattern| pattern.matches(subject))
    }

    /// Whether the finding is critical, and nobody has named it.
    pub fn is_missing_for(&self, finding: &Finding) -> bool {
        finding.severity == Severity::Critical && !self.names(&finding.subject)
    }
}

/// Accepts all that the guard lets through. With no outage, that is the whole present network,
/// including its ignored parts.
pub fn accept_all(drift: &OpenDrift, consent: Consent, state: BaselineState) -> Accepted {
    let outages = outages(drift, consent);
    let has_blamed = !consent.force && blamed_for_faults(drift).next().is_some();
    if outages.is_empty() && !has_blamed && unnamed_harm(drift, consent).is_empty() {
        return Accepted::whole(drift.present.as_baseline(state), drift.findings);
    }
    // The findings are limited in number, so the changes are found afresh.
    let changes = drift.changes_from(&drift.baseline.network);
    let choice = Choice { changes, ..Choice::new(drift.findings.iter().copied()) };
    let mut accepted = accept_beside(&outages, drift, choice, consent);
    Arc::make_mut(&mut accepted.baseline).state = state;
    accepted
}

/// Accepts as much of the choice as the guard lets through.
pub(super) fn accept(drift: &OpenDrift, choice: Choice, consent: Consent) -> Accepted {
    accept_beside(&outages(drift, consent), drift, choice, consent)
}

fn accept_beside(
    outages: &[Move],
    drift: &OpenDrift,
    mut choice: Choice,
    consent: Consent,
) -> Accepted {
    let shared = SharedSubnets::new(drift.networks());
    let count = choice.changes.len();
    let harm = unnamed_harm(drift, consent);
    let harms =
        harm.iter().flat_map(|group| &group.members).filter_map(|(_, watch)| watch.harm.as_ref());
    let deeds = harms.flat_map(|harm| &harm.deeds).map(|deed| &deed.key);
    let harmful: HashSet<&Key> = deeds.chain(blamed_for_faults(drift)).collect();
    let causes = refuse(&mut choice.changes, drift, consent, |change| {
        change.keys().any(|key| harmful.contains(key))
            || may_explain_any(change, outages, count, &shared)
    });
    let inseparable: HashSet<Key> = drift.hidden.inseparable(choice.covers).collect();
    let shared_with_others = refuse(&mut choice.changes, drift, Consent::default(), |change| {
        inseparable.contains(&change.key)
    });

    let mut reasons: HashMap<Key, Reason> = HashMap::new();
    for (changes, reason) in [(&causes, Reason::Outage), (&shared_with_others, Reason::OtherActor)]
    {
        reasons.extend(changes.iter().map(|change| (change.key.clone(), reason)));
    }
    let by_causes = AffectedPaths::by_changes(&causes, drift.networks());
    let moved = if causes.is_empty() { Vec::new() } else { drift.moves() };
    let with_outage = moved.iter().filter(|moved| by_causes.may_explain(moved));
    let with_outage: HashSet<PathKey> = with_outage.map(|moved| moved.key).collect();
    choice.others.retain(|finding| {
        let Some(path) = finding.path().filter(|_| !consent.names(&finding.subject)) else {
            return true;
        };
        let reason = match consent.is_missing_for(finding) {
            true => Some(Reason::Critical),
            false => with_outage.contains(&path).then_some(Reason::Outage),
        };
        reasons.extend(reason.map(|reason| (Key::Path(path), reason)));
        reason.is_none()
    });

    let is_unnamed_harm = |finding: &Finding| {
        matches!(finding.key, Some(FindingKey::Traffic { .. })) && !consent.names(&finding.subject)
    };
    let refused_harm: Vec<&Finding> =
        choice.others.extract_if(.., |finding| is_unnamed_harm(finding)).collect();
    let accepted = drift.copy(&choice, &outages.iter().map(|lost| lost.key).collect());
    let refusal = |finding: &&Finding| match &finding.key {
        Some(FindingKey::Fact(key)) if finding.change().is_some() || finding.path().is_some() => {
            Some(Refusal { subject: finding.subject.clone(), reason: *reasons.get(key)? })
        }
        _ => refused_harm.contains(finding).then(|| Refusal {
            subject: finding.subject.clone(),
            reason: if finding.severity == Severity::Critical {
                Reason::Critical
            } else {
                Reason::Outage
            },
        }),
    };
    Accepted { refused: drift.findings.iter().filter_map(refusal).collect(), ..accepted }
}

fn blamed_for_faults<'a>(drift: &OpenDrift<'a>) -> impl Iterator<Item = &'a Key> {
    drift.faults.iter().flat_map(|fault| &fault.blamed)
}

/// Returns the lost paths that nobody has consented to. They come from the networks, since a lost
/// path has no finding just after boot, and one finding stands for many paths.
fn outages<'a>(drift: &OpenDrift<'a>, consent: Consent) -> Vec<Move<'a>> {
    if consent.force || drift.present.scope.ignores_section(PATHS) {
        return Vec::new();
    }
    let mut lost = drift.moves();
    lost.retain(|moved| moved.outcome == Outcome::Lost);

    // A path that could not be looked up may be lost. Past the limit, paths are left out for good,
    // so there it counts only if it was lost when it was last looked up.
    let Pair { old, new } = drift.networks().map(|network| &network.paths);
    let critical = drift.findings.iter().filter(|finding| finding.severity == Severity::Critical);
    let was_lost: HashSet<PathKey> = critical.filter_map(|finding| finding.path()).collect();
    let has_failed = new.error.is_some() && !new.is_past_limit;
    let unknown = old.answers.iter().filter(|(key, path)| {
        (has_failed || was_lost.contains(key)) && path.is_reachable() && new.get(key).is_none()
    });
    lost.extend(unknown.map(|(key, path)| Move {
        key: *key,
        outcome: Outcome::Lost,
        old: path,
        new: path,
        is_new_part: false,
    }));

    let named = drift.findings.iter().filter(|finding| consent.names(&finding.subject));
    let named = drift.path_causes.moved_with(named.filter_map(|finding| finding.path()));
    lost.retain(|moved| !named.contains(&moved.key));
    lost
}

/// Returns the harm that nobody has consented to. That includes what is still being waited out, and so has
/// no finding yet.
fn unnamed_harm<'a>(drift: &OpenDrift<'a>, consent: Consent) -> Vec<Group<'a>> {
    let named = || drift.findings.iter().filter(|finding| consent.names(&finding.subject));
    let mut all = groups(drift.watchlist);
    all.retain(|group| !consent.force && !named().any(|finding| group.is_reported_by(finding)));
    all
}

/// Whether a change, which is one of `count`, can have caused any of these moves.
pub(super) fn may_explain_any(
    change: &Change,
    moved: &[Move],
    count: usize,
    shared: &SharedSubnets,
) -> bool {
    !moved.is_empty()
        && (count * moved.len() > MAX_PAIRS || {
            let affected = AffectedPaths::by_change(change.clone(), shared);
            moved.iter().any(|moved| affected.may_explain(moved))
        })
}

/// Takes the changes that `is_refused` out of `chosen`, with the addresses and routes that came or
/// went with them, and returns them all. A change that `consent` names stays chosen.
fn refuse(
    chosen: &mut Vec<Change>,
    drift: &OpenDrift,
    consent: Consent,
    is_refused: impl Fn(&Change) -> bool,
) -> Vec<Change> {
    let is_named = |change: &Change| consent.names(&change.subject());
    let mut refused: Vec<Change> =
        chosen.extract_if(.., |change| is_refused(change) && !is_named(change)).collect();
    if !refused.is_empty() {
        let changed: BTreeSet<Dependency> = Dependency::changed_by(&refused, drift.networks());
        let went_along = |key: &Key| match key {
            Key::Address(link, ..) => changed.contains(&Dependency::Link(link.clone())),
            Key::Route(route) => Dependency::any_is_needed_by(&changed, route),
            _ => false,
        };
        refused.extend(
            chosen.extract_if(.., |change| change.keys().any(went_along) && !is_named(change)),
        );
    }
    refused
}
