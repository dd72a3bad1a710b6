//! `netdrift wait --nomad`, on a node as it is at boot.

use netdrift_tests::{Run, eventually};

use super::*;

#[test]
fn wait_holds_until_the_networks_that_the_agent_last_declared_are_ready() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_docker0(&node);
    let agent = r#"client {
        host_network "docker0" { interface = "docker0" }
        host_network "either" { cidr = "10.7.0.0/24,10.0.0.0/24" }
        host_network "ingress" { cidr = "192.0.2.100/32" }
        host_network "own-bridge" { interface = "nomad" }
        host_network "storage" { interface = "ib0" }
    }"#;
    let client = Client::start(&cluster, &node, agent);
    let mut daemon =
        watch(&client, &format!("optional_networks = [\"storage\"]\n{INGRESS_ADDRESS}"));
    let (config, state) = (daemon.config_file(), daemon.state_dir());
    eventually("the stored networks", || state.join("nomad.json").exists());
    daemon.stop();

    let booting = Node::empty();
    let wait = |arguments: &str| {
        let mut command = booting.netdrift(&format!("wait --nomad {arguments} --config"));
        command.arg(&config).arg("--state-dir").arg(&state);
        command
    };
    let not_ready = || {
        let outcome = wait("--timeout 0").outcome();
        assert_eq!(outcome.code, Some(1), "{outcome:?}");
        let names = outcome.stderr.split("host network ").skip(1);
        let mut names: Vec<String> =
            names.map(|rest| rest.split(' ').next().unwrap().into()).collect();
        names.dedup();
        names
    };
    assert_eq!(not_ready(), ["docker0", "either", "default"]);

    let mut waiting = wait("").start();
    add_docker0(&booting);
    cluster.wan.connect(&booting, "wan0");
    booting.batch("addr add 10.7.0.10/24 dev lo\naddr add 2001:db8::10/64 dev wan0 nodad\n");
    assert_eq!(not_ready(), ["default"]);
    assert!(waiting.is_running());
    booting.ip("addr add 192.0.2.77/24 dev wan0");
    assert_eq!(waiting.wait().code, Some(0));
}
