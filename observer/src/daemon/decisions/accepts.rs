//! Carries out `accept` requests: works out the new baseline, has it stored, and makes the reply
//! and the note in the history.

use std::collections::HashSet;
use std::io;

use super::baseline::{BaselineCheck, open_drift, present};
use super::effect::Effect;
use super::input::Now;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::baseline::BaselineState;
use crate::model::baseline::acceptance::Acceptor;
use crate::model::baseline::acceptance::hidden::HiddenChanges;
use crate::model::baseline::acceptance::partial::{Accepted, Reason, Refusal};
use crate::model::baseline::acceptance::rules::MatchedSteps;
use crate::model::baseline::acceptance::selection::Selection;
use crate::model::baseline::route_causes::RouteCauses;
use crate::model::facts::fingerprint::DIGEST_PREFIX;
use crate::model::facts::key::Object;
use crate::model::findings::kind::{FindingKind, Source};
use crate::model::findings::{Finding, FindingKey};
use crate::model::history::Entry;
use crate::model::network::name::Name;
use crate::model::paths::causes::PathCauses;
use crate::model::paths::detached_ports::DetachedPorts;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::{AcceptOptions, Acceptance, Reply};
use crate::store::baseline::{AcceptWrite, Stored};
use crate::store::findings::SavedFindings;
use crate::view::View;

/// The largest number of findings that one note in the history names. The rest are counted.
const MAX_SUBJECTS: usize = 10;

impl BaselineCheck {
    /// Handles `accept` requests in order. `view` must come from a read that began after them. Each
    /// request builds on the baseline that the previous one left, so once a write has begun, the
    /// remaining requests are returned to be tried later.
    pub(super) fn accept(
        &mut self,
        requests: Vec<AcceptRequest>,
        (view, ports): (&View, &DetachedPorts),
        now: Now,
        effects: &mut Vec<Effect>,
    ) -> Vec<AcceptRequest> {
        let mut requests = requests.into_iter();
        while !self.is_accepting()
            && let Some(request) = requests.next()
        {
            let AcceptOptions { revert, dry_run, .. } = *request.options;
            let (write, accepted) = match (!revert).then(|| self.plan(&request.options, view, now))
            {
                None => (AcceptWrite::Revert, None),
                Some(Err(reply)) => {
                    effects.push(Effect::Reply(request.reply, reply));
                    continue;
                }
                Some(Ok(accepted)) if dry_run || !would_change(&accepted, &request) => {
                    effects.push(reply(request, Some(accepted), view, false));
                    continue;
                }
                Some(Ok(accepted)) => {
                    // An accept of nothing must not push out the one that a revert is wanted for.
                    if !accepted.findings.is_empty() {
                        effects.extend(self.keep_for_revert(view, ports));
                    }
                    (AcceptWrite::Replace(accepted.baseline.clone()), Some(accepted))
                }
            };
            self.lifecycle.begin_accept();
            self.waiting = Some((request, accepted));
            effects.push(Effect::StoreAccept(write));
        }
        requests.collect()
    }

    /// Works out what a request accepts. If it is refused outright, the error is the reply to send.
    fn plan(&self, options: &AcceptOptions, view: &View, now: Now) -> Result<Accepted, Reply> {
        let AcceptOptions { fingerprint, selection, .. } = options;
        // A `v1:` fingerprint covers fewer facts than a digest, so it accepts only those facts.
        let only_v1 = fingerprint.as_ref().is_some_and(|wanted| !wanted.starts_with(DIGEST_PREFIX));
        let actual = if only_v1 { &view.snapshot.fingerprint } else { &view.snapshot.digest };
        if fingerprint.as_ref().is_some_and(|wanted| wanted != actual) {
            return Err(Reply::Moved(actual.clone()));
        }
        let Some(mut accepted) =
            self.with_drift(view, now, |drift| selection.accept(drift, fingerprint.as_deref()))
        else {
            return replace_unreadable(selection, view, now);
        };
        // No fingerprint covers a guest's port, so none shows that it was seen to be detached.
        if fingerprint.is_some() && selection.is_everything() {
            let count = accepted.findings.len();
            accepted.findings.retain(|finding| finding.kind != FindingKind::PortDetached);
            accepted.is_whole &= accepted.findings.len() == count;
        }
        Ok(accepted)
    }

