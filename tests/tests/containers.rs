//! Real dockerd and real CNI plugins.

use std::time::{Duration, Instant};

use netdrift_tests::peers::dockerd;
use netdrift_tests::{Daemon, Node, Outcome, Run, Signal, Value, eventually, json, paths};

#[test]
fn wait_returns_when_a_late_dockerd_makes_its_bridge() {
    let node = Node::with_uplinks();
    let config =
        "[[network]]\nname = \"docker\"\ninterface = \"docker0\"\ncidr = \"172.17.0.0/16\"";
    let daemon = Daemon::on(&node).config(config).start();
    let mut wait = node.netdrift("wait --timeout 2m --config").arg(daemon.config_file()).start();
    daemon.wait_for_finding("network_not_ready", "docker");
    assert!(wait.is_running());

    let mut dockerd = dockerd(&node, &["--bip=172.17.0.1/16"]);

    let usable = eventually("docker0", || {
        assert!(dockerd.is_running());
        let addresses = node.ip("-4 addr show up").stdout;
        addresses.contains("172.17.0.1/16").then(Instant::now)
    });
    assert_eq!(wait.wait().code, Some(0));
    // The promise is one second, and the rest is slack for a busy machine.
    assert!(usable.elapsed() < Duration::from_secs(3));

    daemon.wait_for_metric("netdrift_network_ready", 1);
    for (object, subject) in [("link", "docker0"), ("address", "172.17.0.1/16")] {
        let actor = daemon.wait_for_entry(object, "added", subject)["actor"].take();
        assert!(actor["comm"] == "dockerd" && actor["pid"] == dockerd.pid(), "{actor}");
    }
    dockerd.end(Signal::TERM);
}

pub fn cni(node: &Node, network: &Value, command: &str, pod: &Node) -> Outcome {
    node.command(paths::cni_plugins().join(network["type"].as_str().unwrap()))
        .env("CNI_COMMAND", command)
        .env("CNI_CONTAINERID", pod.pid().to_string())
        .env("CNI_NETNS", format!("/proc/{}/ns/net", pod.pid()))
        .env("CNI_IFNAME", "eth0")
        .env("CNI_PATH", paths::cni_plugins())
        .input(network.to_string())
        .succeed()
}

/// Returns the drift that the first pod left.
fn cycles_change_nothing_after_the_first(plugin: &str) -> Vec<String> {
    let network = json!({
        "cniVersion": "1.0.0", "name": "pods", "type": plugin, "isGateway": true,
        "ipam": {
            "type": "host-local",
            "dataDir": "/run/cni",
            "ranges": [[{"subnet": "10.22.0.0/24"}], [{"subnet": "2001:db8:22::/64"}]],
        },
    });
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    daemon.entries_from(|| {
        let pod = Node::empty();
        cni(&node, &network, "ADD", &pod);
        eventually("duplicate detection", || {
            node.ip("addr show scope global tentative").stdout.is_empty()
        });
        cni(&node, &network, "DEL", &pod);
    });
    daemon.wait_for_fingerprint(node.snapshot()["fingerprint"].as_str().unwrap());

    for _ in 0..2 {
        let pods = [Node::empty(), Node::empty()];
        for command in ["ADD", "DEL"] {
            daemon.assert_ignores(|| {
                pods.iter().for_each(|pod| drop(cni(&node, &network, command, pod)))
            });
        }
    }
    daemon.drift()
}

#[test]
fn cni_bridge_cycles_change_nothing_after_the_first() {
    assert_eq!(cycles_change_nothing_after_the_first("bridge"), [""; 0]);
}

#[test]
fn cni_ptp_cycles_change_nothing() {
    assert_eq!(cycles_change_nothing_after_the_first("ptp"), [""; 0]);
}
