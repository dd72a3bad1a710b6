//! The calls that netdrift makes to Nomad.
//!
//! Go writes an empty list or map as null, hence the options in the answers' types.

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

const AGENT_READ: &str = "`agent { policy = \"read\" }`";
const NODE_READ: &str = "`node { policy = \"read\" }`";
const READ_JOBS: &str = "`read-job` in `namespace \"*\"`, without which Nomad hides allocations";
const METADATA: &str = "/v1/client/metadata";
/// A node's list silently leaves out the allocations that a token may not read. This call is
/// refused instead, and only a rule for every namespace covers a namespace that does not exist.
const PERMISSION_PROBE: &str = "/v1/job/netdrift-probe/allocations?namespace=any-netdrift-probe";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metadata {
    dynamic: Option<BTreeMap<String, Option<String>>>,
}

/// Allocations are costly to list, so those of `earlier` are kept if the node's record is the same.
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

pub async fn record_change(connection: AgentConnection, node_id: &str, index: u64) -> Result<()> {
    connection.block(Call { path: &node_path(node_id), needs: NODE_READ }, index).await
}

pub async fn allocations_change(
    connection: AgentConnection,
    node_id: &str,
    index: u64,
) -> Result<()> {
    connection.block(Call { path: &allocations_path(node_id), needs: NODE_READ }, index).await
}

pub async fn dynamic_meta(connection: &mut AgentConnection) -> Result<BTreeMap<String, String>> {
    let (metadata, _) =
        connection.get::<Metadata>(Call { path: METADATA, needs: NODE_READ }).await?;
    let entries = metadata.dynamic.into_iter().flatten();
    Ok(entries.filter_map(|(key, value)| Some((key, value?))).collect())
}

pub async fn write_meta(connection: &mut AgentConnection, changes: &Changes) -> Result<()> {
    let call = Call { path: METADATA, needs: token::NODE_WRITE };
    connection.post(call, &json!({ "Meta": changes })).await
}

pub async fn stop_allocation(connection: &mut AgentConnection, id: &str) -> Result<()> {
    let path = format!("/v1/allocation/{id}/stop");
    connection.post(Call { path: &path, needs: token::STOP_ALLOCATIONS }, &json!({})).await
}

pub async fn evaluate_node(connection: &mut AgentConnection, node_id: &str) -> Result<()> {
    let path = format!("{}/evaluate", node_path(node_id));
    connection.post(Call { path: &path, needs: token::NODE_WRITE }, &json!({})).await
}

async fn agent(connection: &mut AgentConnection) -> Result<Agent> {
    let (own, _) =
        connection.get::<AgentSelf>(Call { path: "/v1/agent/self", needs: AGENT_READ }).await?;
    let mut agent = own.into_agent()?;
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
    let own = settings.own_allocation.as_deref();
    let live = listed.into_iter().flatten().filter_map(|listed| listed.into_live(own));
    Ok(Allocations { index, live: live.collect() })
}

fn node_path(node_id: &str) -> String {
    format!("/v1/node/{node_id}")
}

fn allocations_path(node_id: &str) -> String {
    format!("/v1/node/{node_id}/allocations")
}
