//! Turns settled reads into views, history and actions.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;

use super::actions::Actions;
use super::disk::Disk;
use super::keeper::Keeper;
use crate::config::Config;
use crate::kernel::host;
use crate::model::attribution::cause::{Cause, Causes};
use crate::model::attribution::tracker::{ChangeTracker, SettledChanges};
use crate::model::checks::finding::Source;
use crate::model::checks::requirements::{config_findings, duplicate_addresses};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Object;
use crate::model::facts::snapshot::Snapshot;
use crate::model::history::Entry;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::Network;
use crate::schedulers::report::Report;
use crate::serve::counters::Counters;
use crate::serve::metrics;
use crate::store::memory::Memory;
use crate::view::View;
use crate::{logging, schedulers};

pub struct State {
    /// The next to be published.
    pub view: View,
    pub views: watch::Sender<Arc<View>>,
    pub tracker: ChangeTracker,
    pub keeper: Keeper,
    /// As last handed to the disk, or found there.
    pub memory: Memory,
    pub disk: Disk,
    pub actions: Actions,
    pub counters: Counters,
}

impl State {
    /// Takes a read as the present, under a new config if there is one.
    /// Returns how long until the baseline wants another.
    pub fn settle(&mut self, network: Network, config: Option<Arc<Config>>) -> Option<Duration> {
        let (now, before) = (Timestamp::now(), self.view.clone());
        self.view.network = Arc::new(network);
        self.describe();
        let mut settlement =
            self.tracker.settle(self.view.network.clone(), &self.view.coverage, now);
        let earlier = if before.has_network() {
            &before.snapshot.fingerprint
        } else {
            &self.memory.fingerprint
        };
        let changed = !earlier.is_empty() && *earlier != self.view.snapshot.fingerprint;
        if changed {
            self.view.last_change = Some(now);
            self.view.fingerprint_changes += u64::from(before.has_network());
        }
        if !before.has_network() {
            // The first read differs from nothing, and the last run may have left a gap.
            settlement = SettledChanges::default();
            if !self.memory.fingerprint.is_empty() {
                self.note_gap(
                    if changed {
                        "netdrift was not running, and the network changed meanwhile"
                    } else {
                        "netdrift was not running"
                    }
                    .into(),
                );
            }
        }
        if let Some(config) = config {
            self.reconfigure(config);
        }
        let due = self.keeper.follow(&self.view, host::uptime(), now);
        self.check_baseline(&settlement.causes, now);
        self.check_requirements(&before, &settlement.causes, now);
        self.view.last_read = now;
        self.view
            .limits_exceeded
            .retain(|limit| matches!(limit, Limit::Findings | Limit::Series | Limit::History));
        self.report(settlement, &before);
        due
    }

    fn describe(&mut self) {
        let (network, scope) = (&self.view.network, &self.view.config.scope);
        let coverage = Coverage::of(network, scope);
        self.view.snapshot = Arc::new(Snapshot::of(network, &coverage, scope));
        self.view.resolved = Arc::new(scope.declared.resolve(network, &coverage));
        self.view.coverage = Arc::new(coverage);
    }

    fn reconfigure(&mut self, config: Arc<Config>) {
        self.tracker.rescope(Arc::new(config.scope.clone()));
        self.actions.configure(&config.actions);
        self.view.config = config;
        self.describe();
        log::info!("the config is reloaded");
    }

    fn check_baseline(&mut self, causes: &Causes, now: Timestamp) {
        self.view.baseline = self.keeper.summary(&self.view).map(|(summary, coverage)| {
            self.tracker.follow_links_of(&coverage);
            summary
        });
        let findings = self.keeper.findings(&self.view, causes, now);
        self.view.checks.succeed(Source::Baseline, findings);
        if let Some(why) = self.keeper.unreadable() {
            self.view.checks.fail(Source::Baseline, why.clone());
        }
    }

