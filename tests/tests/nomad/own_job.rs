//! netdrift as the shipped Nomad job.

use netdrift_tests::{Metrics, Run, http};

use super::*;

#[test]
fn the_shipped_job_stays_scrapable_after_an_address_change_and_is_never_stopped() {
    stays_scrapable(Cluster::start());
}

#[test]
fn it_does_so_on_1_7_too_where_it_restarts_its_own_agent() {
    stays_scrapable(Cluster::of_version("nomad-1.7"));
}

fn stays_scrapable(cluster: Cluster) {
    let client = Client::start(&cluster, &cluster.add_node(), "");
    let config = format!(
        "[nomad]\nstop_stranded = true\nstranded_after = \"0s\"\n{}",
        client.repair_commands()
    );
    let variables = format!(
        "binary = {:?}\nstate_dir = \"/run/state\"\nconfig = {config:?}\nallow = [\"192.0.2.1\"]",
        Node::NETDRIFT
    );
    // Under another name, only its environment tells netdrift which allocation is its own.
    cluster.run(&Cluster::shipped("netdrift.nomad.hcl"), "monitor", &variables);
    eventually_eq("the service", ["192.0.2.10:10947"], || cluster.service("netdrift"));
    let allocations = client.allocations(&cluster);

    // Find the daemon as Prometheus's nomad_sd_configs would, which Debian's build leaves out.
    let scrape = |selector: &str| {
        let registered = cluster.service("netdrift").pop()?.parse().unwrap();
        let reply = http::get_at(&cluster.wan.node, registered, "/metrics").ok()?;
        Metrics::parse(reply.body).get(selector)
    };
    eventually_eq("a scrape", Some(1.0), || scrape(CHECK));

    assert_eq!(scrape("netdrift_section_success{section=\"firewall\"}"), Some(1.0));

    renumber(&client.node);
    eventually_eq("a scrape", Some(1.0), || scrape(&format!("{REPAIRS}{{result=\"ok\"}}")));
    assert_eq!(cluster.service("netdrift"), ["192.0.2.77:10947"]);
    throughout(Duration::from_secs(3), || assert_eq!(client.allocations(&cluster), allocations));
    let status = client.node.netdrift("status --json").outcome().json();
    let findings = status["findings"].as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["source"] != "nomad"), "{findings:?}");
}
