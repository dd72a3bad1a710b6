//! The daemon's Nomad task. It follows the agent and the daemon's views, reports findings, and
//! carries out the steps that `assessment` asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::IntCounterVec;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::api::connection::Consistency;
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
use super::repair::recorder::Recorder;
use super::repair::remedy::Remedy;
use super::repair::stop::{Stop, StopStep};
use crate::config::NomadConfig;
use crate::kernel::sys;
use crate::model::network::BridgeSupport;
use crate::os::command;
use crate::schedulers::deadline::until;
use crate::schedulers::interface::Report;
use crate::schedulers::reporter::Reporter;
use crate::view::View;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// The pause that gives Nomad time to act. A reload command returns before the agent has reloaded,
/// and a stop request returns before the scheduler has handled it.
const PAUSE_FOR_NOMAD: Duration = Duration::from_millis(500);
/// The timeout for clearing the metadata. The daemon waits only briefly for a stopping task.
const CLEAR_META_TIMEOUT: Duration = Duration::from_millis(2500);

/// Runs until `stop` fires, and then removes netdrift's metadata from the node.
pub async fn run(
    config: NomadConfig,
    views: watch::Receiver<Arc<View>>,
    reports: mpsc::Sender<Report>,
    repairs: IntCounterVec,
    awaited: AwaitedWriter,
    stop: oneshot::Receiver<()>,
) {
    let (mut reporter, recorder) = (Reporter::new(reports), Recorder::new(repairs, &config));
    let settings = match Settings::from_environment(&config) {
        Ok(settings) => settings,
        Err(error) => return reporter.checked(Err(format!("{error:#}")).into()).await,
    };
    let view = views.borrow().clone();
    let mut task = Task {
        assessor: Assessor::new(&config),
        config,
        watcher: Watcher::new(settings),
        views,
        view,
        reporter,
        recorder,
        awaited,
        address_history: AddressHistory::default(),
        bridge_test: BridgeTest::default(),
        has_asked_for_module: false,
    };
    tokio::select! {
        () = task.follow() => {}
        _ = stop => {}
    }
    if !task.config.publish_meta && !Remedy::any_is_permitted(&task.config) {
        return;
    }
    match timeout(CLEAR_META_TIMEOUT, task.watcher.clear_meta(&task.view.network)).await {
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
    recorder: Recorder,
    awaited: AwaitedWriter,
    address_history: AddressHistory,
    bridge_test: BridgeTest,
    /// The kernel is asked for the bridge module only once, since a second try would go no better.
    has_asked_for_module: bool,
    assessor: Assessor,
}

impl Task {
    /// Fetches, acts and waits in a loop. Returns when the daemon has stopped publishing views.
    async fn follow(&mut self) {
        self.warn_about_config();
        self.address_history.observe_view(&self.view, Instant::now());
        loop {
            let mut from_leader = false;
            while self.watcher.fetch_is_due() {
                from_leader = self.fetch().await;
            }
            let deadlines =
                [self.act(from_leader).await, self.watcher.fetch_at, self.assessor.deadline()];
            if !self.wait(deadlines.into_iter().flatten().min()).await {
                return;
            }
        }
    }

    /// Waits for a change in Nomad, a relevant view or the deadline. Returns `false` if the daemon
    /// has stopped publishing views.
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

    /// Takes the newest view. Returns whether its read, config or read failure is new.
    fn take_view(&mut self) -> bool {
        let view = self.views.borrow_and_update().clone();
        let same_config = Arc::ptr_eq(&view.config, &self.view.config);
        let same = view.last_read == self.view.last_read
            && same_config
            && view.read_failure() == self.view.read_failure();
        let has_other_declarations = view.config.scope.declared != self.view.config.scope.declared;
        self.view = view;
        if has_other_declarations {
            self.warn_about_config();
        }
        if !same && self.address_history.observe_view(&self.view, Instant::now()) {
            self.watcher.list_allocations_soon();
        }
        !same
    }

    /// Fetches Nomad's state, and returns whether the leader has given it.
    async fn fetch(&mut self) -> bool {
        let first = self.watcher.nomad.is_none() && self.watcher.failure.is_none();
        let answer = self.watcher.fetch(&self.view.network).await;
        let consistency = answer.map(|(nomad, consistency)| {
            self.address_history.observe_state(nomad, &self.view, first, Timestamp::now());
            self.awaited.update(nomad);
            consistency
        });
        self.take_view();
        consistency == Some(Consistency::Consistent)
    }

    fn warn_about_config(&self) {
        for warning in meta::warnings(&self.config, &self.view.config.scope.declared) {
            log::warn!("{warning}");
        }
    }

    /// Reports and acts on what is known. Returns when to act again if nothing changes.
    async fn act(&mut self, just_asked_leader: bool) -> Option<Instant> {
        let assessment = match self.assess(Instant::now()) {
            Ok(assessment) => assessment,
            Err(why) => {
                let step = self.assessor.repairs.step_without_check(&why, Instant::now());
                self.reporter.checked(Err(why).into()).await;
                return self.take_repair_step(step, false).await;
            }
        };
        let Assessment { findings, repair, stop, meta, allocations_matter, bridge_is_missed } =
            assessment;
        self.watcher.follow_allocations(allocations_matter, &self.view.network);
        let written = self.write(meta).await;
        // Nomad's last answer may be a minute old and from a server that lags, so a repair or a stop
        // needs a fresh one from the leader.
        let may_act = just_asked_leader && written.is_ok();
        self.reporter.checked(written.map(|()| findings).into()).await;
        if bridge_is_missed {
            self.load_bridge_module().await;
        }
        let deadlines = [
            self.take_stop_step(stop, may_act).await,
            self.take_repair_step(repair, may_act).await,
            self.bridge_test.expires().filter(|_| bridge_is_missed),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Has the kernel load the bridge module, as it would for the first job in bridge mode. Nomad
    /// places no such job while it cannot find the module's file, but it does find a loaded module,
    /// so the usual repair follows.
    async fn load_bridge_module(&mut self) {
        if self.view.network.bridge_support() == BridgeSupport::Loadable
            && Remedy::any_is_permitted(&self.config)
            && !std::mem::replace(&mut self.has_asked_for_module, true)
        {
            let is_loaded = spawn_blocking(sys::bridge_driver_answers).await.unwrap_or(false);
            self.reporter.repaired(self.recorder.asked_for_bridge_module(is_loaded)).await;
        }
    }

    /// Compares and assesses, or returns why the check fails.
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
        let (blips, agent_up_since) =
            (&view.address_blips, self.watcher.agent_up_since.unwrap_or(now));
        Ok(self
            .assessor
            .assess(&comparison, &Circumstances { history, blips, agent_up_since, now }))
    }

    /// Sends any due node evaluation and the metadata changes. A failure of either fails the check.
    async fn write(&mut self, changes: Changes) -> Result<(), String> {
        if self.assessor.stops.evaluation_due() {
            self.watcher.evaluate_node(&self.view.network).await?;
            self.assessor.stops.evaluated();
        }
        self.watcher.write_meta(changes, &self.view.network).await?;
        self.assessor.repairs.woke();
        Ok(())
    }

    /// Carries out the step, and returns when to ask the repair policy again.
    async fn take_repair_step(&mut self, step: RepairStep, may_act: bool) -> Option<Instant> {
        match step {
            RepairStep::Wait(deadline) => return deadline,
            RepairStep::Record(outcome) => {
                self.reporter.repaired(self.recorder.repaired(outcome)).await
            }
            RepairStep::Run(remedy) if may_act => self.repair(remedy).await,
            RepairStep::Run(_) => self.watcher.ask_the_leader_soon(),
        }
        Some(Instant::now())
    }

    /// Carries out the step, and returns when to ask the stop policy again.
    async fn take_stop_step(&mut self, step: StopStep, may_act: bool) -> Option<Instant> {
        for outcome in step.outcomes {
            self.reporter.repaired(self.recorder.stopped(outcome)).await;
        }
        match step.due {
            due if due.is_empty() => {}
            due if may_act => {
                self.stop_allocations(due).await;
                self.watcher.list_allocations_soon();
            }
            _ => self.watcher.ask_the_leader_soon(),
        }
        step.next
    }

    /// Stops the allocations one by one. A failure or a new read of the network ends the loop, and
    /// the remaining allocations are then assessed again.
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
                self.reporter.repaired(self.recorder.stopped(failure)).await;
                break;
            }
        }
        sleep(PAUSE_FOR_NOMAD).await;
    }

    async fn repair(&mut self, remedy: Remedy) {
        let (Some(words), Some(nomad)) = (remedy.command(&self.config), &self.watcher.nomad) else {
            return;
        };
        let (words, record_before) = (words.to_vec(), nomad.record.clone());
        log::info!("running nomad.{remedy}_command");
        // The command runs in its own task, so that a reload of netdrift's config cannot interrupt
        // a restart between stopping and starting the agent.
        let command = tokio::spawn(async move { command::run(&words, b"", COMMAND_TIMEOUT).await });
        let result = match command.await {
            Ok(result) => result.map_err(|failure| failure.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let Some(outcome) =
            self.assessor.repairs.ran(remedy, record_before, result, Instant::now())
        {
            self.reporter.repaired(self.recorder.repaired(outcome)).await;
        }
        match remedy {
            Remedy::Reload => sleep(PAUSE_FOR_NOMAD).await,
            Remedy::Restart => self.watcher.agent_up_since = None,
        }
        self.watcher.fetch_soon();
    }
}