    fn check_requirements(&mut self, before: &View, causes: &Causes, now: Timestamp) {
        let View { config, network, coverage, resolved, checks, .. } = &mut self.view;
        checks.succeed(
            Source::Config,
            config_findings(
                &config.scope.declared,
                network,
                [&before.resolved, resolved],
                causes,
                now,
            ),
        );
        checks.succeed(
            Source::Kernel,
            duplicate_addresses(network, coverage, &config.scope, self.tracker.attribution(), now),
        );
        let configured: Vec<Source> =
            schedulers::configured(config).map(|scheduler| scheduler.source()).collect();
        checks.keep_schedulers(&configured);
    }

    fn report(&mut self, settlement: SettledChanges, before: &View) {
        let SettledChanges { entries, causes, blips, overwhelmed } = settlement;
        if overwhelmed {
            self.note_gap(
                "there were too many events to follow, so the next changes have no actor".into(),
            );
        }
        for (object, count) in blips {
            self.counters.transient_changes.with_label_values(&[object.as_str()]).inc_by(count);
        }
        for entry in entries.iter().filter(|entry| !entry.transient) {
            self.counters.changes.with_label_values(&[entry.object.as_str()]).inc();
            logging::change(entry);
        }
        if !causes.is_empty() {
            self.view.causes = Arc::new(causes);
        }
        if !entries.is_empty() {
            self.actions.notify(&entries, [before, &self.view]);
            self.disk.record(entries);
        }
    }

    pub fn note_gap(&self, why: String) {
        log::warn!("{why}");
        self.disk.record([Entry::note(Object::Gap, why, Cause::unknown(Timestamp::now()))]);
    }

    /// Everything stays as it was last seen, and no check looks healthy.
    pub fn fail(&mut self, error: &anyhow::Error) {
        let why = format!("{error:#}");
        if self.view.checks.get(Source::Kernel).and_then(|check| check.error.as_ref()) != Some(&why)
        {
            log::error!("{why}");
        }
        self.view
            .limits_exceeded
            .extend(error.downcast_ref::<LimitExceeded>().map(|exceeded| exceeded.0));
        for source in Source::OF_READS {
            self.view.checks.fail(source, why.clone());
        }
    }

    pub fn baseline_saved(&mut self, result: io::Result<()>) {
        let Some((answer, replies)) = self.keeper.saved(result, &self.view) else {
            return;
        };
        self.check_baseline(&self.view.causes.clone(), Timestamp::now());
        self.publish();
        replies.into_iter().for_each(|reply| drop(reply.send(answer.clone())));
    }

    pub fn take_report(&mut self, source: Source, report: Report) {
        match report {
            Report::Repair(entry) => return self.disk.record([entry]),
            // A last word from a task that a reload stopped.
            Report::Checked(_) if self.view.checks.get(source).is_none() => return,
            Report::Checked(Ok(findings)) => self.view.checks.succeed(source, findings),
            Report::Checked(Err(why)) => self.view.checks.fail(source, why),
        }
        self.publish();
    }

    pub fn publish_read(&mut self, ended: Instant) {
        self.view.last_attempt = Some(ended);
        self.publish();
    }

    fn publish(&mut self) {
        let limits = [
            (Limit::Findings, self.view.checks.past_limit()),
            (Limit::Series, metrics::is_capped(&self.view)),
            (Limit::History, self.disk.is_dropping_entries()),
        ];
        for (limit, exceeded) in limits {
            if !exceeded {
                self.view.limits_exceeded.remove(&limit);
            } else if self.view.limits_exceeded.insert(limit) {
                log::warn!("{}", LimitExceeded(limit));
            }
        }
        self.views.send_replace(Arc::new(self.view.clone()));
        if self.view.has_network() {
            self.remember();
        }
    }

    fn remember(&mut self) {
        let memory = Memory {
            machine: self.memory.machine.clone(),
            fingerprint: self.view.snapshot.fingerprint.clone(),
            last_change: self.view.last_change,
            findings: self.view.checks.findings().into_iter().cloned().collect(),
        };
        if memory != self.memory {
            self.disk.save_memory(memory.clone());
            self.memory = memory;
        }
    }
}
