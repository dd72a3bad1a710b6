//! The daemon beside a real Nomad server and real clients.

mod access;
mod bridge_jobs;
mod failover;
mod findings;
mod five_failures;
mod harmful_repairs;
mod metadata;
mod own_job;
mod repair;
mod restraint;
mod unloaded_module;
mod versions;
mod wait;

use std::thread::sleep;
use std::time::{Duration, Instant};

use netdrift_tests::peers::nomad::{Client, Cluster};
use netdrift_tests::{Daemon, Node, Value, eventually_eq, text};

const CHECK: &str = r#"netdrift_check_success{source="nomad"}"#;
const REPAIRS: &str = "netdrift_nomad_repairs_total";
const DOCKER_NETWORK: &str = r#"client { host_network "docker0" { interface = "docker0" } }"#;
/// The address that `keepalived` moves, for the agent and for netdrift.
const INGRESS_NETWORK: &str = r#"client { host_network "ingress" { cidr = "192.0.2.100/32" } }"#;
const INGRESS_ADDRESS: &str = "[[floating]]\nname = \"ingress\"\naddress = \"192.0.2.100\"\n";
const ON_DEFAULT: &str = "network = \"default\"";
/// The agent sends a change to the servers within 10 s, and netdrift acts on one after 1 s.
const MAX_REACTION_TIME: Duration = Duration::from_secs(13);

/// Starts the daemon with `keys` under `[nomad]`, and waits for its first check.
fn watch(client: &Client, keys: &str) -> Daemon {
    let daemon = Daemon::on(&client.node).config(&format!("[nomad]\n{keys}")).start();
    daemon.wait_for_metric(CHECK, 1);
    daemon
}

fn add_docker0(node: &Node) {
    node.batch("link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0\n");
}

/// Gives the node another address, as a new lease does.
fn renumber(node: &Node) {
    node.batch(
        "addr del 192.0.2.10/24 dev wan0
         addr add 192.0.2.77/24 dev wan0
         route add default via 192.0.2.1\n",
    );
}

/// Hides every sign of kernel modules while bridges still work, as in a container or a microVM.
fn hide_module_files(node: &Node) {
    node.hide("/sys/module");
    node.overlay("/usr/lib");
    node.sh("mkdir -p /lib/modules; mount -t tmpfs tmpfs /lib/modules
             if [ -e /proc/modules ]; then mount --bind /dev/null /proc/modules; fi");
}

#[track_caller]
fn assert_says(finding: &Value, words: &[&str]) {
    assert!(words.iter().all(|word| text(&finding["message"]).contains(word)), "{finding}");
}

/// Waits until the example job at `address` answers from this client's node.
#[track_caller]
fn wait_for_answer(cluster: &Cluster, address: &str, from: &Client) {
    eventually_eq(address, Some(from.id.clone()), || cluster.visit(address));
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

/// Repeats `assert` for `time`. That something does not happen can only be shown by watching for as
/// long as it would take.
fn throughout(time: Duration, mut assert: impl FnMut()) {
    let end = Instant::now() + time;
    while Instant::now() < end {
        sleep(Duration::from_millis(500));
        assert();
    }
}

/// Returns the lines under `[nomad]` that a secured cluster needs, except for the token.
fn tls_keys(cluster: &Cluster) -> String {
    let [ca, certificate, key] = cluster.tls_files();
    format!(
        "address = \"https://localhost:4646\"\nca_file = {ca:?}\ncert_file = {certificate:?}\nkey_file = {key:?}\n"
    )
}
