//! The daemon's Nomad task: follows the agent and the views, reports, and acts.

use std::future::pending;
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use prometheus::IntCounterVec;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, sleep_until, timeout};

use super::belief::Belief;
use super::compare::{Comparison, Mismatch};
use super::connection::Connection;
use super::damper::Damper;
use super::hazard::hazard;
use super::memory::Memory;
use super::meta::{self, Changes, Claim};
use super::repair::{Need, Outcome, Policy, Remedy, Situation, Step, Verdict};
use super::settings::Settings;
use super::{advice, api, bridge_module_shows};
use crate::command;
use crate::config::NomadConfig;
use crate::model::actor::{Actor, ActorKind};
use crate::model::change::Object;
use crate::model::entry::{Cause, Entry};
use crate::model::finding::{Finding, Source};
use crate::view::{NomadReport, View};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(15);
/// Least times between looks, in case blocking queries keep returning at once.
const RECORD_PACE: Duration = Duration::from_millis(500);
const ALLOCATIONS_PACE: Duration = Duration::from_secs(5);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// A reload command returns before the agent has acted on its signal.
const RELOAD_TAKES: Duration = Duration::from_millis(500);
const STOP_WITHIN: Duration = Duration::from_millis(2500);

/// Ends when Nomad has news, or with an error when the connection breaks.
type Watch = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// Runs until `stop`, then clears the metadata that it keeps.
pub async fn run(
    config: NomadConfig,
    views: watch::Receiver<Arc<View>>,
    reports: mpsc::Sender<NomadReport>,
    repairs: IntCounterVec,
    stop: oneshot::Receiver<()>,
) {
    for remedy in Remedy::ALL {
        for verdict in Verdict::ALL {
            repairs.with_label_values(&[remedy.as_str(), verdict.as_str()]);
        }
    }
    let settings = match Settings::from_environment(&config) {
        Ok(settings) => Arc::new(settings),
        Err(error) => {
            let _ = reports
                .send(NomadReport::Checked(Err(format!("{error:#}"))))
                .await;
            return;
        }
    };
    let view = views.borrow().clone();
    let mut task = Task {
        policy: Policy::new(
            config
                .jitter
                .as_ref()
                .map_or(Duration::ZERO, |typed| typed.0.0),
        ),
        config,
        settings,
        views,
        view,
        reports,
        repairs,
        belief: None,
        failure: None,
        write_failed: false,
        agent_seen: None,
        look_at: Some(Instant::now()),
        retry: FIRST_RETRY,
        record_watch: None,
        allocations_watch: None,
        allocations_matter: false,
        memory: Memory::default(),
        addresses: Damper::default(),
        claims: Damper::default(),
        reported: None,
    };
    tokio::select! {
        () = task.follow() => {}
        _ = stop => {}
    }
    match timeout(STOP_WITHIN, task.clear_meta()).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => log::warn!("netdrift's metadata may remain in Nomad: {error:#}"),
        Err(_) => log::warn!("netdrift's metadata may remain in Nomad: the agent did not answer"),
    }
}

struct Task {
    config: NomadConfig,
    settings: Arc<Settings>,
    views: watch::Receiver<Arc<View>>,
    view: Arc<View>,
    reports: mpsc::Sender<NomadReport>,
    repairs: IntCounterVec,
    /// From the last look that succeeded.
    belief: Option<Belief>,
    /// Why the last look or write failed.
    failure: Option<String>,
    write_failed: bool,
    /// A query is always open, so the agent cannot restart without this starting afresh.
    agent_seen: Option<Instant>,
    look_at: Option<Instant>,
    retry: Duration,
    record_watch: Option<Watch>,
    allocations_watch: Option<Watch>,
    allocations_matter: bool,
    memory: Memory,
    addresses: Damper<std::net::IpAddr>,
    claims: Damper<Claim>,
    policy: Policy,
    reported: Option<Result<Vec<Finding>, String>>,
}

/// What one comparison calls for.
struct Assessment {
    findings: Vec<Finding>,
    step: Step,
    meta: Changes,
}

