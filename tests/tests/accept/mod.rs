//! Accepting only what was meant: by hand, and by `[[accept]]`.

mod outages;
mod partial;
mod random;
mod rules;
mod shared;

use netdrift_tests::peers::add_user;
use netdrift_tests::{Daemon, Node, Outcome, Run, Value, text};

const DEPLOY: Option<u32> = Some(4001);
const MALLORY: Option<u32> = Some(4002);

fn with_users(node: Node) -> Node {
    node.overlay("/etc");
    add_user(&node, "deploy", 4001);
    add_user(&node, "mallory", 4002);
    node
}

fn accept(daemon: &Daemon, arguments: &[&str]) -> Outcome {
    daemon.cli("accept --json").args(arguments).outcome()
}

fn subjects(list: &Value) -> Vec<&str> {
    let mut all: Vec<_> =
        list.as_array().unwrap().iter().map(|one| text(&one["subject"])).collect();
    all.sort_unstable();
    all
}

/// Writes a sysctl under `net.` from a process with this login.
fn sysctl_as_login(node: &Node, login: Option<u32>, key: &str, value: &str) {
    let script = format!("echo {value} > /proc/sys/net/{key}");
    node.command_as_login(login, "sh").args(["-c", &script]).succeed();
}

/// Whether the kernel has a route for this address.
fn reaches(node: &Node, address: &str) -> bool {
    node.command("ip").args(["route", "get", address]).outcome().code == Some(0)
}
