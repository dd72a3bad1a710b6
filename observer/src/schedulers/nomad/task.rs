//! The daemon's Nomad task: follows the agent and the views, reports, and acts.

use std::future::pending;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::IntCounterVec;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, sleep_until, timeout};

use super::address_history::AddressHistory;
use super::advice;
use super::check::bridge_module_shows;
use super::compare::{Comparison, Mismatch};
use super::hazard::hazard;
use super::meta::{self, Changes, Claim};
use super::remedy::Remedy;
use super::repair::{Need, Policy, RepairOutcome, RepairResult, RepairStep, Situation};
use super::settings::Settings;
use super::watcher::Watcher;
use crate::command;
use crate::config::NomadConfig;
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::attribution::cause::Cause;
use crate::model::checks::finding::{Finding, Source};
use crate::model::facts::key::Object;
use crate::model::history::Entry;
use crate::schedulers::damper::Damper;
use crate::schedulers::report::Report;
use crate::view::View;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// A reload command returns before the agent has acted on its signal.
const RELOAD_TAKES: Duration = Duration::from_millis(500);
const STOP_WITHIN: Duration = Duration::from_millis(2500);

/// Runs until `stop`, then clears the metadata that it keeps.
pub async fn run(
    config: NomadConfig,
    views: watch::Receiver<Arc<View>>,
    reports: mpsc::Sender<Report>,
    repairs: IntCounterVec,
    stop: oneshot::Receiver<()>,
) {
    for remedy in Remedy::ALL {
        for result in RepairResult::ALL {
            repairs.with_label_values(&[remedy.as_str(), result.as_str()]);
        }
    }
    let settings = match Settings::from_environment(&config) {
        Ok(settings) => settings,
        Err(error) => {
            let _ = reports.send(Report::Checked(Err(format!("{error:#}")))).await;
            return;
        }
    };
    let view = views.borrow().clone();
    let mut task = Task {
        policy: Policy::new(config.jitter.as_ref().map_or(Duration::ZERO, |typed| typed.0.0)),
        config,
        watcher: Watcher::new(settings),
        views,
        view,
        reports,
        repairs,
        address_history: AddressHistory::default(),
        addresses: Damper::default(),
        claims: Damper::default(),
        reported: None,
    };
    tokio::select! {
        () = task.follow() => {}
        _ = stop => {}
    }
    let repairs = Remedy::ALL.iter().any(|remedy| remedy.command(&task.config).is_some());
    if !task.config.publish_meta && !repairs {
        return;
    }
    match timeout(STOP_WITHIN, task.watcher.clear_meta(&task.view.network)).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => log::warn!("netdrift's metadata may remain in Nomad: {error:#}"),
        Err(_) => log::warn!("netdrift's metadata may remain in Nomad: the agent did not answer"),
    }
}

struct Task {
    config: NomadConfig,
    watcher: Watcher,
    views: watch::Receiver<Arc<View>>,
    view: Arc<View>,
    reports: mpsc::Sender<Report>,
    repairs: IntCounterVec,
    address_history: AddressHistory,
    addresses: Damper<IpAddr>,
    claims: Damper<Claim>,
    policy: Policy,
    reported: Option<Result<Vec<Finding>, String>>,
}

/// What one comparison calls for.
struct Assessment {
    findings: Vec<Finding>,
    step: RepairStep,
    meta: Changes,
}

impl Task {
    /// Returns when the daemon's loop has gone.
    async fn follow(&mut self) {
        self.address_history.see_view(&self.view, Instant::now());
        loop {
            let mut looked = false;
            while self.watcher.look_is_due() {
                self.look().await;
                looked = true;
            }
            let deadlines = [
                self.act(looked).await,
                self.watcher.look_at,
                self.addresses.deadline(),
                self.claims.deadline(),
            ];
            if !self.wait(deadlines.into_iter().flatten().min()).await {
                return;
            }
        }
    }

