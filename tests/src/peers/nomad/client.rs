use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::{Cluster, agent_command};
use crate::{Node, Process, Run, eventually, eventually_eq, text};

/// Starts the agent again whenever it ends, as systemd would, and notes each process's id.
const SUPERVISOR: &str =
    r#"while :; do "$@" & echo $! >> /run/nomad.pids; wait $!; sleep 0.2; done"#;
const AGENT_PID: &str = "$(tail -n 1 /run/nomad.pids)";

/// A client agent, which ends with its node.
pub struct Client {
    supervisor: Process,
    pub node: Node,
    pub id: String,
}

impl Client {
    /// Starts a client agent with `config` as further HCL, and returns when its node is ready.
    pub fn start(cluster: &Cluster, node: &Node, config: &str) -> Self {
        let config = format!("{config}\n{}", cluster.client_security());
        let supervisor = agent_command(
            node,
            &["sh", "-c", SUPERVISOR, "supervisor"],
            &cluster.nomad,
            "-client",
            &config,
        )
        .start();
        let id = eventually("the Nomad client to be ready", || {
            let id = fs::read_to_string(node.inside("/run/nomad/client/client-id")).ok()?;
            let nodes = cluster.list("/v1/nodes");
            nodes.iter().any(|it| it["ID"] == id && it["Status"] == "ready").then_some(id)
        });
        Self { supervisor, node: node.clone(), id }
    }

    /// The line of netdrift's config that permits a reload.
    pub fn reload_command(&self) -> String {
        reload_command(&self.node)
    }

    /// The line of netdrift's config that permits a restart.
    pub fn restart_command(&self) -> String {
        restart_command(&self.node)
    }

    /// The lines that permit both repairs.
    pub fn repair_commands(&self) -> String {
        Self::repair_commands_on(&self.node)
    }

    /// The same lines, for a node whose agent has yet to start.
    pub fn repair_commands_on(node: &Node) -> String {
        reload_command(node) + &restart_command(node)
    }

    /// Stops the agent, which its supervisor then starts again.
    pub fn stop_agent(&self) {
        self.node.sh(&format!("kill {AGENT_PID}"));
    }

    pub fn starts(&self) -> usize {
        let pids = fs::read_to_string(self.node.inside("/run/nomad.pids"));
        pids.expect("the agent has started").lines().count()
    }

    pub fn reloads(&self) -> usize {
        self.logged("Caught signal: hangup")
    }

    pub fn registrations(&self) -> usize {
        self.logged("node registration complete")
    }

    /// The server's record of the node.
    pub fn record(&self, cluster: &Cluster) -> Value {
        cluster.get(&format!("/v1/node/{}", self.id))
    }

    /// The addresses that the server offers in a host network.
    pub fn offers(&self, cluster: &Cluster, network: &str) -> Vec<String> {
        let record = self.record(cluster);
        let devices = record["NodeResources"]["NodeNetworks"].as_array().into_iter().flatten();
        let addresses = devices.flat_map(|device| device["Addresses"].as_array()).flatten();
        let in_network = addresses.filter(|address| address["Alias"] == network);
        in_network.map(|address| text(&address["Address"]).to_owned()).collect()
    }

    /// Waits until the server has this value, or `None`, for the key.
    #[track_caller]
    pub fn wait_for_meta(&self, cluster: &Cluster, key: &str, value: Option<&str>) {
        eventually_eq(key, value.map(str::to_owned), || {
            self.record(cluster)["Meta"][key].as_str().map(str::to_owned)
        });
    }

    /// The ids of the allocations that run here or are meant to, sorted.
    pub fn allocations(&self, cluster: &Cluster) -> Vec<String> {
        let all = cluster.list(&format!("/v1/node/{}/allocations", self.id));
        let live =
            all.iter().filter(|it| it["DesiredStatus"] == "run" || it["ClientStatus"] == "running");
        let mut ids: Vec<String> = live.map(|it| text(&it["ID"]).to_owned()).collect();
        ids.sort();
        ids
    }

    /// The file that the agent's log goes to.
    pub fn log_file(&self) -> PathBuf {
        fs::read_link(format!("/proc/{}/fd/1", self.supervisor.pid())).expect("a live supervisor")
    }

    /// Counts how often the agent has logged `line`.
    pub fn logged(&self, line: &str) -> usize {
        (self.supervisor.stdout() + &self.supervisor.stderr()).matches(line).count()
    }
}

fn reload_command(node: &Node) -> String {
    let script = node.script("reload-nomad", &format!("kill -HUP {AGENT_PID}"));
    format!("reload_command = [{script:?}]\n")
}

fn restart_command(node: &Node) -> String {
    let body =
        format!("old={AGENT_PID}; kill $old; while [ {AGENT_PID} = $old ]; do sleep 0.1; done");
    format!("restart_command = [{:?}]\n", node.script("restart-nomad", &body))
}
