//! Talks to Nomad's HTTP API through the agent on this node.
//!
//! This file has the calls. `settings` says how to reach the agent, `connection` sends the
//! requests, and `watcher` decides when to ask. `agent`, `node` and `allocation` parse the answers
//! into a `NomadState`, and `token` checks the token's permissions.
//!
//! Go writes an empty list or map as `null`, which is why the answers' types have many `Option`s.

mod agent;
mod allocation;
pub mod connection;
mod node;
pub mod settings;
mod token;
pub mod watcher;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use self::agent::AgentSelf;
use self::allocation::ListedAllocation;
use self::connection::{AgentConnection, Call};
use self::node::Node;
use self::settings::Settings;
use super::repair::meta::Changes;
use super::state::{Agent, Allocations, NomadState};

// The ACL rules that calls need, as error messages name them.
const AGENT_READ: &str = "`agent { policy = \"read\" }`";
const NODE_READ: &str = "`node { policy = \"read\" }`";
const READ_JOBS: &str = "`read-job` in `namespace \"*\"`, without which Nomad hides allocations";

const METADATA: &str = "/v1/client/metadata";
/// A request that tests whether the token may read jobs in every namespace.
///
/// The list of a node's allocations silently omits those that the token may not read, but this
/// request is refused. It names a namespace that does not exist, which only a rule for all
/// namespaces covers.
const PERMISSION_PROBE: &str = "/v1/job/netdrift-probe/allocations?namespace=any-netdrift-probe";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metadata {
    dynamic: Option<BTreeMap<String, Option<String>>>,
}

/// Fetches Nomad's state. Allocations are costly to list, so they are copied from `earlier` if the
/// node's record has not changed.
pub async fn state(
    connection: &mut AgentConnection,
    settings: &Settings,
    earlier: Option<&NomadState>,
) -> Result<NomadState> {
    let agent = agent(connection).await?;
    let path = node_path(&agent.node_id);
    let (node, index) = connection.get::<Node>(Call { path: &path, needs: NODE_READ }).await?;
    let probe = Call { path: PERMISSION_PROBE, needs: READ_JOBS };
    connection.get::<IgnoredAny>(probe).await.context("cannot list allocations")?;
    if settings.stops_allocations && agent.has_acls {
        token::check_right_to_stop(connection).await?;
    }
    let allocations = match earlier.filter(|earlier| earlier.record.index == index) {
        Some(earlier) => earlier.allocations.clone(),
        None => allocations(connection, settings, &agent.node_id).await?,
    };
    Ok(NomadState { agent, record: node.into_record(index), allocations })
}

/// Waits until the node's record has changed since `index`, or the query times out.
async fn record_change(connection: AgentConnection, node_id: &str, index: u64) -> Result<()> {
    connection.block(Call { path: &node_path(node_id), needs: NODE_READ }, index).await
}

/// Waits until the node's allocations have changed since `index`, or the query times out.
async fn allocations_change(connection: AgentConnection, node_id: &str, index: u64) -> Result<()> {
    connection.block(Call { path: &allocations_path(node_id), needs: NODE_READ }, index).await
}

async fn dynamic_meta(connection: &mut AgentConnection) -> Result<BTreeMap<String, String>> {
    let (metadata, _) =
        connection.get::<Metadata>(Call { path: METADATA, needs: NODE_READ }).await?;
    let entries = metadata.dynamic.into_iter().flatten();
    Ok(entries.filter_map(|(key, value)| Some((key, value?))).collect())
}

async fn write_meta(connection: &mut AgentConnection, changes: &Changes) -> Result<()> {
    let call = Call { path: METADATA, needs: token::NODE_WRITE };
    connection.post(call, &json!({ "Meta": changes })).await
}

async fn stop_allocation(connection: &mut AgentConnection, id: &str) -> Result<()> {
    let path = format!("/v1/allocation/{id}/stop");
    connection.post(Call { path: &path, needs: token::STOP_ALLOCATIONS }, &json!({})).await
}

async fn evaluate_node(connection: &mut AgentConnection, node_id: &str) -> Result<()> {
    let path = format!("{}/evaluate", node_path(node_id));
    connection.post(Call { path: &path, needs: token::NODE_WRITE }, &json!({})).await
}

async fn agent(connection: &mut AgentConnection) -> Result<Agent> {
    let (answer, _) =
        connection.get::<AgentSelf>(Call { path: "/v1/agent/self", needs: AGENT_READ }).await?;
    let mut agent = answer.into_agent()?;
    if agent.has_dynamic_meta() {
        agent.dynamic_meta = dynamic_meta(connection).await?;
    }
    Ok(agent)
}

async fn allocations(
    connection: &mut AgentConnection,
    settings: &Settings,
    node_id: &str,
) -> Result<Allocations> {
    let call = Call { path: &allocations_path(node_id), needs: NODE_READ };
    let (listed, index) = connection.get::<Option<Vec<ListedAllocation>>>(call).await?;
    let own_allocation = settings.own_allocation.as_deref();
    let live = listed.into_iter().flatten().filter_map(|listed| listed.into_live(own_allocation));
    Ok(Allocations { index, live: live.collect() })
}

fn node_path(node_id: &str) -> String {
    format!("/v1/node/{node_id}")
}

fn allocations_path(node_id: &str) -> String {
    format!("/v1/node/{node_id}/allocations")
}
