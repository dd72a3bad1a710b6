//! The daemon's Kubernetes task. It follows the Node and its pods, reports findings and pod names
//! to the daemon, and sends the writes that `publishing` asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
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
use crate::schedulers::http::with_timeout;
use crate::schedulers::interface::{Report, TaskContext, same_findings};
use crate::view::View;

/// How long to put off the comparison when the Node gains an address that the last read lacks. The
/// kubelet may see a new address before the daemon has read it.
const UNREAD_GRACE: Duration = Duration::from_secs(3);
/// The timeout of the write at shutdown. It must be below the 5 s that the daemon waits for its
/// schedulers.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs until the task is told to stop, and then updates or removes the Node's condition.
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
        && let Err(error) = with_timeout(LAST_WRITE_TIMEOUT, task.leave_condition()).await
    {
        log::warn!("the node's condition is left as it was: {error:#}");
    }
}

/// Sends the pods' names to the daemon. Actors are useful without them, so a failure is only logged
/// and does not fail the check.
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
    /// The Node as last seen. It is kept while the API server is unreachable, because a node that
    /// loses its address may lose the server too.
    node: Option<Node>,
    /// Why `node` may be out of date.
    failure: Option<String>,
    /// The comparison is put off until this time. See `UNREAD_GRACE`.
    unread_until: Option<Instant>,
    /// The findings and the failure that were last sent to the daemon.
    reported: Option<(Option<Vec<Finding>>, Option<String>)>,
    publishing: Publishing,
}

impl Task<'_> {
    async fn run(&mut self, mut updates: mpsc::Receiver<Update<Node>>) {
        let mut deadline: Option<Instant> = None;
        loop {
            tokio::select! {
                Some(update) = updates.recv() => self.apply_update(update),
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

    fn apply_update(&mut self, update: Update<Node>) {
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
            self.unread_until.get_or_insert(Instant::now() + UNREAD_GRACE);
        }
        self.failure = node.is_none().then(|| self.settings.no_such_node().to_string());
        self.publishing.condition = node.as_ref().and_then(Node::condition);
        self.node = node;
    }

    /// Compares, reports, and makes at most one write. Returns when to run again if nothing
    /// changes.
    async fn compare_and_publish(&mut self) -> Option<Instant> {
        let view = self.views.borrow_and_update().clone();
        let findings = self.node.as_ref().filter(|_| view.read_failure().is_none()).map(|node| {
            let comparison = Comparison {
                network: &view.network,
                declared: &view.config.scope.declared,
                causes: &view.causes,
                now: Timestamp::now(),
            };
            comparison
                .diagnose(node)
                .into_iter()
                .map(|diagnosed| diagnosed.finding)
                .collect::<Vec<Finding>>()
        });
        // Findings are published from the view, which knows when each opened. So nothing is written
        // until the view shows these findings. The report below brings such a view.
        let shown = view.checks.findings_of(Source::Kubernetes);
        let is_shown = findings.as_ref().is_none_or(|findings| same_findings(findings, shown));
        let may_write = self.settings.publish && self.node.is_some() && self.failure.is_none();
        let step = (may_write && is_shown)
            .then(|| self.publishing.next_step(&view, Instant::now(), Timestamp::now()));
        let failure =
            self.failure.clone().or(view.read_failure()).or(self.publishing.failure().cloned());
        self.report(findings, failure).await;
        match step? {
            Step::WaitUntil(due) => Some(due),
            Step::Write(write) => {
                let failure = send_write(self.settings, &write).await.err();
                let failure = failure.map(|error| format!("{error:#}"));
                self.publishing.note(write, failure, Instant::now());
                Some(Instant::now())
            }
        }
    }

    /// Sends a report only if it differs from the last, because every report makes a new view.
    async fn report(&mut self, findings: Option<Vec<Finding>>, failure: Option<String>) {
        let is_known = self.reported.as_ref().is_some_and(|(old, old_failure)| {
            *old_failure == failure
                && match (old, &findings) {
                    (Some(old), Some(new)) => same_findings(old, new),
                    (old, new) => old == new,
                }
        });
        let report = match (findings.clone(), failure.clone()) {
            _ if is_known => return,
            (None, None) => return,
            (Some(findings), None) => Report::Checked(Ok(findings)),
            (None, Some(why)) => Report::Checked(Err(why)),
            (Some(findings), Some(why)) => Report::PartlyChecked(findings, why),
        };
        self.reported = Some((findings, failure));
        let _ = self.reports.send(report).await;
    }

    /// Makes sure that a condition which nobody updates does not go on saying that all is well.
    ///
    /// If the daemon is stopping, the condition becomes `Unknown`. After a reload it is removed,
    /// unless the next task will publish on the same Node.
    async fn leave_condition(&self) -> Result<()> {
        if self.publishing.condition.is_none() {
            return Ok(());
        }
        if self.views.has_changed().is_err() {
            let stopped =
                self.publishing.build_condition(wording::stopped_condition(), Timestamp::now());
            return send_write(self.settings, &Write::Condition(stopped)).await;
        }
        let config = self.views.borrow().config.clone();
        match config.kubernetes.as_ref().and_then(|next| Settings::new(next).ok()) {
            Some(next) if next.publish && next.node_name == self.settings.node_name => Ok(()),
            _ => remove_condition(self.settings).await,
        }
    }
}

async fn send_write(settings: &Settings, write: &Write) -> Result<()> {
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

/// Creates an Event in the form that the kubelet uses, so that `kubectl describe node` finds it.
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
