//! What breaks a node is a finding, ranked by what it does to traffic, with whoever did it.

mod bystanders;
mod dns;
mod links;
mod look_ups;
mod lost_prefixes;
mod paths;
mod routers;
mod routes;
mod sysctls;

use std::time::Duration;

use netdrift_tests::{Daemon, Node, Outcome, Run, Value, assert_actor};

const DEFAULT_ROUTE: &str = "default via 192.0.2.1 dev wan0";
const NAME_SERVER: &str = "10.53.0.2";
/// A limit well short of the periodic read, which finds any change in the end.
const SOONER_THAN_POLLING: Duration = Duration::from_secs(15);

/// Starts a daemon that reads the node's own `resolv.conf`. `watch` is added to the config after
/// `[watch]`.
fn start(node: &Node, watch: &str) -> Daemon {
    let file = node.write("resolv.conf", format!("nameserver {NAME_SERVER}\n"));
    Daemon::on(node).config(&format!("[watch]\nresolv_conf = {file:?}\n{watch}")).start()
}

/// Makes a change in one process, and expects exactly these findings, all naming that process.
#[track_caller]
fn assert_causes(daemon: &Daemon, commands: &str, drift: &[&str]) -> Vec<Value> {
    let culprit = daemon.node().ip_called("culprit").input(commands).succeed();
    assert_findings_of(daemon, ("culprit", &culprit), drift)
}

#[track_caller]
fn assert_findings_of(
    daemon: &Daemon,
    (name, culprit): (&str, &Outcome),
    drift: &[&str],
) -> Vec<Value> {
    daemon.wait_for_drift(drift);
    let findings = daemon.findings();
    findings.iter().for_each(|finding| assert_actor(finding, name, culprit));
    findings
}

#[track_caller]
fn undo(daemon: &Daemon, commands: &str) {
    daemon.node().batch(commands);
    daemon.wait_for_drift(&[]);
}

/// Stops the daemon, edits its stored baseline, and starts it again.
fn restart_on_edited_state(daemon: &mut Daemon, edit: impl FnOnce(&mut Value)) {
    daemon.stop();
    // A read adopts no path while a change settles, such as a link-local address that becomes usable.
    netdrift_tests::eventually("the links to settle", || {
        daemon.node().sh("ip -6 addr show tentative").stdout.is_empty()
    });
    let file = daemon.state_dir().join("baseline.json");
    let mut baseline: Value = std::fs::read_to_string(&file).unwrap().parse().unwrap();
    edit(&mut baseline);
    std::fs::write(file, baseline.to_string()).unwrap();
    daemon.restart();
}
