//! `[[action]]`: commands that run after a settled change.

use std::fs;
use std::path::Path;

use netdrift_tests::{Daemon, Node, Value, eventually, eventually_eq, text};

/// An action that appends its input to `/run/NAME` as one line, and then runs `then`.
fn action(node: &Node, name: &str, then: &str, options: &str) -> String {
    let script = node.script(name, &format!("printf '%s\\n' \"$(cat)\" >> /run/{name}\n{then}"));
    format!("[[action]]\nname = \"{name}\"\ncommand = [{script:?}]\n{options}\n")
}

fn lines_of(node: &Node, file: &str) -> Vec<String> {
    let content = fs::read_to_string(node.inside(format!("/run/{file}"))).unwrap_or_default();
    let whole = content.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    whole.map(str::to_owned).collect()
}

fn inputs(node: &Node, name: &str) -> Vec<Value> {
    lines_of(node, name).iter().map(|line| line.parse().unwrap()).collect()
}

/// Returns, for each run of the action, the values of the changes that it was told of.
fn runs(node: &Node, name: &str) -> Vec<Vec<String>> {
    let values = |input: &Value| {
        let changes = input["changes"].as_array().unwrap().iter();
        changes.map(|change| text(&change["value"]).to_owned()).collect()
    };
    inputs(node, name).iter().map(values).collect()
}

fn add_address(daemon: &Daemon, device: &str, address: &str) {
    daemon.node().ip(&format!("addr add {address} dev {device}"));
    daemon.wait_for_finding("address_added", address);
}

fn result(name: &str, result: &str) -> String {
    format!("netdrift_action_runs_total{{action=\"{name}\",result=\"{result}\"}}")
}

#[track_caller]
fn assert_all_end(pids: &[String]) {
    assert!(!pids.is_empty());
    for pid in pids {
        // A zombie has no namespaces.
        let namespace = format!("/proc/{pid}/ns/net");
        eventually(&format!("the end of {pid}"), || !Path::new(&namespace).exists());
    }
}

#[test]
fn a_name_made_of_shell_syntax_arrives_as_data() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).config(&action(&node, "notify", "", "")).start();
    let before = daemon.fingerprint();
    node.ip("link add $(x);y type bridge");

    daemon.wait_for_metric(&result("notify", "ok"), 1);
    let input = &inputs(&node, "notify")[0];
    assert_eq!(input["changes"][0]["device"], "$(x);y");
    assert_eq!(input["changes"][0]["actor"]["comm"], "ip");
    assert_eq!(input["previous_fingerprint"], before);
    assert_eq!(input["fingerprint"], daemon.fingerprint());
}

#[test]
fn an_action_inherits_no_variable_capability_or_descriptor() {
    let node = Node::with_uplinks();
    let look = "env > /run/env; cat /proc/$$/status > /run/status; ls -l /proc/$$/fd > /run/fds";
    let launch = Daemon::on(&node).events("ebpf").env("NOMAD_TOKEN", "s3cret");
    let daemon = launch.config(&action(&node, "look", look, "")).start();
    node.ip("route del default");
    daemon.wait_for_metric(&result("look", "ok"), 1);

    let environment = lines_of(&node, "env").join("\n");
    assert!(
        !environment.contains("s3cret") && !environment.contains("LD_LIBRARY"),
        "{environment}"
    );
    for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
        assert!(lines_of(&node, "status").contains(&format!("{set}:\t{:016}", 0)), "{set}");
    }
    let descriptors = lines_of(&node, "fds").join("\n");
    for kind in ["socket:", "bpf", "state/"] {
        assert!(!descriptors.contains(kind), "{descriptors}");
    }
}

