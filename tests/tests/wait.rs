//! `netdrift wait`, with no daemon and no privilege.

use std::process::Command;

use netdrift_tests::{AT_ONCE, Node, Privilege, Process, Run, eventually_within};

const NETWORKS: &str = r#"network = [
    { name = "lan", cidr = "192.0.2.0/24" },
    { name = "docker", interface = "docker0" },
    { name = "storage", cidr = "10.40.0.0/16" },
]"#;

fn wait(node: &Node, config: &str, arguments: &str) -> Command {
    let mut wait = Privilege::Nobody(&[]).netdrift(node);
    wait.args(["wait", "--config"]).arg(node.write("wait.toml", config));
    wait.args(arguments.split_whitespace());
    wait
}

/// `wait` also looks once more when its time is up, so its exit status alone would show nothing.
#[track_caller]
fn assert_succeeds_at_once(mut waiting: Process) {
    eventually_within(AT_ONCE, "the end of `wait`", || !waiting.is_running());
    assert_eq!(waiting.wait().code, Some(0));
}

#[test]
fn what_is_ready_returns_at_once() {
    let node = Node::with_uplinks();
    node.ip("link property add dev wan0 altname enp0s3");
    for target in [
        "--network lan",
        "--interface wan0",
        "--interface enp0s3",
        "--address 192.0.2.10",
        "--address 2001:DB8:1::10",
    ] {
        assert_succeeds_at_once(wait(&node, NETWORKS, &format!("{target} --timeout 30s")).start());
    }
}

#[test]
fn a_time_out_names_what_is_missing() {
    let node = Node::with_uplinks();
    for (targets, missing) in [
        ("", &["docker", "storage"][..]),
        ("--interface wan0 --interface wan9", &["wan9"]),
        ("--address 192.0.2.99", &["192.0.2.99"]),
    ] {
        let outcome = wait(&node, NETWORKS, &format!("{targets} --timeout 200ms")).outcome();
        assert_eq!(outcome.code, Some(1), "{outcome:?}");
        assert!(missing.iter().all(|name| outcome.stderr.contains(name)), "{outcome:?}");
        assert!(!outcome.stderr.contains("lan") && !outcome.stderr.contains("wan0"), "{outcome:?}");
    }
}

#[test]
fn it_waits_for_every_declared_network_to_be_usable() {
    let node = Node::with_uplinks();
    let mut waiting = wait(&node, NETWORKS, "").start();
    for step in [
        "link add docker0 type bridge",
        "addr add 172.17.0.1/16 dev docker0",
        "link add san0 up type veth peer name san-switch",
        "addr add 10.40.0.7/16 dev san0",
        "link set docker0 up",
    ] {
        node.ip(step);
        let meanwhile = wait(&node, NETWORKS, "--timeout 100ms").outcome();
        assert!(meanwhile.code == Some(1) && waiting.is_running(), "after {step}");
    }
    // Carrier was all that was missing.
    node.ip("link set san-switch up");
    assert_succeeds_at_once(waiting);
}

#[test]
fn a_tentative_address_is_not_ready() {
    let node = Node::with_uplinks();
    node.ip("addr add 2001:db8:1::77/64 dev wan0");
    // Duplicate address detection takes up to two seconds.
    assert_eq!(wait(&node, "", "--address 2001:db8:1::77").start().wait().code, Some(0));
    assert_eq!(node.ip("addr show dev wan0 scope global tentative").stdout, "");
}

#[test]
fn a_local_route_ends_the_wait_for_an_address() {
    let node = Node::with_uplinks();
    let waiting = wait(&node, "", "--address 203.0.113.80").start();
    assert_eq!(wait(&node, "", "--address 203.0.113.80 --timeout 200ms").outcome().code, Some(1));
    node.ip("route add local 203.0.113.80/32 dev wan0");
    assert_succeeds_at_once(waiting);
}

#[test]
fn nothing_to_wait_for_or_an_undeclared_network_is_an_error() {
    let node = Node::with_uplinks();
    assert_eq!(wait(&node, "", "--timeout 30s").outcome().code, Some(2));
    let outcome = wait(&node, NETWORKS, "--network dokcer --timeout 30s").outcome();
    assert!(outcome.code == Some(2) && outcome.stderr.contains("dokcer"), "{outcome:?}");
}

#[test]
fn on_the_first_boot_nomad_waits_for_a_default_route_with_a_real_address() {
    let node = Node::with_uplinks();
    node.batch("addr flush dev wan0\naddr add 169.254.7.7/16 dev wan0\nroute add default dev wan0");
    node.ip("addr flush dev wan1");
    let on_first_boot = |timeout: &str| {
        wait(&node, "", &format!("--nomad {timeout} --state-dir {}", node.path("").display()))
    };
    let mut waiting = on_first_boot("").start();
    let outcome = on_first_boot("--timeout 0").outcome();
    assert!(outcome.code == Some(1) && outcome.stderr.contains("default network"), "{outcome:?}");

    // IPv6 alone will do in the end, but the lease gets its chance first.
    node.batch("addr add 2001:db8:1::10/64 dev wan0 nodad\nroute add default via 2001:db8:1::1");
    on_first_boot("--timeout 1").succeed();
    assert!(waiting.is_running());
    node.batch("addr add 192.0.2.10/24 dev wan0\nroute replace default via 192.0.2.1");
    eventually_within(AT_ONCE, "the end of the wait", || !waiting.is_running());
    assert_eq!(waiting.wait().code, Some(0));
}

#[test]
fn without_stored_host_networks_a_working_node_is_not_held_back_and_damaged_ones_are_an_error() {
    let node = Node::with_uplinks();
    let arguments = format!("--nomad --timeout 0 --state-dir {}", node.path("").display());
    let outcome = wait(&node, "", &arguments).succeed();
    assert!(outcome.stderr.contains("host networks are not known"), "{outcome:?}");
    assert_eq!(wait(&node, NETWORKS, &arguments).outcome().code, Some(1));
    for (content, cause) in [("{", "damaged"), (r#"{"format": 2}"#, "from a newer netdrift")] {
        node.write("nomad.json", content);
        let outcome = wait(&node, "", &arguments).outcome();
        assert!(outcome.code == Some(2) && outcome.stderr.contains(cause), "{outcome:?}");
    }
}
