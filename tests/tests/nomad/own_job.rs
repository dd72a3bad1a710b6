//! netdrift as the shipped Nomad job.

use netdrift_tests::peers::Prometheus;
use netdrift_tests::{Run, eventually, json};

use super::*;

#[test]
fn the_shipped_job_stays_scrapable_after_an_address_change_and_is_never_stopped() {
    let cluster = Cluster::start();
    let client = Client::start(&cluster, &cluster.add_node(), "");
    let config = format!(
        "[nomad]\nstop_stranded = true\nstranded_after = \"0s\"\n{}",
        client.reload_command()
    );
    let variables =
        format!("binary = {:?}\nstate_dir = \"/run/state\"\nconfig = {config:?}", Node::NETDRIFT);
    // Under another name, only its environment tells netdrift which allocation is its own.
    cluster.run(&Cluster::shipped("netdrift.nomad.hcl"), "monitor", &variables);
    eventually_eq("the service", ["192.0.2.10:10947"], || cluster.service("netdrift"));
    let allocations = client.allocations(&cluster);

    let server = cluster.server_node();
    cluster.wan.connect(server, "wan0");
    server.ip("addr add 192.0.2.2/24 dev wan0");
    let discovery = json!([{"server": "http://127.0.0.1:4646", "refresh_interval": "1s"}]);
    let job = json!({"job_name": "netdrift", "nomad_sd_configs": discovery});
    let prometheus = Prometheus::with_job(server, &job, "groups: []");
    let wait_for = |query: &str| eventually(query, || !prometheus.query(query).is_empty());
    wait_for(&format!("{CHECK} == 1"));

    renumber(&client.node);
    wait_for(r#"netdrift_nomad_repairs_total{instance="192.0.2.77:10947",result="ok"} == 1"#);
    assert_eq!(cluster.service("netdrift"), ["192.0.2.77:10947"]);
    throughout(Duration::from_secs(3), || assert_eq!(client.allocations(&cluster), allocations));
    let status = client.node.netdrift("status --json").outcome().json();
    let findings = status["findings"].as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["source"] != "nomad"), "{findings:?}");
}
