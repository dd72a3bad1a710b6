use std::fs;
use std::time::{Duration, Instant};

use netdrift_tests::peers::nomad::{Client, Cluster};
use netdrift_tests::{Node, Run, json, text};

use super::*;

#[test]
fn a_job_blocked_by_a_late_docker0_runs_with_nobody_acting() {
    let cluster = Cluster::start();
    let client = Client::start(&cluster, &cluster.add_node(), DOCKER_NETWORK);
    let daemon = watch(&client, &client.repair_commands());
    cluster.run_example("host-network", "web", "");
    cluster.wait_until_blocked("web");
    wait_for_kinds(&daemon, &["nomad_network_absent"]);

    let appeared = Instant::now();
    add_docker0(&client.node);
    let allocation = cluster.wait_until_running("web");
    let taken = appeared.elapsed();
    println!("the job ran {taken:.1?} after docker0 appeared");
    // The promise is 15 s; the rest is slack for a busy machine.
    assert!(taken < Duration::from_secs(25), "{taken:?}");
    assert_eq!(port_address(&allocation), "172.17.0.1");

    wait_for_repairs(&daemon, "reload", "ok", 1);
    wait_for_kinds(&daemon, &[]);
    assert_eq!(repair_history(&daemon), ["nomad reload ok: missing network docker0"]);
    daemon.wait_for_line(&["msg=repair source=nomad action=reload result=ok", "docker0"]);
    assert_eq!((client.reloads(), client.starts()), (1, 1));
}

