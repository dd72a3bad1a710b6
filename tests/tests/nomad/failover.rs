//! With `stop_stranded`, the example jobs follow their addresses.

use netdrift_tests::peers::{dhclient, keepalived};
use netdrift_tests::{Signal, eventually, eventually_within};

use super::*;

const PROMISED: Duration = Duration::from_secs(30);
const JOBS: [(&str, u16); 2] = [("keepalived-service", 8081), ("keepalived-system", 8082)];
/// How long a node holds an address before it moves. One that leaves sooner counts as flapping, and
/// is damped.
const HELD_FOR: Duration = Duration::from_secs(5);

/// Checks that the jobs answer at `addresses` within the promised time, counted from this call.
#[track_caller]
fn assert_answer_in_time(cluster: &Cluster, addresses: &[String], from: &Client) {
    let start = Instant::now();
    eventually_within(PROMISED, &format!("answers at {addresses:?}"), || {
        addresses.iter().all(|address| cluster.visit(address).as_ref() == Some(&from.id))
    });
    println!("{addresses:?} answered after {:.1?}", start.elapsed());
}

#[track_caller]
fn assert_stops_recorded(daemon: &Daemon, ids: &[String]) {
    wait_for_repairs(daemon, "stop", "ok", ids.len() as u32);
    eventually("each stop's entry", || {
        let history = repair_history(daemon);
        ids.iter()
            .all(|id| history.iter().any(|it| it.starts_with("nomad stop ok") && it.contains(id)))
    });
}

#[test]
fn a_service_and_a_system_job_follow_a_keepalived_failover_with_the_shipped_policies() {
    let cluster = Cluster::secured();
    cluster.token("netdrift", &Cluster::shipped("policy.hcl"));
    cluster.token("stop", &Cluster::shipped("policy-stop-stranded.hcl"));
    let [mut old, new] = [200, 100].map(|priority| {
        let node = cluster.add_node();
        let client = Client::start(&cluster, &node, INGRESS_NETWORK);
        let token = node.write("token", cluster.token_with(&["netdrift", "stop"]));
        let keys = format!(
            "stop_stranded = true\ntoken_file = {token:?}\n{}{}{INGRESS_ADDRESS}",
            tls_keys(&cluster),
            client.repair_commands()
        );
        (watch(&client, &keys), keepalived(&node, "wan0", priority, ""), client)
    });
    let addresses = JOBS.map(|(job, port)| {
        cluster.run_example(job, job, "");
        format!("192.0.2.100:{port}")
    });
    addresses.iter().for_each(|address| wait_for_answer(&cluster, address, &old.2));
    let stranded = old.2.allocations(&cluster);
    assert_eq!(stranded.len(), 2);

    sleep(HELD_FOR);
    old.1.end(Signal::TERM);
    assert_answer_in_time(&cluster, &addresses, &new.2);
    eventually("the old holder to be empty", || old.2.allocations(&cluster).is_empty());
    assert_stops_recorded(&old.0, &stranded);
    for ((job, _), address) in JOBS.iter().zip(addresses) {
        eventually_eq(job, [address], || cluster.service(job));
    }
    wait_for_kinds(&old.0, &[]);
    wait_for_kinds(&new.0, &[]);
}

