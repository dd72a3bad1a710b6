//! The daemon beside a real Nomad server and real clients.

mod access;
mod findings;
mod metadata;
mod repair;

use std::thread::sleep;
use std::time::{Duration, Instant};

use netdrift_tests::peers::nomad::Client;
use netdrift_tests::{Daemon, Node, Value, eventually_eq, text};

const CHECK: &str = r#"netdrift_check_success{source="nomad"}"#;
const REPAIRS: &str = "netdrift_nomad_repairs_total";
const DOCKER_NETWORK: &str = r#"client { host_network "docker0" { interface = "docker0" } }"#;
/// The agent sends a change to the servers within 10 s, and netdrift acts on one after 1 s.
const LONGEST_REACTION: Duration = Duration::from_secs(13);

/// Starts the daemon with `keys` under `[nomad]`, and waits for its first check.
fn watch(client: &Client, keys: &str) -> Daemon {
    let daemon = Daemon::on(&client.node).config(&format!("[nomad]\n{keys}")).start();
    daemon.wait_for_metric(CHECK, 1);
    daemon
}

fn add_docker0(node: &Node) {
    node.batch("link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0\n");
}

/// Waits until the check succeeds, and its findings are of exactly these kinds.
#[track_caller]
fn wait_for_kinds(daemon: &Daemon, expected: &[&str]) {
    daemon.wait_for_metric(CHECK, 1);
    eventually_eq("Nomad's findings", expected, || {
        let findings = daemon.findings().into_iter().filter(|it| it["source"] == "nomad");
        let mut kinds: Vec<String> = findings.map(|it| text(&it["kind"]).to_owned()).collect();
        kinds.sort();
        kinds
    });
}

#[track_caller]
fn wait_for_repairs(daemon: &Daemon, action: &str, result: &str, count: u32) {
    daemon.wait_for_metric(&format!("{REPAIRS}{{action=\"{action}\",result=\"{result}\"}}"), count);
}

fn repair_history(daemon: &Daemon) -> Vec<String> {
    let entries = daemon.log().into_iter().filter(|entry| entry["object"] == "repair");
    entries.map(|entry| text(&entry["value"]).to_owned()).collect()
}

fn port_address(allocation: &Value) -> &str {
    text(&allocation["AllocatedResources"]["Shared"]["Ports"][0]["HostIP"])
}

/// That something does not happen can only be shown by watching for as long as it would take.
fn throughout(time: Duration, mut assert: impl FnMut()) {
    let end = Instant::now() + time;
    while Instant::now() < end {
        sleep(Duration::from_millis(500));
        assert();
    }
}
