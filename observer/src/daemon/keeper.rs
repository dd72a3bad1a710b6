//! The baseline's life: learning, accepting, and being unreadable.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::oneshot;

use super::disk::{BaselineWrite, Disk};
use crate::kernel::host;
use crate::model::attribution::actor::Actor;
use crate::model::attribution::cause::{Cause, Causes};
use crate::model::checks::baseline::{Baseline, BaselineState};
use crate::model::checks::finding::{Finding, Severity, Source};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Object;
use crate::model::history::Entry;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::Reply;
use crate::store::Loaded;
use crate::view::{BaselineSummary, View};

/// An `accept` on its way to the disk. It counts only once it is there.
struct Saving {
    baseline: Arc<Baseline>,
    actor: Actor,
    replies: Vec<oneshot::Sender<Reply>>,
}

pub struct Keeper {
    disk: Disk,
    baseline: Option<Arc<Baseline>>,
    unreadable: Option<String>,
    /// The stored file is not to be lost when it is replaced.
    keep_old: bool,
    saving: Option<Saving>,
}

impl Keeper {
    pub fn new(
        stored: Loaded<(Baseline, Option<String>)>,
        machine: Option<&String>,
        disk: Disk,
    ) -> Self {
        let empty = Self { disk, baseline: None, unreadable: None, keep_old: false, saving: None };
        match stored {
            Loaded::Absent => empty,
            Loaded::Found((_, stored)) if !host::may_be_same_machine(stored.as_ref(), machine) => {
                log::warn!("the stored baseline is from another machine, so a new one is learnt");
                Self { keep_old: true, ..empty }
            }
            Loaded::Found((baseline, _)) => Self { baseline: Some(Arc::new(baseline)), ..empty },
            Loaded::Unreadable(why) => {
                log::error!("{why}");
                Self { unreadable: Some(why), keep_old: true, ..empty }
            }
        }
    }

    pub fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    /// Moves the baseline on after a read. Returns how long until it would move by itself.
    pub fn follow(&mut self, view: &View, uptime: Duration, now: Timestamp) -> Option<Duration> {
        if self.unreadable.is_some() || self.is_saving() {
            return None;
        }
        let (config, scope) = (&view.config, &view.config.scope);
        let present = |state: BaselineState| Baseline::of(&view.network, scope, state, now);
        let Some(accepted) =
            self.baseline.clone().filter(|baseline| baseline.state == BaselineState::Accepted)
        else {
            let left = config.settle.checked_sub(uptime).filter(|left| !left.is_zero());
            let is_current = self
                .baseline
                .as_ref()
                .is_some_and(|baseline| baseline.under(scope).1 == view.snapshot.fingerprint);
            if left.is_none() || !is_current {
                self.replace(present(if left.is_some() {
                    BaselineState::Learning
                } else {
                    BaselineState::Accepted
                }));
            }
            return left;
        };
        if let Some(wider) = accepted.widened(&view.network, scope) {
            self.replace(wider);
        }
        let after =
            config.accept_after.filter(|_| !self.findings(view, &Causes::new(), now).is_empty())?;
        let quiet_for =
            Duration::try_from(now.duration_since(view.last_change.unwrap_or(accepted.taken)))
                .unwrap_or_default();
        if quiet_for < after {
            return Some(after - quiet_for);
        }
        self.replace(present(BaselineState::Accepted));
        self.announce(
            &view.snapshot.fingerprint,
            " after baseline.accept_after",
            Cause::unknown(now),
        );
        None
    }

    fn replace(&mut self, baseline: Baseline) {
        self.baseline = Some(Arc::new(baseline));
        self.store();
    }

    fn store(&mut self) {
        if let Some(baseline) = self.baseline.clone() {
            self.disk.save_baseline(BaselineWrite {
                baseline,
                keep_old: std::mem::take(&mut self.keep_old),
                awaited: false,
            });
        }
    }

    fn announce(&self, fingerprint: &str, how: &str, cause: Cause) {
        let text = format!("accepted {fingerprint}{how}");
        log::info!("{text}");
        self.disk.record([Entry::note(Object::Baseline, text, cause)]);
    }

    /// `view` must come from a read that began after the requests.
    pub fn accept(&mut self, requests: Vec<AcceptRequest>, view: &View, now: Timestamp) {
        let present = &view.snapshot.fingerprint;
        for AcceptRequest { fingerprint, actor, reply } in requests {
            if fingerprint.is_some_and(|wanted| wanted != *present) {
                let _ = reply.send(Reply::Moved(present.clone()));
                continue;
            }
            let saving = self.saving.get_or_insert_with(|| {
                let baseline = Arc::new(Baseline::of(
                    &view.network,
                    &view.config.scope,
                    BaselineState::Accepted,
                    now,
                ));
                self.disk.save_baseline(BaselineWrite {
                    baseline: baseline.clone(),
                    keep_old: self.keep_old,
                    awaited: true,
                });
                Saving { baseline, actor, replies: Vec::new() }
            });
            saving.replies.push(reply);
        }
    }

    /// Returns the answer and who waits for it, to be sent once the view shows the outcome.
    pub fn saved(
        &mut self,
        result: io::Result<()>,
        view: &View,
    ) -> Option<(Reply, Vec<oneshot::Sender<Reply>>)> {
        let Saving { baseline, actor, replies } = self.saving.take()?;
        if let Err(error) = result {
            // The attempt may have displaced a write of the baseline that stays.
            self.store();
            return Some((
                Reply::Error(format!(
                    "the baseline is unchanged, since it could not be stored: {error}"
                )),
                replies,
            ));
        }
        (self.baseline, self.unreadable, self.keep_old) = (Some(baseline), None, false);
        let (summary, _) = self.summary(view)?;
        self.announce(&summary.fingerprint, "", Cause { time: summary.taken, actor });
        Some((Reply::Accepted(summary), replies))
    }

    pub fn summary(&self, view: &View) -> Option<(BaselineSummary, Coverage)> {
        let baseline = self.baseline.as_ref()?;
        let (coverage, fingerprint) = baseline.under(&view.config.scope);
        Some((
            BaselineSummary { fingerprint, state: baseline.state, taken: baseline.taken },
            coverage,
        ))
    }

    pub fn findings(&self, view: &View, causes: &Causes, now: Timestamp) -> Vec<Finding> {
        let Some(why) = &self.unreadable else {
            let accepted =
                self.baseline.iter().filter(|baseline| baseline.state == BaselineState::Accepted);
            return accepted
                .flat_map(|baseline| {
                    baseline.findings(&view.network, &view.config.scope, causes, now)
                })
                .collect();
        };
        let message = format!(
            "Drift cannot be judged: {why}. Restore the file and restart, or run `netdrift \
             accept`, which keeps a copy."
        );
        let unreadable = Finding::new(
            Source::Baseline,
            "baseline_unreadable",
            Severity::Critical,
            "baseline".into(),
            message,
            Cause::unknown(now),
        );
        // What was open before stays open.
        let earlier =
            view.checks.get(Source::Baseline).into_iter().flat_map(|check| check.findings.clone());
        std::iter::once(unreadable).chain(earlier).collect()
    }

    pub fn unreadable(&self) -> Option<&String> {
        self.unreadable.as_ref()
    }
}