    /// Has the present baseline stored for `accept --revert`, before the next one is.
    pub(super) fn keep_for_revert(&self, view: &View, ports: &DetachedPorts) -> Option<Effect> {
        let baseline = self.lifecycle.baseline()?.clone();
        let findings = Some(Box::new(self.to_saved(view, ports)));
        Some(Effect::KeepForRevert(Stored { baseline, findings }))
    }

    /// Finishes the waiting `accept` with the result of its write. Returns the reply, which must be
    /// sent only after the view is published.
    pub(super) fn finish_accept(
        &mut self,
        result: io::Result<Stored>,
        view: &mut View,
        ports: &mut DetachedPorts,
        now: Now,
        effects: &mut Vec<Effect>,
    ) -> Option<Effect> {
        self.lifecycle.end_accept(result.as_ref().ok().map(|stored| stored.baseline.clone()));
        let (request, accepted) = self.waiting.take()?;
        let mut causes = std::mem::take(&mut self.since_accept);
        match (&result, &accepted) {
            (Ok(_), Some(accepted)) => accepted.clear(ports, &mut self.paths.harms),
            (Ok(Stored { findings: Some(earlier), .. }), None) => {
                let later = std::mem::replace(&mut causes, self.reopen(earlier, view, ports));
                causes.renew(later, |_| false);
            }
            _ => {}
        }
        let any_new = self.check(view, (&causes, &[]), ports, now);
        self.accept_timer.follow(any_new || accepted.is_none(), now.uptime);
        if let Some(baseline) = view.baseline.as_ref().filter(|_| result.is_ok()) {
            let (acceptor, text) = match &accepted {
                Some(accepted) => (Acceptor::Command, describe(accepted, &baseline.fingerprint)),
                None => (Acceptor::Revert, format!("reverted to {}", baseline.fingerprint)),
            };
            let time = if accepted.is_some() { baseline.taken } else { now.time };
            let cause = Cause { time, actor: request.actor.clone() };
            effects.push(note(acceptor, text, cause, request.options.reason.clone()));
        }
        self.accept_by_rule(view, ports, now, effects);
        Some(match result {
            Ok(_) => reply(request, accepted, view, true),
            Err(error) => {
                let why = match accepted {
                    Some(_) => format!("it could not be stored: {error}"),
                    None => error.to_string(),
                };
                let why = format!("the baseline is unchanged, since {why}");
                Effect::Reply(request.reply, Reply::Error(why))
            }
        })
    }

    /// Gives the findings that a revert brings back their start and actor again, from those that
    /// were open before the accept. Returns the causes of what has changed since.
    fn reopen(
        &mut self,
        earlier: &SavedFindings,
        view: &mut View,
        ports: &mut DetachedPorts,
    ) -> Causes {
        let open = self.to_saved(view, ports);
        let findings = earlier.findings.iter().chain(open.findings.iter());
        let replaced = [&earlier.replaced_routes[..], &open.replaced_routes].concat();
        self.route_causes = RouteCauses::restore(findings, replaced);
        self.paths.causes =
            PathCauses::restore(&[&earlier.moved_paths[..], &open.moved_paths].concat());
        self.hidden =
            HiddenChanges::restore(&[&earlier.hidden_changes[..], &open.hidden_changes].concat());
        let earlier_ports = earlier.detached_ports.iter().filter(|detached| {
            view.network.link_named(&detached.port).is_some_and(|port| port.master.is_none())
        });
        ports.reopen(earlier_ports.cloned());
        self.paths.harms.reopen(&earlier.watchlist);
        self.matched_steps = MatchedSteps::after_revert(&earlier.findings.clone().into_vec());
        for source in [Source::Baseline, Source::Path] {
            let both = open.findings.iter().chain(earlier.findings.iter());
            let both =
                both.filter(|finding| finding.source == source && finding.is_from_a_change());
            view.checks.reopen(source, both.cloned().collect());
        }
        let cause = |finding: &Finding| {
            let cause = Cause { time: finding.time(), actor: finding.actor.clone() };
            Some((finding.change().filter(|change| change.key.slot().is_none())?.key, cause))
        };
        open.findings.iter().filter_map(cause).collect()
    }
}