#[test]
fn a_hanging_action_delays_nothing_and_changes_coalesce_behind_it() {
    let node = Node::with_uplinks();
    let hang = "while [ ! -e /run/go ]; do sleep 0.05; done";
    let config = action(&node, "slow", hang, "timeout = \"5m\"");
    let daemon = Daemon::on(&node).config(&config).start();
    add_address(&daemon, "wan0", "10.0.0.1/32");
    eventually_eq("the first run", 1, || runs(&node, "slow").len());

    add_address(&daemon, "wan0", "10.0.0.2/32");
    add_address(&daemon, "wan0", "10.0.0.3/32");
    assert_eq!(runs(&node, "slow").len(), 1);

    node.sh("touch /run/go");
    daemon.wait_for_metric(&result("slow", "ok"), 2);
    assert_eq!(runs(&node, "slow"), [vec!["10.0.0.1/32"], vec!["10.0.0.2/32", "10.0.0.3/32"]]);
}

const STUBBORN_FAMILY: &str = "trap '' TERM; sleep 600 & echo $! $$ | tr ' ' '\\n' >> /run/pids";

#[test]
fn a_time_out_or_a_failure_is_counted_and_leaves_no_child() {
    let node = Node::with_uplinks();
    let config = [
        action(&node, "hangs", &format!("{STUBBORN_FAMILY}; wait"), "timeout = \"2s\""),
        action(&node, "fails", &format!("{STUBBORN_FAMILY}; exit 3"), ""),
        action(&node, "vanishes", "", ""),
    ];
    let daemon = Daemon::on(&node).config(&config.concat()).start();
    fs::remove_file(node.path("vanishes")).unwrap();
    assert_eq!(daemon.metric("netdrift_action_success"), 3.0);
    node.ip("route del default");

    for (name, outcome) in [("hangs", "timeout"), ("fails", "failed"), ("vanishes", "failed")] {
        daemon.wait_for_metric(&result(name, outcome), 1);
    }
    assert_eq!(daemon.metric("netdrift_action_success"), 0.0);
    assert_all_end(&lines_of(&node, "pids"));
    eventually_eq("every child but the firewall's reader to be reaped", 1, || {
        daemon.process.children().len()
    });
}

#[test]
fn stopping_the_daemon_ends_a_running_action() {
    let node = Node::with_uplinks();
    let config = action(&node, "hangs", &format!("{STUBBORN_FAMILY}; wait"), "timeout = \"5m\"");
    let mut daemon = Daemon::on(&node).config(&config).start();
    node.ip("route del default");
    eventually_eq("the action", 2, || lines_of(&node, "pids").len());
    daemon.stop();
    assert_all_end(&lines_of(&node, "pids"));
}

#[test]
fn runs_keep_their_minimum_interval() {
    let node = Node::with_uplinks();
    let config = action(&node, "rare", "", "min_interval = \"3s\"");
    let daemon = Daemon::on(&node).config(&config).start();
    let start = std::time::Instant::now();
    for run in 1..=2 {
        add_address(&daemon, "wan0", &format!("10.0.0.{run}/32"));
        daemon.wait_for_metric(&result("rare", "ok"), run);
    }
    assert!(start.elapsed().as_secs() >= 3);
}

#[test]
fn filters_choose_by_device_or_network_and_blips_run_nothing() {
    let node = Node::with_uplinks();
    let config = [
        "[debounce]\nquiet = \"1s\"\nmax = \"20s\"\n".to_owned(),
        "[[network]]\nname = \"san\"\ncidr = \"10.40.0.0/16\"\n".to_owned(),
        action(&node, "by-device", "", "devices = [\"w*1\"]"),
        action(&node, "by-network", "", "networks = [\"san\"]"),
    ];
    let daemon = Daemon::on(&node).config(&config.concat()).start();
    node.batch("addr add 10.40.0.9/32 dev wan1\naddr del 10.40.0.9/32 dev wan1");
    add_address(&daemon, "wan0", "10.1.0.1/32");
    add_address(&daemon, "wan0", "10.40.0.1/32");
    add_address(&daemon, "wan1", "10.2.0.1/32");

    eventually_eq("the device's run", [["10.2.0.1/32"]], || runs(&node, "by-device"));
    eventually_eq("the network's run", [["10.40.0.1/32"]], || runs(&node, "by-network"));
}