    async fn wait(&mut self, deadline: Option<Instant>) -> bool {
        loop {
            tokio::select! {
                biased;
                () = self.watcher.wait_for_change() => {}
                () = until(deadline) => {}
                changed = self.views.changed() => {
                    if changed.is_err() {
                        return false;
                    }
                    if !self.take_view() {
                        continue;
                    }
                }
            }
            return true;
        }
    }

    /// Returns whether the newest view holds anything that matters here.
    fn take_view(&mut self) -> bool {
        let view = self.views.borrow_and_update().clone();
        let same = view.last_read == self.view.last_read
            && Arc::ptr_eq(&view.config, &self.view.config)
            && kernel_failure(&view) == kernel_failure(&self.view);
        self.view = view;
        if !same && self.address_history.see_view(&self.view, Instant::now()) {
            self.watcher.list_allocations_soon();
        }
        !same
    }

    async fn look(&mut self) {
        let first = self.watcher.nomad.is_none() && self.watcher.failure.is_none();
        if let Some(nomad) = self.watcher.look(&self.view.network).await {
            self.address_history.see_state(nomad, &self.view, first, Timestamp::now());
        }
        self.take_view();
    }

    /// Reports and acts on what is known now. Returns when to come back.
    async fn act(&mut self, just_looked: bool) -> Option<Instant> {
        let (checked, step) = match self.assess(Instant::now()) {
            Ok(Assessment { findings, step, meta }) => match self.write_meta(meta).await {
                Ok(()) => (Ok(findings), step),
                Err(why) if matches!(step, RepairStep::Run(_)) => {
                    (Err(why), RepairStep::Wait(None))
                }
                Err(why) => (Err(why), step),
            },
            Err(why) => {
                let step = self.policy.step_without_check(&why, Instant::now());
                (Err(why), step)
            }
        };
        self.report(checked).await;
        match step {
            RepairStep::Wait(deadline) => return deadline,
            RepairStep::Record(outcome) => self.record(outcome).await,
            RepairStep::Run(remedy) if just_looked => self.repair(remedy).await,
            // The last answer may be a minute old, so ask again before repairing.
            RepairStep::Run(_) => self.watcher.look_soon(),
        }
        Some(Instant::now())
    }

    fn assess(&mut self, now: Instant) -> Result<Assessment, String> {
        let (view, frequent_reads) = (&self.view, self.address_history.has_frequent_reads(now));
        self.addresses.update(self.address_history.present(), frequent_reads, now);
        let Some(nomad) = &self.watcher.nomad else {
            return Err(self.watcher.failure.clone().unwrap_or_default());
        };
        let comparison = Comparison {
            network: &view.network,
            coverage: &view.coverage,
            declared: &view.config.scope.declared,
            nomad,
            unread: &self.address_history.unread(),
            bridge_module_shows: !nomad.record.offers.bridge && bridge_module_shows(),
            publishes_meta: self.config.publish_meta,
        };
        self.claims.update(&meta::claims(&view.resolved, &comparison), frequent_reads, now);
        if let Some(why) = self.watcher.failure.clone().or_else(|| kernel_failure(view)) {
            return Err(why);
        }
        let mismatches = comparison.mismatches();
        let finding = |mismatch: &Mismatch| {
            let cause = self.address_history.cause(&mismatch.problem.addresses()).cloned();
            let cause = cause.unwrap_or_else(|| Cause::unknown(Timestamp::now()));
            advice::finding(mismatch, &comparison, &self.config, cause)
        };
        let need = |mismatch: &Mismatch| Need {
            topic: mismatch.problem.topic(),
            remedy: mismatch.remedy.filter(|remedy| remedy.command(&self.config).is_some()),
            steady: mismatch.problem.addresses().iter().all(|ip| self.addresses.is_steady(ip)),
        };
        let hazards = Remedy::ALL
            .iter()
            .filter_map(|remedy| Some((*remedy, hazard(*remedy, &view.network, nomad)?)));
        let situation = Situation {
            needs: &mismatches.iter().map(need).collect::<Vec<_>>(),
            record: &nomad.record,
            agent_seen: self.watcher.agent_seen.unwrap_or(now),
            hazards: hazards.collect(),
        };
        let findings = mismatches.iter().map(finding).collect();
        let step = self.policy.step(&situation, fastrand::f64(), now);
        let wanted = self
            .config
            .publish_meta
            .then(|| meta::published(self.claims.settled(), view.network.host.bridge));
        let mut meta = meta::corrections(&nomad.agent.dynamic_meta, &wanted.unwrap_or_default());
        if self.policy.wake_due() {
            meta.insert(meta::REPAIRED, Some(format!("{:.3}", Timestamp::now())));
        }
        let allocations_matter =
            mismatches.iter().any(|mismatch| mismatch.problem.involves_allocations());
        self.watcher.follow_allocations(allocations_matter, &view.network);
        Ok(Assessment { findings, step, meta })
    }

