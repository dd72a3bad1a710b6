//! The daemon's loop for Kubernetes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::comparison::Comparison;
use super::connection::Connection;
use super::objects::{CONDITION, Node, Pod};
use super::pods::Pods;
use super::publishing::{Event, Publishing, Step, Write};
use super::settings::Settings;
use super::watch::{Update, follow};
use super::wording;
use crate::config::KubernetesConfig;
use crate::model::facts::fingerprint::short_digest;
use crate::model::findings::Finding;
use crate::model::findings::kind::Source;
use crate::schedulers::deadline::until;
use crate::schedulers::http::within;
use crate::schedulers::interface::{Report, TaskContext, say_the_same};
use crate::view::View;

/// The kubelet may see a new address before the daemon has read it.
const UNREAD_FOR: Duration = Duration::from_secs(3);
/// The daemon waits 5 s for its schedulers.
const LAST_WRITE: Duration = Duration::from_secs(3);

pub(super) async fn run(config: KubernetesConfig, context: TaskContext) {
    let TaskContext { views, reports, stop, .. } = context;
    let settings = match Settings::new(&config) {
        Ok(settings) => settings,
        Err(error) => return drop(reports.send(Report::Checked(Err(format!("{error:#}")))).await),
    };
    let ((send_node, nodes), (send_pod, pods)) = (mpsc::channel(1), mpsc::channel(1));
    let mut task = Task {
        settings: &settings,
        views: views.clone(),
        reports: &reports,
        node: None,
        failure: None,
        unread_until: None,
        reported: None,
        publishing: Publishing::new(Instant::now()),
    };
    tokio::select! {
        () = follow(&settings, views.clone(), send_node) => {}
        () = follow(&settings, views, send_pod) => {}
        () = report_pods(pods, &reports) => {}
        () = task.run(nodes) => {}
        _ = stop => {}
    }
    if settings.publish
        && let Err(error) = within(LAST_WRITE, task.leave_condition()).await
    {
        log::warn!("the node's condition is left as it was: {error:#}");
    }
}

/// Actors do without the names, so a failure here is not the check's.
async fn report_pods(mut updates: mpsc::Receiver<Update<Pod>>, reports: &mpsc::Sender<Report>) {
    let (mut pods, mut is_failing) = (Pods::default(), false);
    while let Some(update) = updates.recv().await {
        let was_failing = std::mem::replace(&mut is_failing, matches!(update, Update::Failed(_)));
        let mut any_new = false;
        match update {
            Update::Listed(all) => any_new = pods.replace(&all),
            Update::Changed(pod) => any_new = pods.add(&pod),
            Update::Deleted(pod) => pods.remove(&pod),
            Update::Failed(_) if was_failing => {}
            Update::Failed(why) => log::warn!("new pods are not named as actors: {why}"),
        }
        if any_new {
            let _ = reports.send(Report::Pods(pods.names.clone())).await;
        }
    }
}

struct Task<'a> {
    settings: &'a Settings,
    views: watch::Receiver<Arc<View>>,
    reports: &'a mpsc::Sender<Report>,
    /// As last seen. A node that loses its address may lose the API server with it.
    node: Option<Node>,
    /// Why `node` may be out of date.
    failure: Option<String>,
    unread_until: Option<Instant>,
    reported: Option<(Option<Vec<Finding>>, Option<String>)>,
    publishing: Publishing,
}

