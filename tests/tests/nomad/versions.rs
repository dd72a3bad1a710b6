//! Older agents, each with a server of its own version.

use super::*;

#[test]
fn findings_work_on_1_4_and_metadata_says_what_it_needs() {
    let cluster = Cluster::of_version("nomad-1.4");
    let node = cluster.add_node();
    hide_module_files(&node);
    let client = Client::start(&cluster, &node, DOCKER_NETWORK);
    let job = Cluster::shipped("examples/host-network.nomad.hcl");
    // Nomad 1.4 has no wildcard for datacenters, and takes no variables in this call.
    let job = job
        .replace("var.network", "\"default\"")
        .replace("  group", "datacenters = [\"dc1\"]\ngroup");
    cluster.run(&job, "web", "");
    cluster.wait_until_running("web");
    let mut daemon = watch(&client, "publish_meta = true");
    wait_for_kinds(
        &daemon,
        &["nomad_bridge_missed", "nomad_metadata_unsupported", "nomad_network_absent"],
    );
    let finding = daemon.wait_for_finding("nomad_metadata_unsupported", "publish_meta");
    assert_says(&finding, &["needs Nomad 1.5", "is 1.4.9"]);

    add_docker0(&node);
    renumber(&node);
    assert_says(&daemon.wait_for_finding("nomad_network_missing", "docker0"), &["Restart Nomad"]);
    daemon.wait_for_finding("nomad_address_stale", "wan0 192.0.2.10");
    daemon.wait_for_finding("nomad_allocation_stranded", "web.web[0]");
    let log = daemon.stop_and_read_stderr();
    assert!(!log.contains("metadata may remain"), "{log}");
}

#[test]
fn on_1_5_metadata_works_and_no_restart_is_spent_on_a_bridge_that_it_cannot_find() {
    let cluster = Cluster::of_version("nomad-1.5");
    let node = cluster.add_node();
    hide_module_files(&node);
    node.sh("mkdir /sys/module/bridge");
    let client = Client::start(&cluster, &node, "");
    let daemon = watch(&client, &format!("publish_meta = true\n{}", client.repair_commands()));
    assert_says(&daemon.wait_for_finding("nomad_bridge_missed", "bridge"), &["then restart Nomad"]);
    throughout(MAX_REACTION_TIME, || assert_eq!((client.reloads(), client.starts()), (0, 1)));
    client.wait_for_meta(&cluster, "netdrift.networks", Some("default"));
}

#[test]
fn on_1_7_a_restart_places_a_blocked_job_and_a_stranded_one_is_replaced() {
    let cluster = Cluster::of_version("nomad-1.7");
    let client = Client::start(&cluster, &cluster.add_node(), DOCKER_NETWORK);
    let daemon = watch(&client, &format!("stop_stranded = true\n{}", client.repair_commands()));
    cluster.run_example("keepalived-system", "system", ON_DEFAULT);
    cluster.run_example("host-network", "web", "");
    cluster.wait_until_blocked("web");
    wait_for_answer(&cluster, "192.0.2.10:8082", &client);

    add_docker0(&client.node);
    renumber(&client.node);
    assert_eq!(port_address(&cluster.wait_until_running("web")), "172.17.0.1");
    wait_for_answer(&cluster, "192.0.2.77:8082", &client);
    wait_for_repairs(&daemon, "restart", "ok", 1);
    wait_for_kinds(&daemon, &[]);
    assert_eq!((client.reloads(), client.starts()), (0, 2));
}
