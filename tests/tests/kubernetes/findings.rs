//! What the daemon and `doctor` find, through a kubeconfig.

use netdrift_tests::peers::kubernetes::ControlPlane;
use netdrift_tests::{Daemon, Run, Value, text};

use super::{ADDRESS, CHECK, Cluster, publishing, wait_for_failure};

const FLOATING: &str = "[[floating]]\nname = \"ingress\"\naddress = \"192.0.2.100\"";

/// Returns a kubeconfig as `kubectl config` writes it, with an embedded client certificate.
fn kubeconfig(cluster: &Cluster) -> String {
    let (plane, file) = (&cluster.plane, cluster.node.path("kubeconfig"));
    plane.authority.issue("operator");
    let pki = plane.authority.path("");
    let pki = pki.display();
    for command in [
        format!("set-cluster c --embed-certs --certificate-authority={pki}ca.crt"),
        format!("set-cluster c --server=https://{}", ControlPlane::ADDRESS),
        format!("set-credentials u --embed-certs --client-certificate={pki}operator.crt"),
        format!("set-credentials u --embed-certs --client-key={pki}operator.key"),
        "set-context here --cluster=c --user=u".into(),
        "use-context here".into(),
    ] {
        plane.kubectl(&format!("config {command}")).arg("--kubeconfig").arg(&file).succeed();
    }
    plane
        .kubectl("create clusterrolebinding operator --clusterrole=netdrift --user=operator")
        .succeed();
    format!("[kubernetes]\nkubeconfig = {file:?}\n")
}

fn doctor(daemon: &Daemon) -> Vec<Value> {
    let mut doctor = daemon.node().netdrift("doctor --json --config");
    let mut checks = doctor.arg(daemon.config_file()).outcome().json()["checks"].take();
    let checks = checks.as_array_mut().unwrap().drain(..);
    checks.filter(|check| text(&check["name"]).starts_with("kubernetes")).collect()
}

#[test]
fn stale_and_floating_addresses_are_found_with_read_rights_alone() {
    let cluster = Cluster::start(&[]);
    let node = &cluster.node;
    cluster.plane.install_chart(&publishing(false));
    let section = kubeconfig(&cluster);
    node.set_host_name("Node-1");
    node.ip("addr add 192.0.2.100/32 dev eth0");
    let daemon = Daemon::on(node).config(&format!("{section}{FLOATING}")).events("ebpf").start();
    daemon.wait_for_metric(CHECK, 1);
    assert_eq!(doctor(&daemon)[0]["result"], "ok");

    // AWS lists the addresses of the node's pods after the node's own.
    cluster.report(&[ADDRESS, "192.0.2.8", "2001:db8::10", "192.0.2.201", "2001:db8::11"]);
    daemon.wait_for_drift(&["kubernetes_address_stale 2001:db8::10"]);
    assert_eq!(daemon.findings()[0]["actor"]["kind"], "unknown");
    cluster.report(&["192.0.2.100"]);
    daemon.wait_for_drift(&["kubernetes_address_floating 192.0.2.100"]);
    assert_eq!(daemon.findings()[0]["severity"], "warning");
    let checks = doctor(&daemon);
    assert_eq!(checks[0]["name"], "kubernetes kubernetes_address_floating");
    assert_eq!(checks[0]["detail"], daemon.findings()[0]["message"]);
    assert!(text(&checks[0]["fix"]).contains("--node-ip=192.0.2.10"), "{checks:?}");

    node.ip_called("vrrp-script").input("addr del 192.0.2.100/32 dev eth0").succeed();
    daemon.wait_for_metric(r#"netdrift_findings{source="kubernetes",severity="critical"}"#, 1);
    assert_eq!(daemon.findings()[0]["actor"]["comm"], "vrrp-script");
    cluster.report(&[ADDRESS]);
    daemon.wait_for_drift(&[]);

    daemon.reload_and_wait(&format!("{section}publish = true\n{FLOATING}"));
    wait_for_failure(&daemon, "cannot patch resource \"nodes/status\"");
    daemon.reload_and_wait(&format!("{section}node_name = \"node-2\""));
    wait_for_failure(&daemon, "the cluster has no node node-2");
    daemon.reload_and_wait("[kubernetes]");
    wait_for_failure(&daemon, "this is not a pod");
    assert_eq!(doctor(&daemon)[0]["result"], "fail");
}
