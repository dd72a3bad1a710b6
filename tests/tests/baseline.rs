//! What drift is measured against: learning, accepting, and what the config leaves out.

use netdrift_tests::{Daemon, Node, Run, assert_actor, eventually, eventually_eq};

const VIP: &str = "addr add 192.0.2.100/32 dev wan0";
const VIP_DRIFT: &str = "address_added wan0 192.0.2.100/32";

#[test]
fn the_first_baseline_follows_the_network_until_the_machine_has_settled() {
    let node = Node::with_uplinks();
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec;
    let config = format!("[baseline]\nsettle = \"{}s\"", uptime + 8);
    let daemon = Daemon::on(&node).config(&config).start();
    assert_eq!(daemon.metric(r#"netdrift_baseline_info{state="learning"}"#), 1.0);

    node.ip("link add docker0 type bridge");
    daemon.wait_for_entry("link", "added", "docker0");
    daemon.wait_for_drift(&[]);

    daemon.wait_for_metric(r#"netdrift_baseline_info{state="accepted"}"#, 1);
    node.ip(VIP);
    daemon.wait_for_drift(&[VIP_DRIFT]);
}

#[test]
fn accept_with_a_fingerprint_refuses_any_other() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.ip(VIP);
    daemon.wait_for_drift(&[VIP_DRIFT]);
    let reviewed = daemon.fingerprint();
    node.ip("route del default");
    daemon.wait_for_finding("route_removed", "default");

    let refusal = daemon.cli(&format!("accept --fingerprint {reviewed}")).outcome();
    assert_eq!(refusal.code, Some(1), "{refusal:?}");
    assert_eq!(daemon.drift().len(), 3);

    let present = daemon.fingerprint();
    daemon.cli(&format!("accept --force --fingerprint {present}")).succeed();
    assert_eq!(daemon.drift(), [""; 0]);
    eventually("a record of it", || daemon.log().iter().any(|entry| entry["object"] == "baseline"));
}

#[test]
fn accept_after_accepts_what_has_stayed() {
    let node = Node::with_uplinks();
    let config = "[baseline]\nsettle = \"0s\"\naccept_after = \"4s\"";
    let mut daemon = Daemon::on(&node).config(config).start();
    node.ip(VIP);
    daemon.wait_for_drift(&[VIP_DRIFT]);
    daemon.wait_for_drift(&[]);

    daemon.write_config("");
    daemon.restart();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_findings_start_and_actor_survive_a_restart() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    let ip = node.ip(VIP);
    let before = daemon.wait_for_finding("address_added", "192.0.2.100");
    assert_actor(&before, "ip", &ip);
    daemon.restart();
    assert_eq!(daemon.findings(), [before]);
}

#[test]
fn a_cloned_image_learns_its_own_baseline() {
    let node = Node::with_uplinks();
    node.overlay("/etc");
    let set_machine_id = |id: u8| node.sh(&format!("echo {id:032x} > /etc/machine-id"));
    set_machine_id(1);
    let mut daemon = Daemon::on(&node).start();
    node.ip(VIP);
    daemon.restart();
    assert_eq!(daemon.drift(), [VIP_DRIFT]);

    set_machine_id(2);
    daemon.restart();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn the_machine_id_can_be_another_file_and_one_that_is_absent_proves_nothing() {
    let node = Node::with_uplinks();
    let file = node.write("machine-id", "1");
    let mut daemon = Daemon::on(&node).arg("--machine-id-file").arg(&file).start();
    node.ip(VIP);
    std::fs::remove_file(&file).unwrap();
    daemon.restart();
    assert_eq!(daemon.drift(), [VIP_DRIFT]);

    node.write("machine-id", "2");
    daemon.restart();
    assert_eq!(daemon.drift(), [""; 0]);
}

const IGNORE: &str = r#"
[ignore]
interfaces = ["tailscale*"]
addresses = ["203.0.113.0/24"]
tables = [52]
"#;

const IGNORED: &str = "
link add tailscale0 up type bridge
addr add 100.64.0.1/10 dev tailscale0
addr add 203.0.113.7/32 dev wan0
route add default via 198.51.100.1 table 52
rule add pref 5270 lookup 52
";

#[test]
fn ignored_interfaces_addresses_and_tables_change_nothing() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).config(IGNORE).start();
    daemon.assert_ignores(|| drop(node.batch(IGNORED)));
}

#[test]
fn a_new_ignore_rule_makes_no_drift() {
    let node = Node::with_uplinks();
    node.batch(IGNORED);
    let mut daemon = Daemon::on(&node).start();
    let covering_all = daemon.fingerprint();
    daemon.write_config(IGNORE);
    daemon.restart();
    assert_ne!(daemon.fingerprint(), covering_all);
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn watched_veths_and_prefixes_are_covered() {
    let node = Node::with_uplinks();
    let config = "[watch]\ninterfaces = [\"veth-uplink\"]\nroutes = [\"10.0.0.0/8\"]";
    let daemon = Daemon::on(&node).config(config).start();
    node.batch(
        "link add veth-uplink type veth peer name veth-other
         route add 11.0.0.0/8 via 192.0.2.1 proto bgp
         route add 10.0.0.0/7 via 192.0.2.1 proto bgp
         route add 10.1.0.0/16 via 192.0.2.1 proto bgp",
    );
    let expected = ["link_added veth-uplink", "route_added 10.1.0.0/16 via 192.0.2.1 dev wan0"];
    eventually_eq("the drift", expected, || daemon.drift());
}