impl Task<'_> {
    async fn run(&mut self, mut updates: mpsc::Receiver<Update<Node>>) {
        let mut deadline: Option<Instant> = None;
        loop {
            tokio::select! {
                Some(update) = updates.recv() => self.take(update),
                Ok(()) = self.views.changed() => {}
                () = until(deadline) => {}
            }
            self.unread_until.take_if(|due| *due <= Instant::now());
            deadline = match self.unread_until {
                Some(due) => Some(due),
                None => self.compare_and_publish().await,
            };
        }
    }

    fn take(&mut self, update: Update<Node>) {
        let node = match update {
            Update::Failed(why) => return self.failure = Some(why),
            Update::Listed(nodes) => nodes.into_iter().next(),
            Update::Changed(node) => Some(node),
            Update::Deleted(_) => None,
        };
        let view = self.views.borrow().clone();
        let known: Vec<_> = self.node.iter().flat_map(Node::internal_addresses).collect();
        let is_unread = |address| !known.contains(&address) && !view.network.holds(address);
        if self.node.is_some() && node.iter().flat_map(Node::internal_addresses).any(is_unread) {
            self.unread_until.get_or_insert(Instant::now() + UNREAD_FOR);
        }
        self.failure = node.is_none().then(|| self.settings.no_such_node().to_string());
        self.publishing.condition = node.as_ref().and_then(Node::condition);
        self.node = node;
    }

    /// Returns when to do so again, if nothing changes before.
    async fn compare_and_publish(&mut self) -> Option<Instant> {
        let view = self.views.borrow_and_update().clone();
        let findings = self.node.as_ref().filter(|_| view.read_failure().is_none()).map(|node| {
            let comparison = Comparison {
                network: &view.network,
                declared: &view.config.scope.declared,
                causes: &view.causes,
                now: Timestamp::now(),
            };
            comparison.diagnose(node).into_iter().map(|own| own.finding).collect::<Vec<Finding>>()
        });
        // Published from the view, where findings have their start. A report brings a new one.
        let shown = view.checks.findings_of(Source::Kubernetes);
        let is_shown = findings.as_ref().is_none_or(|own| say_the_same(own, shown));
        let may_write = self.settings.publish && self.node.is_some() && self.failure.is_none();
        let step = (may_write && is_shown)
            .then(|| self.publishing.next_step(&view, Instant::now(), Timestamp::now()));
        let failure =
            self.failure.clone().or(view.read_failure()).or(self.publishing.failure().cloned());
        self.report(findings, failure).await;
        match step? {
            Step::WaitUntil(due) => Some(due),
            Step::Write(write) => {
                let failure = send(self.settings, &write).await.err();
                let failure = failure.map(|error| format!("{error:#}"));
                self.publishing.note(write, failure, Instant::now());
                Some(Instant::now())
            }
        }
    }

    /// Every report makes a new view, so only news is sent.
    async fn report(&mut self, findings: Option<Vec<Finding>>, failure: Option<String>) {
        let is_known = self.reported.as_ref().is_some_and(|(old, old_failure)| {
            *old_failure == failure
                && match (old, &findings) {
                    (Some(old), Some(new)) => say_the_same(old, new),
                    (old, new) => old == new,
                }
        });
        let report = match (findings.clone(), failure.clone()) {
            _ if is_known => return,
            (None, None) => return,
            (Some(findings), None) => Report::Checked(Ok(findings)),
            (None, Some(why)) => Report::Checked(Err(why)),
            (Some(findings), Some(why)) => Report::CheckedInPart(findings, why),
        };
        self.reported = Some((findings, failure));
        let _ = self.reports.send(report).await;
    }

    /// A condition that nobody keeps must not go on saying that all is well.
    async fn leave_condition(&self) -> anyhow::Result<()> {
        if self.publishing.condition.is_none() {
            return Ok(());
        }
        if self.views.has_changed().is_err() {
            let stopped = self.publishing.condition_saying(wording::of_stop(), Timestamp::now());
            return send(self.settings, &Write::Condition(stopped)).await;
        }
        let config = self.views.borrow().config.clone();
        match config.kubernetes.as_ref().and_then(|next| Settings::new(next).ok()) {
            Some(next) if next.publish && next.node_name == self.settings.node_name => Ok(()),
            _ => remove_condition(self.settings).await,
        }
    }
}

async fn send(settings: &Settings, write: &Write) -> Result<()> {
    match write {
        Write::Condition(condition) => patch_condition(settings, json!(condition)).await,
        Write::Event(event) => create_event(settings, event).await.context("cannot write an Event"),
    }
}

async fn remove_condition(settings: &Settings) -> Result<()> {
    patch_condition(settings, json!({"$patch": "delete"})).await
}

async fn patch_condition(settings: &Settings, mut fields: Value) -> Result<()> {
    fields["type"] = CONDITION.into();
    let patch = json!({"status": {"conditions": [fields]}});
    let path = format!("nodes/{}/status", settings.node_name);
    let outcome = async { Connection::open(settings).await?.patch(&path, &patch).await }.await;
    outcome.with_context(|| format!("cannot write the condition {CONDITION}"))
}

/// In the form of the kubelet's own, which `kubectl describe node` finds.
async fn create_event(settings: &Settings, event: &Event) -> Result<()> {
    let node = settings.node_name.to_string();
    let object = json!({
        "metadata": {"name": format!("netdrift.{}", short_digest([&node, &event.ids[0]]))},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node},
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.statement.reason,
        "message": event.statement.message,
        "source": {"component": "netdrift", "host": node},
        "firstTimestamp": event.time,
        "lastTimestamp": event.time,
        "count": 1,
    });
    Connection::open(settings).await?.create("namespaces/default/events", &object).await
}