impl Task {
    /// Returns when the daemon's loop has gone.
    async fn follow(&mut self) {
        self.memory.see_view(&self.view, Instant::now());
        loop {
            let mut looked = false;
            while self
                .look_at
                .take_if(|time| *time <= Instant::now())
                .is_some()
            {
                self.look().await;
                self.take_view();
                looked = true;
            }
            let deadlines = [
                self.act(looked).await,
                self.look_at,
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
                ended = end_of(&mut self.record_watch) => {
                    if ended.is_err() {
                        self.agent_seen = None;
                    }
                    self.look_at = Some(Instant::now());
                }
                _ = end_of(&mut self.allocations_watch) => self.look_at = Some(Instant::now()),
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
        if !same && self.memory.see_view(&self.view, Instant::now()) {
            self.allocations_matter = true;
            self.look_at.get_or_insert_with(Instant::now);
        }
        !same
    }

    async fn look(&mut self) {
        let first = self.belief.is_none() && self.failure.is_none();
        let earlier = self
            .belief
            .as_ref()
            .filter(|_| !self.allocations_matter && self.agent_seen.is_some());
        let answer = async {
            let mut connection = Connection::open(&self.settings, &self.view.network).await?;
            let belief = api::belief(&mut connection, earlier).await?;
            anyhow::Ok((belief, connection))
        };
        let answer = answer.await;
        self.allocations_watch = None;
        let (belief, connection) = match answer {
            Ok(answer) => answer,
            Err(error) => {
                (self.record_watch, self.agent_seen) = (None, None);
                return self.fail(&error);
            }
        };
        let (node_id, index) = (belief.agent.node_id.clone(), belief.record.index);
        self.record_watch = Some(Box::pin(async move {
            let (ended, ()) = tokio::join!(
                api::record_change(connection, &node_id, index),
                sleep(RECORD_PACE)
            );
            ended
        }));
        self.agent_seen.get_or_insert_with(Instant::now);
        self.memory
            .see_belief(&belief, &self.view, first, Timestamp::now());
        self.belief = Some(belief);
        self.failure = None;
        if !self.write_failed {
            self.retry = FIRST_RETRY;
        }
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.failure = Some(format!("{error:#}"));
        self.look_at = Some(Instant::now() + self.retry);
        self.retry = LAST_RETRY.min(self.retry * 2);
    }

    /// Reports and acts on what is known now. Returns when to come back.
    async fn act(&mut self, just_looked: bool) -> Option<Instant> {
        let (checked, step) = match self.assess(Instant::now()) {
            Ok(Assessment {
                findings,
                step,
                meta,
            }) => match self.write_meta(meta).await {
                Ok(()) => (Ok(findings), step),
                Err(why) if matches!(step, Step::Run(_)) => (Err(why), Step::Wait(None)),
                Err(why) => (Err(why), step),
            },
            Err(why) => {
                let step = self.policy.step_blind(&why, Instant::now());
                (Err(why), step)
            }
        };
        self.report(checked).await;
        match step {
            Step::Wait(deadline) => return deadline,
            Step::Record(outcome) => self.record(outcome).await,
            Step::Run(remedy) if just_looked => self.repair(remedy).await,
            // Never on an answer that may be a minute old.
            Step::Run(_) => self.look_at = Some(Instant::now()),
        }
        Some(Instant::now())
    }

    fn assess(&mut self, now: Instant) -> Result<Assessment, String> {
        let (view, restless) = (&self.view, self.memory.is_restless(now));
        self.addresses.update(self.memory.present(), restless, now);
        let Some(belief) = &self.belief else {
            return Err(self.failure.clone().unwrap_or_default());
        };
        let comparison = Comparison {
            network: &view.network,
            coverage: &view.coverage,
            declared: &view.config.scope.declared,
            belief,
            unread: &self.memory.unread(),
            bridge_module_shows: !belief.record.offers.bridge && bridge_module_shows(),
            publishes_meta: self.config.publish_meta,
        };
        self.claims
            .update(&meta::claims(&view.resolved, &comparison), restless, now);
        if let Some(why) = self.failure.clone().or_else(|| kernel_failure(view)) {
            return Err(why);
        }
        let mismatches = comparison.mismatches();
        let finding = |mismatch: &Mismatch| {
            let cause = self.memory.cause(&mismatch.problem.addresses()).cloned();
            let cause = cause.unwrap_or_else(|| Cause::unknown(Timestamp::now()));
            advice::finding(mismatch, &comparison, &self.config, cause)
        };
        let need = |mismatch: &Mismatch| Need {
            topic: mismatch.problem.topic(),
            remedy: mismatch
                .remedy
                .filter(|remedy| remedy.command(&self.config).is_some()),
            steady: mismatch
                .problem
                .addresses()
                .iter()
                .all(|ip| self.addresses.is_steady(ip)),
        };
        let hazards = Remedy::ALL
            .iter()
            .filter_map(|remedy| Some((*remedy, hazard(*remedy, &view.network, belief)?)));
        let situation = Situation {
            needs: &mismatches.iter().map(need).collect::<Vec<_>>(),
            record: &belief.record,
            agent_seen: self.agent_seen.unwrap_or(now),
            hazards: hazards.collect(),
        };
        let findings = mismatches.iter().map(finding).collect();
        let step = self.policy.step(&situation, chance(), now);
        let wanted = self
            .config
            .publish_meta
            .then(|| meta::published(self.claims.settled(), view.network.host.bridge));
        let mut meta = meta::corrections(&belief.agent.dynamic_meta, &wanted.unwrap_or_default());
        if self.policy.wake_due() {
            meta.insert(meta::REPAIRED, Some(format!("{:.3}", Timestamp::now())));
        }
        self.watch_allocations(
            mismatches
                .iter()
                .any(|mismatch| mismatch.problem.involves_allocations()),
        );
        Ok(Assessment {
            findings,
            step,
            meta,
        })
    }

    fn watch_allocations(&mut self, they_matter: bool) {
        // A look that is already due must still list them.
        self.allocations_matter =
            they_matter || (self.allocations_matter && self.look_at.is_some());
        let Some(belief) = self.belief.as_ref().filter(|_| they_matter) else {
            self.allocations_watch = None;
            return;
        };
        let (settings, network) = (self.settings.clone(), self.view.network.clone());
        let (node_id, index) = (belief.agent.node_id.clone(), belief.allocations.index);
        self.allocations_watch.get_or_insert_with(|| {
            Box::pin(async move {
                sleep(ALLOCATIONS_PACE).await;
                api::allocations_change(
                    Connection::open(&settings, &network).await?,
                    &node_id,
                    index,
                )
                .await
            })
        });
    }

    async fn write_meta(&mut self, changes: Changes) -> Result<(), String> {
        self.write_failed = false;
        if changes.is_empty() {
            return Ok(());
        }
        let (settings, network) = (&self.settings, &self.view.network);
        let write = async {
            api::write_meta(&mut Connection::open(settings, network).await?, &changes).await
        };
        if let Err(error) = write.await {
            self.write_failed = true;
            self.fail(&error);
            return Err(format!("{error:#}"));
        }
        log::info!("wrote Nomad metadata: {}", serde_json::json!(changes));
        self.policy.woke();
        if let Some(belief) = &mut self.belief {
            meta::apply(changes, &mut belief.agent.dynamic_meta);
        }
        Ok(())
    }

    async fn clear_meta(&mut self) -> Result<()> {
        let may_write = self.config.publish_meta
            || Remedy::ALL
                .iter()
                .any(|remedy| remedy.command(&self.config).is_some());
        if !may_write {
            return Ok(());
        }
        let mut connection = Connection::open(&self.settings, &self.view.network).await?;
        let removals = meta::removals(&api::dynamic_meta(&mut connection).await?);
        if removals.is_empty() {
            return Ok(());
        }
        api::write_meta(&mut connection, &removals).await
    }

    async fn repair(&mut self, remedy: Remedy) {
        let (Some(words), Some(belief)) = (remedy.command(&self.config), &self.belief) else {
            return;
        };
        let (words, record_before) = (words.to_vec(), belief.record.clone());
        log::info!("running nomad.{remedy}_command");
        // A task of its own, so that a config reload cannot cut a restart off between stop and start.
        let command = tokio::spawn(async move { command::run(&words, b"", COMMAND_TIMEOUT).await });
        let result = match command.await {
            Ok(result) => result.map_err(|failure| failure.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let Some(outcome) = self
            .policy
            .ran(remedy, record_before, result, Instant::now())
        {
            self.record(outcome).await;
        }
        match remedy {
            Remedy::Reload => sleep(RELOAD_TAKES).await,
            Remedy::Restart => self.agent_seen = None,
        }
        self.look_at = Some(Instant::now());
    }

    async fn record(&mut self, outcome: Outcome) {
        let Outcome {
            remedy,
            verdict,
            detail,
        } = outcome;
        self.repairs
            .with_label_values(&[remedy.as_str(), verdict.as_str()])
            .inc();
        let actor = Actor {
            kind: ActorKind::Process,
            pid: Some(std::process::id()),
            comm: Some("netdrift".into()),
            uid: Some(rustix::process::getuid().as_raw()),
            ..Actor::default()
        };
        let cause = Cause {
            time: Timestamp::now(),
            actor,
        };
        let entry = Entry::note(
            Object::Repair,
            format!("nomad {remedy} {verdict}: {detail}"),
            cause,
        );
        let _ = self.reports.send(NomadReport::Repair(entry)).await;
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
            let _ = self.reports.send(NomadReport::Checked(checked)).await;
        }
    }
}

fn kernel_failure(view: &View) -> Option<String> {
    let error = view.checks.get(Source::Kernel)?.error.as_ref()?;
    Some(format!("the kernel's network cannot be read: {error}"))
}

async fn end_of(watch: &mut Option<Watch>) -> Result<()> {
    let Some(future) = watch else {
        return pending().await;
    };
    let ended = future.await;
    *watch = None;
    ended
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline.into()).await,
        None => pending().await,
    }
}

fn chance() -> f64 {
    f64::from(RandomState::new().hash_one(()) as u32) / f64::from(u32::MAX)
}
