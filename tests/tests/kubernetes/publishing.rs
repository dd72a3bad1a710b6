//! The daemon publishes its findings as the Node's condition and as Events.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use netdrift_tests::{Run, Value, eventually, eventually_within, json, text};

use super::{ADDRESS, CHECK, Cluster, PUBLISH, condition, events, wait_for_condition};

const PROMISED: Duration = Duration::from_secs(15);
const STALE: &str = "KubernetesAddressStale";

#[test]
fn a_lost_address_is_a_finding_a_condition_and_one_event_until_it_is_mended() {
    let cluster = Cluster::start(&[]);
    let (plane, node) = (&cluster.plane, &cluster.node);
    let before = plane.get("nodes/node-1");
    let mut daemon = cluster.daemon(PUBLISH).events("ebpf").start();
    wait_for_condition(plane, "False", "NoDrift");

    // Deleting the address also breaks the connection of the daemon's watch.
    let ip = node.batch("addr del 192.0.2.10/24 dev eth0\naddr add 192.0.2.11/24 dev eth0");
    eventually_within(PROMISED, "all three", || {
        daemon.drift().contains(&format!("kubernetes_address_stale {ADDRESS}"))
            && condition(plane, "NetworkDrift")["reason"] == STALE
            && !events(plane).is_empty()
    });
    let finding = daemon.wait_for_finding("kubernetes_address_stale", ADDRESS);
    assert_eq!(
        [&finding["severity"], &finding["actor"]["pid"]],
        [&json!("critical"), &json!(ip.pid)]
    );
    let described = plane.kubectl("describe node node-1").succeed().stdout;
    let event = described.lines().find(|line| line.contains("Warning")).expect(&described);
    for words in [STALE, "by ip", "`kubectl logs`", "--node-ip to 192.0.2.11", "address_removed"] {
        assert!(event.contains(words), "{event}");
    }

    daemon.stop();
    wait_for_condition(plane, "Unknown", "NetdriftStopped");
    daemon.restart();
    wait_for_condition(plane, "True", STALE);
    daemon.wait_for_metric(CHECK, 1);
    eventually("the Event to be offered again", || {
        cluster.writes().iter().filter(|write| *write == "create events").count() == 2
    });

    cluster.report(&["192.0.2.11"]);
    wait_for_condition(plane, "True", "AddressRemoved");
    daemon.accept();
    wait_for_condition(plane, "False", "NoDrift");
    daemon.wait_for_drift(&[]);
    assert_eq!(events(plane).len(), 1);

    daemon.reload_and_wait("[kubernetes]");
    eventually("the condition to go", || condition(plane, "NetworkDrift") == Value::Null);
    let after = plane.get("nodes/node-1");
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(after["status"]["conditions"], before["status"]["conditions"]);
    daemon.stop();
    // The daemon has used every right that the chart gives, and no other.
    let used: BTreeSet<String> = plane.requests().into_iter().collect();
    let rights = ["create events", "list nodes", "patch nodes/status", "watch nodes"];
    assert_eq!(used, rights.map(String::from).into());
}

#[test]
fn a_quiet_node_writes_only_when_its_last_heartbeat_is_five_minutes_old() {
    let cluster = Cluster::start(&["--min-request-timeout=1"]);
    let plane = &cluster.plane;
    let daemon = cluster.daemon(PUBLISH).start();
    let first = wait_for_condition(plane, "False", "NoDrift");
    let time =
        |condition: &Value| text(&condition["lastHeartbeatTime"]).parse::<Timestamp>().unwrap();
    let stay_quiet = || {
        let earlier = cluster.ended_watches();
        let ready = json!({"type": "Ready", "lastHeartbeatTime": Timestamp::now()});
        cluster.patch_status("strategic", json!({"conditions": [ready]}));
        daemon.cli("accept --dry-run").succeed();
        eventually("new watches", || cluster.ended_watches() >= earlier + 3);
    };
    stay_quiet();
    assert_eq!(cluster.writes(), ["patch nodes/status"]);

    let backdated = Timestamp::now() - SignedDuration::from_secs(290);
    let own = json!({"type": "NetworkDrift", "lastHeartbeatTime": backdated});
    cluster.patch_status("strategic", json!({"conditions": [own]}));
    eventually("a heartbeat", || cluster.writes().len() > 1);
    let second = condition(plane, "NetworkDrift");
    assert!(time(&second).duration_since(backdated).as_secs() >= 300, "{second}");
    assert_eq!(second["lastTransitionTime"], first["lastTransitionTime"]);
    stay_quiet();
    assert_eq!(cluster.writes(), ["patch nodes/status"; 2]);
}