#[test]
fn a_service_and_a_system_job_follow_a_new_lease_and_a_batch_job_is_left_alone() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    node.ip("-4 addr flush dev wan0");
    let lease = |ip: &str| {
        cluster.wan.dnsmasq(&["--dhcp-authoritative", &format!("--dhcp-range={ip},{ip},10m")])
    };
    let (server, _dhclient) = (lease("192.0.2.50"), dhclient(&node, "wan0"));
    eventually("a lease", || !node.ip_json("route show default").is_empty());
    let client = Client::start(&cluster, &node, "");
    let daemon = watch(&client, &format!("stop_stranded = true\n{}", client.repair_commands()));
    for (job, port) in JOBS {
        cluster.run_example(job, job, ON_DEFAULT);
        wait_for_answer(&cluster, &format!("192.0.2.50:{port}"), &client);
    }
    let stranded = client.allocations(&cluster);
    let spared = ["batch", "sysbatch"].map(|kind| {
        let job = Cluster::shipped("examples/host-network.nomad.hcl");
        cluster.run(&job.replace("  group", &format!("type = {kind:?}\ngroup")), kind, ON_DEFAULT);
        text(&cluster.wait_until_running(kind)["ID"]).to_owned()
    });

    drop(server);
    let _server = lease("192.0.2.60");
    eventually("the new lease", || !node.ip("addr show to 192.0.2.60").stdout.is_empty());
    assert_answer_in_time(&cluster, &JOBS.map(|(_, port)| format!("192.0.2.60:{port}")), &client);
    assert_stops_recorded(&daemon, &stranded);
    wait_for_kinds(&daemon, &["nomad_allocation_stranded"; 2]);
    eventually("the stranded to end", || {
        let left = client.allocations(&cluster);
        spared.iter().all(|id| left.contains(id)) && !stranded.iter().any(|id| left.contains(id))
    });
    assert_says(&daemon.wait_for_finding("nomad_allocation_stranded", "batch"), &["never stops"]);
}

#[test]
fn jobs_follow_an_address_that_the_agent_reached_its_servers_from_with_the_manuals_keep_alive() {
    const MANUAL: &str = include_str!("../../../docs/reference/nomad.md");
    let keep_alive = MANUAL.split("```hcl\n").find(|block| block.starts_with("rpc {")).unwrap();
    let cluster = Cluster::start();
    let node = cluster.add_node();
    let client = Client::start(&cluster, &node, keep_alive.split("```").next().unwrap());
    let _daemon = watch(&client, &format!("stop_stranded = true\n{}", client.repair_commands()));
    for (job, port) in JOBS {
        cluster.run_example(job, job, ON_DEFAULT);
        wait_for_answer(&cluster, &format!("192.0.2.10:{port}"), &client);
    }
    node.batch("addr del 10.0.0.10/24 dev lan0\naddr add 10.0.0.77/24 dev lan0\n");
    renumber(&node);
    assert_answer_in_time(&cluster, &JOBS.map(|(_, port)| format!("192.0.2.77:{port}")), &client);
}

#[test]
fn the_load_balancer_job_answers_at_the_address_in_a_local_route_and_follows_it() {
    const ADDRESS: &str = "203.0.113.80:8080";
    let cluster = Cluster::start();
    let clients = [(); 2].map(|()| Client::start(&cluster, &cluster.add_node(), ""));
    let [old, new] = &clients;
    let keys = "publish_meta = true\nstop_stranded = true\n\
                [[floating]]\nname = \"lb\"\naddress = \"203.0.113.80\"\nmode = \"shared\"";
    let daemons = clients.each_ref().map(|client| watch(client, keys));
    let send_to = |client: &Client, next_hop: &str| {
        client.node.ip("route add local 203.0.113.80/32 dev wan0 proto 66");
        cluster.wan.node.ip(&format!("route replace 203.0.113.80/32 via {next_hop}"));
    };
    cluster.run_example("load-balancer", "web", "");
    cluster.wait_until_blocked("web");
    send_to(old, "192.0.2.10");
    wait_for_answer(&cluster, ADDRESS, old);
    eventually_eq("the service", [ADDRESS], || cluster.service("load-balancer"));
    assert_eq!(cluster.visit("192.0.2.10:8080"), None);
    let stranded = old.allocations(&cluster);

    sleep(HELD_FOR);
    old.node.ip("route del local 203.0.113.80/32 dev wan0");
    send_to(new, "192.0.2.20");
    let finding = daemons[0].wait_for_finding("nomad_allocation_stranded", "web.web[0]");
    assert_eq!(finding["actor"]["comm"], "ip");
    assert_answer_in_time(&cluster, &[ADDRESS.into()], new);
    eventually("the old holder to be empty", || old.allocations(&cluster).is_empty());
    eventually_eq("the service", [ADDRESS], || cluster.service("load-balancer"));
    assert_stops_recorded(&daemons[0], &stranded);
    daemons.iter().for_each(|daemon| wait_for_kinds(daemon, &[]));
}