    async fn write_meta(&mut self, changes: Changes) -> Result<(), String> {
        let wakes = changes.contains_key(meta::REPAIRED);
        self.watcher.write_meta(changes, &self.view.network).await?;
        if wakes {
            self.policy.woke();
        }
        Ok(())
    }

    async fn repair(&mut self, remedy: Remedy) {
        let (Some(words), Some(nomad)) = (remedy.command(&self.config), &self.watcher.nomad) else {
            return;
        };
        let (words, record_before) = (words.to_vec(), nomad.record.clone());
        log::info!("running nomad.{remedy}_command");
        // A task of its own, so that a config reload cannot cut a restart off between stop and start.
        let command = tokio::spawn(async move { command::run(&words, b"", COMMAND_TIMEOUT).await });
        let result = match command.await {
            Ok(result) => result.map_err(|failure| failure.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let Some(outcome) = self.policy.ran(remedy, record_before, result, Instant::now()) {
            self.record(outcome).await;
        }
        match remedy {
            Remedy::Reload => sleep(RELOAD_TAKES).await,
            Remedy::Restart => self.watcher.agent_seen = None,
        }
        self.watcher.look_soon();
    }

    async fn record(&mut self, outcome: RepairOutcome) {
        let RepairOutcome { remedy, result, detail } = outcome;
        self.repairs.with_label_values(&[remedy.as_str(), result.as_str()]).inc();
        let actor = Actor {
            kind: ActorKind::Process,
            pid: Some(std::process::id()),
            comm: Some("netdrift".into()),
            uid: Some(rustix::process::getuid().as_raw()),
            ..Actor::default()
        };
        let cause = Cause { time: Timestamp::now(), actor };
        let entry =
            Entry::note(Object::Repair, format!("nomad {remedy} {result}: {detail}"), cause);
        let _ = self.reports.send(Report::Repair(entry)).await;
    }

    /// Every report makes a new view, so only news is sent.
    async fn report(&mut self, checked: Result<Vec<Finding>, String>) {
        let alike = |a: &Finding, b: &Finding| {
            (&a.subject, a.severity, &a.message) == (&b.subject, b.severity, &b.message)
        };
        let known = match (&self.reported, &checked) {
            (Some(Ok(old)), Ok(new)) => {
                old.len() == new.len() && old.iter().zip(new).all(|(a, b)| alike(a, b))
            }
            (Some(Err(old)), Err(new)) => old == new,
            _ => false,
        };
        if !known {
            self.reported = Some(checked.clone());
            let _ = self.reports.send(Report::Checked(checked)).await;
        }
    }
}

fn kernel_failure(view: &View) -> Option<String> {
    let error = view.checks.get(Source::Kernel)?.error.as_ref()?;
    Some(format!("the kernel's network cannot be read: {error}"))
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline.into()).await,
        None => pending().await,
    }
}
