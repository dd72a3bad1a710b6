//! All that netdrift ever writes to a cluster: its own condition, and Events.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::connection::Connection;
use super::objects::CONDITION;
use super::publishing::{Event, Write};
use super::settings::Settings;
use crate::model::facts::fingerprint::short_digest;

pub(super) async fn send(settings: &Settings, write: &Write) -> Result<()> {
    match write {
        Write::Condition(condition) => patch_condition(settings, json!(condition)).await,
        Write::Event(event) => create_event(settings, event).await.context("cannot write an Event"),
    }
}

pub(super) async fn remove_condition(settings: &Settings) -> Result<()> {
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
