//! The chart's DaemonSet on a whole node, with Linux 5.10 and 64 KiB of locked memory.

use std::time::Duration;

use netdrift_tests::peers::kubernetes::{BUSYBOX_IMAGE, ControlPlane, boot_worker};
use netdrift_tests::vm::System;
use netdrift_tests::{Daemon, Metrics, Run, Value, eventually_within, http, json, text};

use super::{ADDRESS, CHECK, condition, events, publishing};

/// The limit for each step, which is long because an emulated kubelet is slow.
const TIMEOUT: Duration = Duration::from_secs(420);
/// A script that removes the machine id, as on k3d, and makes `/opt` read-only, as on
/// Container-Optimized OS.
const ODD_HOST: &str = "rm /etc/machine-id; mount -t tmpfs -o ro tmpfs /opt";

fn wait_for<T>(what: &str, system: &mut System, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = std::time::Instant::now();
    eventually_within(TIMEOUT * 2, what, || {
        if start.elapsed() > TIMEOUT {
            panic!(
                "no {what}:\n{}",
                system.sh("journalctl --unit kubelet --lines 40; tail /var/log/pods/*/*/*")
            );
        }
        std::thread::sleep(Duration::from_secs(1));
        probe()
    })
}

fn pod_that_runs(script: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default", "name": "mover"},
        "spec": {
            "nodeName": "node-1", "hostNetwork": true, "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "containers": [{
                "name": "mover", "image": BUSYBOX_IMAGE, "command": ["busybox", "sh", "-c", script],
                "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
            }],
        },
    })
}

#[test]
fn the_daemon_set_attaches_ebpf_and_names_the_pod_that_changed_an_address() {
    let plane = ControlPlane::start(&[]);
    let _controllers = plane.start_controllers();
    let mut values = publishing(true);
    values["config"]["baseline"] = json!({"settle": "0s"});
    plane.install_chart(&values);
    let system = &mut boot_worker(&plane, ADDRESS, ODD_HOST);
    let scrape = |address: &str| {
        let address = (address.parse::<std::net::IpAddr>().unwrap(), Daemon::PORT).into();
        Some(Metrics::parse(http::get_at(&plane.switch.node, address, "/metrics").ok()?.body))
    };
    let metrics =
        wait_for("pod", system, || scrape(ADDRESS).filter(|own| own.get(CHECK) == Some(1.0)));
    for hook in ["filter", "netdevice", "inetaddr"] {
        assert_eq!(metrics.value(&format!("netdrift_ebpf_attached{{hook=\"{hook}\"}}")), 1.0);
    }
    assert_eq!(metrics.value(r#"netdrift_section_success{section="dns"}"#), 1.0);

    values["config"]["fleet"] = json!({"group": "web"});
    values["config"]["expose"] = json!({"actors": "full"});
    plane.install_chart(&values);
    system.sh("echo nameserver 192.0.2.54 > /etc/next; mv /etc/next /etc/resolv.conf");
    let server = r#"netdrift_shape_fact_info{fact="nameservers 192.0.2.54"}"#;
    let later =
        wait_for("new config", system, || scrape(ADDRESS).filter(|own| own.get(server).is_some()));
    let start = "process_start_time_seconds";
    assert_eq!(later.value(start), metrics.value(start));

    let device = System::DEVICE;
    plane.create(&pod_that_runs(&format!("busybox ip addr add 198.51.100.7/32 dev {device}")));
    let named =
        r#"netdrift_finding_timestamp_seconds{kind="address_added",actor_pod="default/mover"}"#;
    wait_for("named pod", system, || scrape(ADDRESS)?.get(named));
    let mut log = plane.kubectl("exec --namespace=netdrift daemonset/netdrift --");
    let log =
        log.args(["netdrift", "log", "--json", "--by", "default/mover"]).succeed().json_lines();
    assert_eq!([&log[0]["value"], &log[0]["actor"]["pod"]], ["198.51.100.7/32", "default/mover"]);
    wait_for("Event", system, || {
        events(&plane).into_iter().find(|own| text(&own["message"]).contains("pod default/mover"))
    });

    // With --node-ip, the kubelet never follows.
    system.sh(&format!(
        "ip addr del {ADDRESS}/24 dev {device}; ip addr add 192.0.2.11/24 dev {device}"
    ));
    wait_for("condition", system, || {
        (condition(&plane, "NetworkDrift")["reason"] == "KubernetesAddressStale").then_some(())
    });
}
