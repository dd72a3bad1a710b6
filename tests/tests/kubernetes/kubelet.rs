//! The chart's DaemonSet on a whole node, with Linux 5.10 and 64 KiB of locked memory.

use std::time::Duration;

use netdrift_tests::peers::kubernetes::{BUSYBOX_IMAGE, ControlPlane, boot_worker};
use netdrift_tests::vm::System;
use netdrift_tests::{Daemon, Metrics, Outcome, Run, Value, eventually_within, http, json, text};

use super::{ADDRESS, CHECK, condition, events, publishing};

/// The limit for each step, which is long because an emulated kubelet is slow.
const TIMEOUT: Duration = Duration::from_secs(420);
/// A script that removes the machine id, as on k3d, makes `/opt` read-only, as on
/// Container-Optimized OS, and leaves `resolv.conf` to NetworkManager. It also gives the node a
/// control plane's key, and the state of a daemon that ran as root and saw a change.
const HOST: &str = r#"
    rm /etc/machine-id; mount -t tmpfs -o ro tmpfs /opt
    mkdir -p /run/NetworkManager /etc/kubernetes
    mv /etc/resolv.conf /run/NetworkManager; ln -s /run/NetworkManager/resolv.conf /etc
    (umask 077; echo hunter2 > /etc/kubernetes/admin.conf)
    echo 'baseline.settle = "0s"' > /root/config.toml
    systemd-run --unit earlier --service-type notify /root/netdrift run --config /root/config.toml
    ip addr add 198.51.100.9/32 dev lo
    systemctl stop earlier"#;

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

fn no_process_reads_the_hosts_secrets(system: &mut System, in_pod: impl Fn(&[&str]) -> Outcome) {
    let daemon = system.sh(
        "for pid in $(pidof netdrift); do grep -E '^(Uid|Gid|Groups):' /proc/$pid/status; done",
    );
    assert!(
        daemon.split_whitespace().all(|word| word != "0") && daemon.contains("Uid"),
        "{daemon}"
    );
    let shell = |script: &str| in_pod(&["busybox", "sh", "-c", script]);
    assert!(shell("busybox grep CapPrm /proc/self/status").stdout.contains("0000000000000000"));
    let secret = "/host/etc/kubernetes/admin.conf";
    // netdrift itself has capabilities, and would quote a line that is no config.
    for outcome in
        [shell(&format!("busybox cat {secret}")), in_pod(&["netdrift", "check-config", secret])]
    {
        assert!(outcome.stderr.contains("Permission denied"), "{outcome:?}");
    }
    // With no process of the host in sight, there is no way in through /proc either.
    let commands = shell("busybox cat /proc/[0-9]*/cmdline").stdout;
    assert!(
        commands.contains("--config.auto-reload") && !commands.contains("kubelet"),
        "{commands}"
    );
    let logs = shell("busybox cat /var/log/containers/*");
    assert!(logs.stdout.is_empty() && logs.stderr.contains("_netdrift_"), "{logs:?}");
}

#[test]
fn the_daemon_set_reads_no_secret_keeps_the_state_attaches_ebpf_and_names_the_pod_that_changed_an_address()
 {
    let plane = ControlPlane::start(&[]);
    let _controllers = plane.start_controllers();
    let mut values = publishing(true);
    values["config"]["baseline"] = json!({"settle": "0s"});
    values["allow"] = json!([ControlPlane::ADDRESS]);
    plane.install_chart(&values);
    let system = &mut boot_worker(&plane, ADDRESS, HOST);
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
    let in_pod = |words: &[&str]| {
        let mut exec = plane.kubectl("exec --namespace=netdrift daemonset/netdrift --");
        exec.args(words).outcome()
    };
    let node = plane.get("nodes")["items"][0]["metadata"]["name"].take();
    let from_alert = netdrift_tests::helm::kubectl_exec(text(&node), "netdrift status --json");
    let mut status = plane.shell(&from_alert).outcome().json();
    assert_eq!(status["unwatched"], json!({}));
    assert!(status["snapshot"]["sections"]["firewall"].is_object(), "{status:#}");
    let findings = status["findings"].take();
    let earlier =
        findings.as_array().unwrap().iter().map(|own| [&own["subject"], &own["actor"]["comm"]]);
    assert_eq!(earlier.collect::<Vec<_>>(), [["lo 198.51.100.9/32", "ip"]]);
    assert_eq!(metrics.value(r#"netdrift_store_success{file="findings"}"#), 1.0);
    no_process_reads_the_hosts_secrets(system, in_pod);

    values["config"]["fleet"] = json!({"group": "web"});
    values["config"]["expose"] = json!({"actors": "full"});
    plane.install_chart(&values);
    system.sh("cd /run/NetworkManager; echo nameserver 192.0.2.54 > next; mv next resolv.conf");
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
    let log = in_pod(&["netdrift", "log", "--json", "--by", "default/mover"]).json_lines();
    let entry = log.last().unwrap();
    assert_eq!([&entry["value"], &entry["actor"]["pod"]], ["198.51.100.7/32", "default/mover"]);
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
