//! Reloads and accepts wait for the debounce, and the daemon recovers from those that fail or hang.

use std::fs;

use netdrift_tests::{Daemon, Node, Run, Signal, eventually, host, lines};

const RELOADED: &str = "netdrift_config_reload_success";
const KERNEL_CHECK: &str = r#"netdrift_check_success{source="kernel"}"#;

#[test]
fn a_blip_with_a_reload_and_an_accept_inside_is_transient() {
    const CONFIG: &str =
        "[debounce]\nquiet = \"3s\"\nmax = \"30s\"\n[[action]]\ncommand = [\"true\"]";
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).config(CONFIG).start();
    let fingerprint = daemon.fingerprint();

    node.ip("addr del 198.51.100.10/24 dev wan1");
    daemon.process.signal(Signal::HUP);
    let mut accept = daemon.cli("accept --json").start();
    // These requests give the reload and the accept time to act, if they were going to.
    (0..10).for_each(|_| drop(daemon.status()));
    node.ip("addr add 198.51.100.10/24 dev wan1");

    assert_eq!(accept.wait().json()["fingerprint"], fingerprint);
    daemon.wait_for_line(&["the config is reloaded"]);
    assert_eq!(daemon.wait_for_entry("address", "removed", "wan1")["transient"], true);
    assert_eq!(daemon.fingerprint_changes(), 0.0);
    assert_eq!(daemon.metrics().get("netdrift_action_runs_total").unwrap_or(0.0), 0.0);
}

#[test]
fn narrower_routes_bring_a_node_that_is_past_the_limit_back() {
    let watching = |prefix: &str| format!("[watch]\nroutes = [\"{prefix}\"]");
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).config(&watching("10.0.0.0/8")).start();
    node.ip("route add 10.9.0.0/16 via 192.0.2.1");
    let drift = ["route_added 10.9.0.0/16 via 192.0.2.1 dev wan0"];
    daemon.wait_for_drift(&drift);
    daemon.process.pause();
    node.batch(lines(0..100_100, |n| format!("route add {}/32 via 198.51.100.1", host(n))));
    daemon.process.resume();

    for restarts in [false, true] {
        if restarts {
            daemon.write_config(&watching("10.0.0.0/8"));
            daemon.stop();
            daemon.respawn();
            eventually("the socket", || daemon.cli("log").outcome().code == Some(0));
        }
        daemon.wait_for_metric(KERNEL_CHECK, 0);
        daemon.reload(&watching("10.9.0.0/16"));
        daemon.wait_for_metric(KERNEL_CHECK, 1);
        assert_eq!(daemon.metric(r#"netdrift_limit_exceeded{limit="routes"}"#), 0.0);
        assert_eq!(daemon.drift(), drift);
    }
    assert!(!daemon.stop_and_read_stderr().contains("changed meanwhile"));
}

#[test]
fn a_config_that_hangs_fails_its_reload_and_holds_nothing_up() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    let config = daemon.config_file();
    let hang = || node.sh(&format!("rm {0}; mkfifo {0}", config.display()));
    hang();
    daemon.process.signal(Signal::HUP);
    node.ip("link add docker0 type bridge");
    daemon.wait_for_drift(&["link_added docker0"]);
    daemon.wait_for_metric(RELOADED, 0);
    daemon.wait_for_line(&["config.toml", "no answer"]);

    fs::remove_file(&config).unwrap();
    daemon.reload("[ignore]\ninterfaces = [\"docker0\"]");
    daemon.wait_for_drift(&[]);
    assert_eq!(daemon.metric(RELOADED), 1.0);
    hang();
    daemon.process.signal(Signal::HUP);
    daemon.stop();
}

#[test]
fn a_plugin_folder_that_hangs_fails_its_check_and_the_rest_goes_on() {
    const CHECK: &str = r#"netdrift_check_success{source="baseline"}"#;
    let node = Node::with_uplinks();
    node.sh("mkdir /run/cni; install /dev/null /run/cni/portmap");
    let mut daemon = Daemon::on(&node).config("[require]\ncni_paths = [\"/run/cni\"]").start();
    // This mounts a file system whose server never answers.
    let mount = "exec 3<>/dev/fuse
        mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other dead /run/cni
        echo mounted; exec sleep 600";
    let server = node.command("sh").args(["-ec", mount]).start();
    eventually("the mount", || server.stdout().contains("mounted"));

    node.ip("link add docker0 type bridge");
    daemon.wait_for_drift(&["link_added docker0"]);
    assert_eq!((daemon.metric(CHECK), daemon.metric(KERNEL_CHECK)), (0.0, 1.0));
    daemon.reload("[require]\ncni_paths = [\"/run/other\"]");
    daemon.wait_for_metric(CHECK, 1);
    daemon.stop();
}
