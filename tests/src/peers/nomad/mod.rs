//! A Nomad cluster: a server on a switch, and clients in nodes of their own.

mod client;
mod cluster;

use std::path::Path;
use std::process::Command;

pub use client::Client;
pub use cluster::Cluster;

use crate::Node;

const HTTP_PORT: u16 = 4646;
/// The config that every agent starts from. It keeps Nomad from contacting anything but its cluster.
pub const AGENT_CONFIG: &str = include_str!("agent.hcl");

/// Unmounts the machine's cgroups in the node. They lie hidden beneath the node's own /sys, but
/// Nomad would find them in the mount table.
fn forget_cgroups(node: &Node) {
    node.sh("while umount --lazy /sys 2> /dev/null; do :; done; mount -t sysfs sysfs /sys");
}

/// Returns the command that starts an agent with this role and further config. `program` is put in
/// front of it, as a supervisor is.
fn agent_command(node: &Node, program: &[&str], nomad: &Path, role: &str, config: &str) -> Command {
    let mut command = node.command("env");
    command
        .args(["CHECKPOINT_DISABLE=1", "TMPDIR=/run"])
        .args(program)
        .arg(nomad)
        .args(["agent", role, "-data-dir=/run/nomad", "-config"])
        .arg(node.write("nomad/agent.hcl", AGENT_CONFIG))
        .arg("-config")
        .arg(node.write("nomad/own.hcl", config));
    command
}