/// Whether there is anything to store. An accept of everything also ends the learning, and
/// renews the parts that have no findings.
fn would_change(accepted: &Accepted, request: &AcceptRequest) -> bool {
    let is_everything = request.options.selection.is_everything();
    accepted.is_whole
        || !accepted.findings.is_empty()
        || (is_everything && accepted.refused.is_empty())
}

/// Replaces a baseline that cannot be read. Without it nobody can tell whether the network works,
/// so its critical finding needs consent like any other.
fn replace_unreadable(selection: &Selection, view: &View, now: Now) -> Result<Accepted, Reply> {
    let findings = open_drift(view);
    let critical = findings.iter().filter(|finding| selection.consent().is_missing_for(finding));
    let refusal =
        |finding: &&Finding| Refusal { subject: finding.subject.clone(), reason: Reason::Critical };
    let refused: Vec<Refusal> = critical.map(refusal).collect();
    let baseline = present(view, now).as_baseline(BaselineState::Accepted);
    if !refused.is_empty() {
        return Ok(Accepted { is_whole: false, refused, ..Accepted::whole(baseline, &[]) });
    }
    let is_named =
        |finding: &&Finding| finding.key == Some(FindingKey::Node) && selection.includes(finding);
    match findings.iter().any(is_named) {
        true => Ok(Accepted::whole(baseline, &findings)),
        false => Err(Reply::Error(
            "nothing was accepted: the stored baseline is unreadable, so it can only be replaced whole"
                .into(),
        )),
    }
}

/// Makes the reply to a request. If `is_stored`, `view` is the view after the accept. Otherwise it
/// is the view before, and the accepted findings are left out of those that remain.
pub(super) fn reply(
    request: AcceptRequest,
    result: Option<Accepted>,
    view: &View,
    is_stored: bool,
) -> Effect {
    let (accepted, waiting, refused) =
        result.map(|all| (all.findings, all.waiting, all.refused)).unwrap_or_default();
    let identity = |finding: &Finding| (finding.kind.clone(), finding.key.clone());
    let gone: HashSet<(FindingKind, Option<FindingKey>)> =
        accepted.iter().filter(|_| !is_stored).map(identity).collect();
    let open = view.checks.findings().into_iter();
    let left = open.filter(|finding| !gone.contains(&identity(finding))).cloned().collect();
    let baseline = view.baseline.clone();
    let acceptance = Acceptance { baseline, stored: is_stored, accepted, left, waiting, refused };
    Effect::Reply(request.reply, Reply::Acceptance(Box::new(acceptance)))
}

/// Makes the effect that counts an accept, and records it in the history.
pub(super) fn note(by: Acceptor, text: String, cause: Cause, reason: Option<Name>) -> Effect {
    let entry = Entry { reason, ..Entry::note(Object::Baseline, text, cause) };
    Effect::RecordAccept(by, Box::new(entry))
}

/// Says what was accepted. `fingerprint` is that of the new baseline.
pub(super) fn describe(accepted: &Accepted, fingerprint: &str) -> String {
    match accepted.is_whole || accepted.findings.is_empty() {
        true => format!("accepted {fingerprint}"),
        false => list_subjects(accepted.findings.iter()),
    }
}

pub(super) fn list_subjects<'a>(accepted: impl ExactSizeIterator<Item = &'a Finding>) -> String {
    let more = accepted.len().saturating_sub(MAX_SUBJECTS);
    let subjects: Vec<&str> =
        accepted.take(MAX_SUBJECTS).map(|finding| finding.subject.as_str()).collect();
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    format!("accepted {}{more}", subjects.join(", "))
}
