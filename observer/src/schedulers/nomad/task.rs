//! The daemon's Nomad task: follows the agent and the views, reports, and acts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::IntCounterVec;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use super::api::settings::Settings;
use super::api::watcher::Watcher;
use super::assessment::{Assessment, Assessor, Circumstances};
use super::awaited::AwaitedWriter;
use super::compare::address_history::AddressHistory;
use super::compare::bridge::BridgeTest;
use super::compare::comparison::Comparison;
use super::repair::meta;
use super::repair::meta::Changes;
use super::repair::policy::RepairStep;
use super::repair::remedy::Remedy;
use super::repair::reporter::Reporter;
use super::repair::stop::{Stop, StopStep};
use crate::config::NomadConfig;
use crate::os::command;
use crate::schedulers::deadline::until;
use crate::schedulers::interface::Report;
use crate::view::View;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// A reload command returns before the agent has acted on it, and a stop before the scheduler has.
const NOMAD_TAKES: Duration = Duration::from_millis(500);
const STOP_WITHIN: Duration = Duration::from_millis(2500);

/// Runs until `stop`, then clears the metadata that it keeps.
pub async fn run(
    config: NomadConfig,
    views: watch::Receiver<Arc<View>>,
    (reports, repairs): (mpsc::Sender<Report>, IntCounterVec),
    awaited: Option<AwaitedWriter>,
    stop: oneshot::Receiver<()>,
) {
    let mut reporter = Reporter::new(reports, repairs, &config);
    let settings = match Settings::from_environment(&config) {
        Ok(settings) => settings,
        Err(error) => return reporter.checked(Err(format!("{error:#}"))).await,
    };
    let view = views.borrow().clone();
    let mut task = Task {
        assessor: Assessor::new(&config),
        config,
        watcher: Watcher::new(settings),
        views,
        view,
        reporter,
        awaited,
        address_history: AddressHistory::default(),
        bridge_test: BridgeTest::default(),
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
    reporter: Reporter,
    awaited: Option<AwaitedWriter>,
    address_history: AddressHistory,
    bridge_test: BridgeTest,
    assessor: Assessor,
}

impl Task {
    /// Returns when the daemon's loop has gone.
    async fn follow(&mut self) {
        self.warn_about_config();
        self.address_history.see_view(&self.view, Instant::now());
        loop {
            let mut looked = false;
            while self.watcher.look_is_due() {
                self.look().await;
                looked = true;
            }
            let deadlines =
                [self.act(looked).await, self.watcher.look_at, self.assessor.deadline()];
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
        let same_config = Arc::ptr_eq(&view.config, &self.view.config);
        let same = view.last_read == self.view.last_read
            && same_config
            && view.read_failure() == self.view.read_failure();
        self.view = view;
        if !same_config {
            self.warn_about_config();
        }
        if !same && self.address_history.see_view(&self.view, Instant::now()) {
            self.watcher.list_allocations_soon();
        }
        !same
    }

    async fn look(&mut self) {
        let first = self.watcher.nomad.is_none() && self.watcher.failure.is_none();
        if let Some(nomad) = self.watcher.look(&self.view.network).await {
            self.address_history.see_state(nomad, &self.view, first, Timestamp::now());
            if let Some(awaited) = &mut self.awaited {
                awaited.update(nomad);
            }
        }
        self.take_view();
    }

    fn warn_about_config(&self) {
        for warning in meta::warnings(&self.config, &self.view.config.scope.declared) {
            log::warn!("{warning}");
        }
    }

    /// Reports and acts on what is known now. Returns when to come back.
    async fn act(&mut self, just_looked: bool) -> Option<Instant> {
        let assessment = match self.assess(Instant::now()) {
            Ok(assessment) => assessment,
            Err(why) => {
                let step = self.assessor.repairs.step_without_check(&why, Instant::now());
                self.reporter.checked(Err(why)).await;
                return self.take_repair_step(step, false).await;
            }
        };
        let Assessment { findings, repair, stop, meta, allocations_matter, bridge_is_missed } =
            assessment;
        self.watcher.follow_allocations(allocations_matter, &self.view.network);
        let written = self.write(meta).await;
        // The last answer may be a minute old, so nothing is done without asking again.
        let may_act = just_looked && written.is_ok();
        self.reporter.checked(written.map(|()| findings)).await;
        let deadlines = [
            self.take_stop_step(stop, may_act).await,
            self.take_repair_step(repair, may_act).await,
            self.bridge_test.expires().filter(|_| bridge_is_missed),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn assess(&mut self, now: Instant) -> Result<Assessment, String> {
        let (view, history) = (&self.view, &self.address_history);
        let Some(nomad) = &self.watcher.nomad else {
            self.assessor.damp(history, None, now);
            return Err(self.watcher.failure.clone().unwrap_or_default());
        };
        let comparison = Comparison {
            network: &view.network,
            coverage: &view.coverage,
            declared: &view.config.scope.declared,
            resolved: &view.resolved,
            config: &self.config,
            nomad,
            unread: &history.unread(),
            advertised_on: history.advertised_on(),
            bridge_module_shows: self.bridge_test.passes(nomad, now),
        };
        self.assessor.damp(history, Some(&comparison), now);
        if let Some(why) = self.watcher.failure.clone().or_else(|| view.read_failure()) {
            return Err(why);
        }
        let (blips, agent_seen) = (&view.address_blips, self.watcher.agent_seen.unwrap_or(now));
        Ok(self.assessor.assess(&comparison, &Circumstances { history, blips, agent_seen, now }))
    }

    /// The writes that are part of a check.
    async fn write(&mut self, changes: Changes) -> Result<(), String> {
        if self.assessor.stops.evaluation_due() {
            self.watcher.evaluate_node(&self.view.network).await?;
            self.assessor.stops.evaluated();
        }
        self.watcher.write_meta(changes, &self.view.network).await?;
        self.assessor.repairs.woke();
        Ok(())
    }

    async fn take_repair_step(&mut self, step: RepairStep, may_act: bool) -> Option<Instant> {
        match step {
            RepairStep::Wait(deadline) => return deadline,
            RepairStep::Record(outcome) => self.reporter.repaired(outcome).await,
            RepairStep::Run(remedy) if may_act => self.repair(remedy).await,
            RepairStep::Run(_) => self.watcher.look_soon(),
        }
        Some(Instant::now())
    }

    async fn take_stop_step(&mut self, step: StopStep, may_act: bool) -> Option<Instant> {
        for outcome in step.outcomes {
            self.reporter.stopped(outcome).await;
        }
        if !step.due.is_empty() {
            if may_act {
                self.stop_allocations(step.due).await;
            }
            self.watcher.list_allocations_soon();
        }
        step.next
    }

    /// It ends at a failure or a new read, after which the rest are judged again.
    async fn stop_allocations(&mut self, stops: Vec<Stop>) {
        for stop in stops {
            if self.views.borrow().last_read != self.view.last_read {
                break;
            }
            log::info!("stopping {stop}");
            let answer =
                self.watcher.stop_allocation(&stop.allocation.id, &self.view.network).await;
            let answer = answer.map_err(|error| format!("{error:#}"));
            if let Some(failure) = self.assessor.stops.asked(stop, answer, Instant::now()) {
                self.reporter.stopped(failure).await;
                break;
            }
        }
        sleep(NOMAD_TAKES).await;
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
        if let Some(outcome) =
            self.assessor.repairs.ran(remedy, record_before, result, Instant::now())
        {
            self.reporter.repaired(outcome).await;
        }
        match remedy {
            Remedy::Reload => sleep(NOMAD_TAKES).await,
            Remedy::Restart => self.watcher.agent_seen = None,
        }
        self.watcher.look_soon();
    }
}
