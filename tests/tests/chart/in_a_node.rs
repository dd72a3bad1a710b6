//! The DaemonSet's container, acted out in namespaces.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use netdrift_tests::{
    Daemon, Metrics, Node, Run, Value, eventually, helm, http, json, schema, text,
};

use super::{find, read};

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(text)
}

/// Runs `program` with a container's arguments, user and capabilities. Like a runtime, setpriv
/// holds the capabilities until it starts the program.
fn as_container(node: &Node, container: &Value, program: &str) -> Command {
    let context = &container["securityContext"];
    let added = texts(&context["capabilities"]["add"]);
    let added: String = added.map(|name| format!(",+{}", name.to_lowercase())).collect();
    let mut command = node.command("setpriv");
    command
        .args(["--no-new-privs", "--inh-caps=-all", "--clear-groups"])
        .arg(format!("--reuid={}", context["runAsUser"]))
        .arg(format!("--regid={}", context["runAsGroup"].as_u64().unwrap_or(0)))
        .args([&format!("--bounding-set=-all{added}"), program])
        .args(texts(&container["args"]))
        .env_remove("KUBERNETES_SERVICE_HOST");
    command
}

#[test]
fn the_containers_arguments_mounts_and_capabilities_suffice_without_root_and_open_roots_state() {
    let objects = schema::yaml(&read("deploy/kubernetes/netdrift.yaml"));
    let pod = &find(&objects, "DaemonSet")["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    let node = Node::with_uplinks();
    for folder in ["/etc", "/var/lib"] {
        node.overlay(folder);
    }
    for mount in container["volumeMounts"].as_array().unwrap() {
        let path = text(&mount["mountPath"]);
        if path.ends_with("/netdrift") && mount["subPath"].is_null() {
            node.sh(&format!("mkdir -p {path}"));
            node.hide(path);
        }
    }
    let config = text(&find(&objects, "ConfigMap")["data"]["config.toml"]);
    fs::write(node.inside("/etc/netdrift/config.toml"), config).unwrap();
    node.sh("chmod 777 /run/netdrift; mkdir /run/program");
    node.hide("/run/program");
    // The pod of an earlier release has left its state, as root.
    let mut earlier = Daemon::on(&node).state_dir("/var/lib/netdrift").start();
    node.ip("link set wan0 mtu 1400");
    earlier.wait_for_drift(&["link_changed wan0 mtu"]);
    earlier.stop();
    node.sh("touch /run/outside; ln -s /run/outside /var/lib/netdrift/link");
    node.sh("for folder in /etc /etc/netdrift /var/lib /run /; do mount -o remount,bind,ro $folder; done");

    // The init container runs again whenever the pod's sandbox is made anew.
    for _ in 0..2 {
        as_container(&node, &pod["initContainers"][0], Node::NETDRIFT).succeed();
    }
    assert_eq!(node.inside("/run/outside").metadata().unwrap().uid(), 0);
    let daemon = as_container(&node, container, "/run/program/netdrift").start();
    let port = container["ports"][0]["containerPort"].as_u64().unwrap() as u16;
    for probe in ["readinessProbe", "livenessProbe"] {
        let path = text(&container[probe]["httpGet"]["path"]);
        eventually(probe, || http::is_ok(&node, port, path));
    }
    let metrics = Metrics::parse(http::get(&node, port, "/metrics").unwrap().body);
    for hook in ["filter", "netdevice", "inetaddr"] {
        assert_eq!(metrics.value(&format!("netdrift_ebpf_attached{{hook=\"{hook}\"}}")), 1.0);
    }
    assert_eq!(daemon.status_field("Uid"), ["10947"; 4].join("\t"));
    assert_eq!(daemon.status_field("CapPrm"), "0000000000000000");
    assert_eq!(metrics.value(r#"netdrift_finding_info{subject="wan0 mtu",actor="ip"}"#), 1.0);
    node.netdrift("accept").succeed();
}

#[test]
fn values_of_each_type_become_a_valid_config() {
    let values = json!({"config": {
        "ignore": {"tables": [100, 4_000_000_000_u32, "main"], "interfaces": ["cali*"]},
        "floating": [{"name": "ingress", "address": "192.0.2.100"}],
        "require": {"bridge": true},
        "fleet": {"group": "web"},
    }});
    let rendered = helm::template("--values=-").input(values.to_string()).succeed().stdout;
    let (node, objects) = (Node::empty(), schema::yaml(&rendered));
    let config = text(&find(&objects, "ConfigMap")["data"]["config.toml"]);
    assert!(config.contains("ingress") && config.contains("[kubernetes]"), "{config}");
    node.netdrift("check-config").arg(node.write("config.toml", config)).succeed();
}
