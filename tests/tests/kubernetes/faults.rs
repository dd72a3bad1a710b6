//! An API server that cannot be asked never looks healthy.

use std::time::Duration;

use netdrift_tests::{AT_ONCE, Daemon, Run, Signal, eventually, eventually_within};

use super::{ADDRESS, CHECK, Cluster, publishing, wait_for_failure};

const STALE: &str = "kubernetes_address_stale 192.0.2.99";

/// Shows that the daemon follows the Node again.
#[track_caller]
fn assert_follows(cluster: &Cluster, daemon: &Daemon) {
    daemon.wait_for_metric(CHECK, 1);
    cluster.report(&[ADDRESS]);
    daemon.wait_for_drift(&[]);
    cluster.report(&["192.0.2.99"]);
    daemon.wait_for_drift(&[STALE]);
}

#[test]
fn expired_watches_and_rotated_tokens_recover_and_refusals_fail_the_check() {
    let cluster = Cluster::start(&["--min-request-timeout=1"]);
    let plane = &cluster.plane;
    plane.kubectl("create secret generic lease --namespace=netdrift").succeed();
    cluster.use_token(&cluster.new_token("--bound-object-kind=Secret --bound-object-name=lease"));
    let mut daemon = cluster.daemon("[kubernetes]").start();
    assert_follows(&cluster, &daemon);

    let old = std::fs::read_to_string(cluster.node.inside(super::SECRETS).join("token")).unwrap();
    let new = cluster.new_token("");
    cluster.use_token(&new);
    plane.kubectl("delete secret lease --namespace=netdrift").succeed();
    eventually("the old token to be refused", || {
        assert_eq!(daemon.metric(CHECK), 1.0);
        plane.kubectl(&format!("get --raw /api --token={old}")).outcome().code != Some(0)
    });
    let earlier = cluster.ended_watches();
    eventually("more watches to expire", || {
        assert_eq!(daemon.metric(CHECK), 1.0);
        cluster.ended_watches() >= earlier + 2
    });
    assert_follows(&cluster, &daemon);

    cluster.use_token(&old);
    wait_for_failure(&daemon, "refused the credentials");
    assert_eq!(daemon.drift(), [STALE]);
    cluster.use_token(&new);
    assert_follows(&cluster, &daemon);

    plane.kubectl("delete clusterrolebinding netdrift").succeed();
    wait_for_failure(&daemon, "cannot list resource \"nodes\"");
    plane.install_chart(&publishing(false));
    daemon.wait_for_metric(CHECK, 1);

    plane.kubectl("delete node node-1").succeed();
    wait_for_failure(&daemon, "the cluster has no node node-1");
    assert_eq!(daemon.drift(), [STALE]);
    cluster.register();
    assert_follows(&cluster, &daemon);
    let log = daemon.stop_and_read_stderr();
    assert!(!log.contains(old.trim()) && !log.contains(new.trim()));
}

#[test]
fn a_server_that_is_down_or_hangs_fails_the_check_until_it_is_back() {
    let mut cluster = Cluster::start(&[]);
    let mut daemon = cluster.daemon("[kubernetes]").start();
    assert_follows(&cluster, &daemon);

    cluster.plane.api_server.end(Signal::KILL);
    eventually_within(Duration::from_secs(5) + AT_ONCE, "the failure", || {
        daemon.metric(CHECK) == 0.0
    });
    wait_for_failure(&daemon, "cannot reach the API server at 192.0.2.1");
    daemon.restart();
    wait_for_failure(&daemon, "cannot reach the API server");
    assert_eq!(daemon.drift(), [STALE]);
    cluster.plane.restart();
    assert_follows(&cluster, &daemon);

    // Its kernel still answers, so only the missing bookmarks give it away.
    cluster.plane.api_server.pause();
    eventually_within(Duration::from_secs(150), "the failure", || daemon.metric(CHECK) == 0.0);
    cluster.plane.api_server.resume();
    assert_follows(&cluster, &daemon);
}
