//! Runs the `[[action]]` commands after settled changes, one at a time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::action_filter::matches_change;
use crate::config::ActionConfig;
use crate::model::history::Entry;
use crate::model::network::Link;
use crate::model::network::name::Name;
use crate::model::pair::Pair;
use crate::os::command;
use crate::os::command::Failure;
use crate::serve::counters::Counters;
use crate::view::View;

/// The largest number of changes in one batch. Further changes are only counted, in `omitted`.
const MAX_CHANGES: usize = 1000;
/// The values of the `result` label on the counter of runs.
const RESULTS: [&str; 3] = ["ok", "failed", "timeout"];

/// The JSON on an action's standard input: the changes since its last run began.
#[derive(Serialize)]
struct Batch {
    host: Name,
    fingerprint: String,
    previous_fingerprint: String,
    digest: String,
    changes: Vec<Entry>,
    omitted: usize,
}

struct Action {
    config: ActionConfig,
    waiting: Option<Batch>,
    /// The earliest start of the next run, according to `min_interval`.
    not_before: Instant,
}

/// The configured actions. The event loop queues changes here, and the services thread runs them.
#[derive(Clone)]
pub struct Actions {
    actions: Arc<Mutex<Vec<Action>>>,
    changed: Arc<Notify>,
    is_finishing: Arc<AtomicBool>,
    counters: Counters,
}

impl Actions {
    pub fn new(counters: Counters) -> Self {
        Self {
            actions: Arc::default(),
            changed: Arc::default(),
            is_finishing: Arc::default(),
            counters,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Action>> {
        self.actions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the list of actions. An action that keeps its name keeps its waiting changes.
    pub fn configure(&self, configs: &[ActionConfig]) {
        let mut actions = self.lock();
        let mut previous: HashMap<String, Action> =
            actions.drain(..).map(|action| (action.config.name.clone(), action)).collect();
        for config in configs.iter().cloned() {
            actions.push(match previous.remove(&config.name) {
                Some(action) => Action { config, ..action },
                None => {
                    RESULTS.iter().for_each(|result| {
                        drop(self.counters.action_runs.with_label_values(&[&config.name, *result]))
                    });
                    self.counters.action_success.with_label_values(&[&config.name]).set(1);
                    Action { config, waiting: None, not_before: Instant::now() }
                }
            });
        }
        for name in previous.keys() {
            RESULTS.iter().for_each(|result| {
                drop(self.counters.action_runs.remove_label_values(&[name, *result]))
            });
            let _ = self.counters.action_success.remove_label_values(&[name]);
        }
    }

    /// Adds each settled entry to the batch of every action whose filter it matches.
    pub fn notify(&self, entries: &[Entry], Pair { old: before, new: after }: Pair<&View>) {
        let mut actions = self.lock();
        if actions.is_empty() {
            return;
        }
        let links: HashMap<&str, &Link> = [before, after]
            .iter()
            .flat_map(|view| view.network.links.values())
            .map(|link| (link.name.as_str(), link))
            .collect();
        for action in actions.iter_mut() {
            for entry in entries.iter().filter(|entry| {
                !entry.transient
                    && matches_change(&action.config, entry, &links, Pair::new(before, after))
            }) {
                let batch = action.waiting.get_or_insert_with(|| Batch {
                    host: after.snapshot.host.clone(),
                    fingerprint: String::new(),
                    previous_fingerprint: before.snapshot.fingerprint.clone(),
                    digest: String::new(),
                    changes: Vec::new(),
                    omitted: 0,
                });
                if batch.changes.len() < MAX_CHANGES {
                    batch.changes.push(entry.clone());
                } else {
                    batch.omitted += 1;
                }
            }
            if let Some(batch) = &mut action.waiting {
                batch.fingerprint.clone_from(&after.snapshot.fingerprint);
                batch.digest.clone_from(&after.snapshot.digest);
            }
        }
        self.changed.notify_one();
    }

    /// Makes `run` start every waiting action without regard to `min_interval`, and then return.
    /// The next run of the daemon would not report their changes again.
    pub fn finish(&self) {
        self.is_finishing.store(true, Ordering::Relaxed);
        self.lock().iter_mut().for_each(|action| action.not_before = Instant::now());
        self.changed.notify_one();
    }

    pub async fn run(self) {
        loop {
            match self.take_due() {
                Ok((config, batch)) => self.run_one(&config, &batch).await,
                Err(None) if self.is_finishing.load(Ordering::Relaxed) => return,
                Err(Some(due)) => {
                    tokio::select! { () = sleep_until(due) => {}, () = self.changed.notified() => {} }
                }
                Err(None) => self.changed.notified().await,
            }
        }
    }

    /// Takes the batch of the action that has been due longest. If no action is due, the error says
    /// when the next will be, or is `None` if no changes are waiting.
    fn take_due(&self) -> Result<(ActionConfig, Batch), Option<Instant>> {
        let (mut actions, now) = (self.lock(), Instant::now());
        let action = actions
            .iter_mut()
            .filter(|action| action.waiting.is_some())
            .min_by_key(|action| action.not_before)
            .ok_or(None)?;
        if action.not_before > now {
            return Err(Some(action.not_before));
        }
        action.not_before = now + action.config.min_interval;
        Ok((action.config.clone(), action.waiting.take().ok_or(None)?))
    }

    async fn run_one(&self, config: &ActionConfig, batch: &Batch) {
        let mut input = serde_json::to_vec(batch).unwrap_or_default();
        input.push(b'\n');
        let outcome = command::run(&config.command, &input, config.timeout).await;
        let result = match &outcome {
            Ok(()) => "ok",
            Err(Failure::Failed(_)) => "failed",
            Err(Failure::TimedOut(_)) => "timeout",
        };
        if let Err(failure) = &outcome {
            log::warn!("action {} failed: {failure}", config.name);
        }
        // A reload may have removed the action meanwhile, and its series must not come back.
        if self.lock().iter().any(|action| action.config.name == config.name) {
            self.counters
                .action_success
                .with_label_values(&[&config.name])
                .set(outcome.is_ok().into());
            self.counters.action_runs.with_label_values(&[&config.name, result]).inc();
        }
    }
}
