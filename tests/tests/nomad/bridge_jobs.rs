//! A job in a bridge network, whose NAT the CNI plugins write for it alone.

use netdrift_tests::peers::nomad::{Client, Cluster};
use netdrift_tests::peers::{Alertmanager, Prometheus, shipped_rules};
use netdrift_tests::{Daemon, Run, text};

use super::five_failures::{install_cni, web_job};
use super::{ON_DEFAULT, assert_says, hide_module_files, wait_for_answer};

#[test]
fn flushing_nat_pages_and_names_the_login_and_the_workloads() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    install_cni(&node);
    hide_module_files(&node);
    node.sh("d=/lib/modules/$(uname -r); mkdir $d; echo kernel/net/bridge/bridge.ko > $d/modules.builtin");
    let client = Client::start(&cluster, &node, "");
    let daemon = Daemon::on(&node).config("[expose]\nactors = \"full\"").start();
    let alertmanager = Alertmanager::start(&node);
    let _prometheus = Prometheus::start(&node, &["127.0.0.1:10947"], &shipped_rules("1s"));
    cluster.run(&web_job("bridge"), "web", ON_DEFAULT);
    wait_for_answer(&cluster, "192.0.2.10:8081", &client);
    daemon.cli("accept").succeed();

    let flush = node.command_as_login(Some(4242), "iptables").args(["-t", "nat", "-F"]).succeed();
    assert_eq!(cluster.visit("192.0.2.10:8081"), None);
    let finding = daemon.wait_for_finding("workload_cut_off", "nomad");
    assert_eq!(
        (text(&finding["severity"]), &finding["actor"]["pid"]),
        ("critical", &flush.pid.into())
    );
    assert_says(
        &finding,
        &["1 workload on nomad", "172.26.64.2 on veth", "without the NAT that it needs"],
    );
    let page = alertmanager.webhook.wait_for("NetdriftPathLost", "firing");
    let description = text(&page["annotations"]["description"]);
    assert!(
        description.contains("login 4242") && description.contains("172.26.64.2"),
        "{description}"
    );
}