#[test]
fn without_repair_the_job_stays_blocked_and_the_finding_says_why() {
    let cluster = Cluster::start();
    let client = Client::start(&cluster, &cluster.add_node(), DOCKER_NETWORK);
    let daemon = watch(&client, "");
    cluster.run_example("host-network", "web", "");
    let reason = cluster.wait_until_blocked("web");
    assert_eq!(reason, r#"missing host network "docker0" for port "web""#);

    add_docker0(&client.node);
    let finding = daemon.wait_for_finding("nomad_network_missing", "docker0");
    let message = text(&finding["message"]);
    assert!(message.contains(r#"missing host network \"docker0\" for port"#), "{message}");
    assert!(message.contains("Reload Nomad") && message.contains("reload_command"), "{message}");
    assert_eq!(finding["actor"]["comm"], "ip");

    let doctor = client.node.netdrift("doctor --config").arg(daemon.config_file()).outcome();
    assert_eq!(doctor.code, Some(1), "{doctor:?}");
    assert!(doctor.stdout.contains("Host network docker0 has"), "{doctor:?}");

    throughout(MAX_REACTION_TIME, || assert!(cluster.allocations("web").is_empty()));
    assert_eq!((client.reloads(), daemon.metric(REPAIRS)), (0, 0.0));

    daemon.reload(&format!("[nomad]\n{}", client.reload_command()));
    cluster.wait_until_running("web");
}

#[test]
fn after_an_address_change_new_allocations_get_the_new_one_and_the_stranded_are_reported() {
    let cluster = Cluster::start();
    let client = Client::start(&cluster, &cluster.add_node(), "");
    let daemon = watch(&client, &client.repair_commands());
    cluster.run_example("host-network", "old", ON_DEFAULT);
    let old = cluster.wait_until_running("old");
    assert_eq!(port_address(&old), "192.0.2.10");

    renumber(&client.node);
    daemon.wait_for_finding("nomad_address_stale", "wan0 192.0.2.10");
    wait_for_repairs(&daemon, "reload", "ok", 1);
    cluster.run_example("host-network", "new", ON_DEFAULT);
    assert_eq!(port_address(&cluster.wait_until_running("new")), "192.0.2.77");

    wait_for_kinds(&daemon, &["nomad_allocation_stranded"]);
    let finding = daemon.wait_for_finding("nomad_allocation_stranded", "old.web[0]");
    assert_eq!(finding["actor"]["comm"], "ip");
    assert!(text(&finding["message"]).contains(text(&old["ID"])), "{finding}");
    assert_eq!(cluster.wait_until_running("old")["ID"], old["ID"], "netdrift stops no allocation");

    cluster.post(&format!("/v1/allocation/{}/stop", text(&old["ID"])), &json!({}));
    wait_for_kinds(&daemon, &[]);
    assert_eq!((client.reloads(), client.starts()), (1, 1));
}

#[test]
fn a_restart_clears_a_deleted_device_and_tasks_survive() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_docker0(&node);
    let client = Client::start(&cluster, &node, DOCKER_NETWORK);
    let daemon = watch(&client, &client.repair_commands());
    cluster.run_example("host-network", "web", ON_DEFAULT);
    let allocation = cluster.wait_until_running("web");
    let tasks = task_pids(&node, text(&allocation["ID"]));
    assert_eq!(tasks.len(), 1);

    node.ip("link del docker0");
    let finding = daemon.wait_for_finding("nomad_device_stale", "docker0");
    assert_eq!(finding["actor"]["comm"], "ip");
    wait_for_repairs(&daemon, "restart", "ok", 1);
    wait_for_kinds(&daemon, &["nomad_network_absent"]);
    assert!(client.offers(&cluster, "docker0").is_empty());
    assert_eq!((client.reloads(), client.starts()), (0, 2));
    assert_eq!(task_pids(&node, text(&allocation["ID"])), tasks);
    assert_eq!(cluster.wait_until_running("web")["ID"], allocation["ID"]);
}

#[test]
fn a_restart_that_would_drain_the_node_is_refused_and_a_failing_reload_is_recorded() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_docker0(&node);
    let agent = r#"
        leave_on_interrupt = true
        client {
          drain_on_shutdown { deadline = "1m" }
          host_network "docker0" { interface = "docker0" }
          host_network "late" { cidr = "198.51.100.0/24" }
        }"#;
    let client = Client::start(&cluster, &node, agent);
    let reload = node.script("refusing", "echo Access denied >&2; exit 1");
    let daemon =
        watch(&client, &format!("reload_command = [{reload:?}]\n{}", client.restart_command()));

    node.batch("link del docker0\naddr add 198.51.100.10/24 dev wan0\n");
    wait_for_repairs(&daemon, "restart", "refused", 1);
    let history = [
        "nomad reload failed: exit status: 1: Access denied (missing network late)",
        "nomad restart refused: the agent has drain_on_shutdown, and would drain the node (stale device docker0)",
    ];
    eventually_eq("the history", history, || repair_history(&daemon));
    let finding = daemon.wait_for_finding("nomad_device_stale", "docker0");
    assert!(text(&finding["message"]).contains("would drain"), "{finding}");
    assert_eq!(client.starts(), 1);
}

#[test]
fn a_daemon_that_starts_before_the_agent_finds_it_and_follows_its_restarts() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    let daemon = Daemon::on(&node).config("[nomad]").start();
    daemon.wait_for_metric(CHECK, 0);
    let client = Client::start(&cluster, &node, DOCKER_NETWORK);
    wait_for_kinds(&daemon, &["nomad_network_absent"]);

    add_docker0(&node);
    wait_for_kinds(&daemon, &["nomad_network_missing"]);
    client.stop_agent();
    wait_for_kinds(&daemon, &[]);
    assert_eq!(client.starts(), 2);
}

fn task_pids(node: &Node, allocation: &str) -> Vec<String> {
    let namespace = |pid: &str| fs::read_link(format!("/proc/{pid}/ns/net")).ok();
    let own = namespace(&node.pid().to_string());
    let variable = format!("NOMAD_ALLOC_ID={allocation}");
    let pids =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| entry.file_name().into_string());
    pids.filter(|pid| namespace(pid) == own)
        .filter(|pid| {
            fs::read_to_string(format!("/proc/{pid}/environ"))
                .is_ok_and(|all| all.contains(&variable))
        })
        .collect()
}
