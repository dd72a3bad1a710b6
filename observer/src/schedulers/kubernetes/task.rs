//! The daemon's Kubernetes task. It follows the Node, reports findings to the daemon, and
//! sends the writes that `publishing` asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::api::Api;
use super::comparison::Comparison;
use super::objects::{CONDITION, Node};
use super::publishing::{Event, Publishing, Step, Write};
use super::settings::Settings;
use super::watch::{Update, follow};
use super::wording;
use crate::config::KubernetesConfig;
use crate::model::facts::fingerprint::short_digest;
use crate::model::findings::Finding;
use crate::model::findings::kind::Source;
use crate::schedulers::connection::with_timeout;
use crate::schedulers::deadline::until;
use crate::schedulers::interface::{Checked, TaskContext};
use crate::schedulers::reporter::{Reporter, same_findings};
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
    let mut reporter = Reporter::new(reports);
    let settings = match Settings::new(&config) {
        Ok(settings) => settings,
        Err(error) => return reporter.checked(Err(format!("{error:#}")).into()).await,
    };
    let (send_update, updates) = mpsc::channel(1);
    let mut task = Task {
        settings: &settings,
        views: views.clone(),
        reporter,
        node: None,
        failure: None,
        unread_until: None,
        publishing: Publishing::new(Instant::now()),
    };
    tokio::select! {
        () = follow(&settings, views, send_update) => {}
        () = task.run(updates) => {}
        _ = stop => {}
    }
    if settings.publish
        && let Err(error) = with_timeout(LAST_WRITE_TIMEOUT, task.leave_condition()).await
    {
        log::warn!("the node's condition is left as it was: {error:#}");
    }
}

struct Task<'a> {
    settings: &'a Settings,
    views: watch::Receiver<Arc<View>>,
    reporter: Reporter,
    /// The Node as last seen. It is kept while the API server is unreachable, because a node that
    /// loses its address may lose the server too.
    node: Option<Node>,
    /// Why `node` may be out of date.
    failure: Option<String>,
    /// The comparison is put off until this time. See `UNREAD_GRACE`.
    unread_until: Option<Instant>,
    publishing: Publishing,
}

impl Task<'_> {
    async fn run(&mut self, mut updates: mpsc::Receiver<Update>) {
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

    fn apply_update(&mut self, update: Update) {
        let node = match update {
            Ok(node) => node,
            Err(why) => return self.failure = Some(why),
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
        self.reporter.checked(Checked { findings, failure }).await;
        match step? {
            Step::WaitUntil(due) => Some(due),
            Step::Write(write) => {
                let outcome = send_write(self.settings, &write).await;
                self.publishing.note(write, outcome, Instant::now());
                Some(Instant::now())
            }
        }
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
    let outcome = async { Api::open(settings).await?.patch(&path, &patch).await }.await;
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
    Api::open(settings).await?.create("namespaces/default/events", &object).await
}
