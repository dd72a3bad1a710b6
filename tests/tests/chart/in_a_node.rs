//! The DaemonSet's container, acted out in namespaces.

use std::fs;

use netdrift_tests::{Metrics, Node, Run, Value, eventually, helm, http, json, schema, text};

use super::{find, read};

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(text)
}

#[test]
fn the_containers_arguments_mounts_and_capabilities_suffice() {
    let objects = schema::yaml(&read("deploy/kubernetes/netdrift.yaml"));
    let container = &find(&objects, "DaemonSet")["spec"]["template"]["spec"]["containers"][0];
    let node = Node::with_uplinks();
    for folder in ["/etc", "/var/lib"] {
        node.overlay(folder);
    }
    for mount in container["volumeMounts"].as_array().unwrap() {
        let path = text(&mount["mountPath"]);
        if path.ends_with("/netdrift") {
            node.sh(&format!("mkdir -p {path}"));
            node.hide(path);
        }
    }
    let config = text(&find(&objects, "ConfigMap")["data"]["config.toml"]);
    fs::write(node.inside("/etc/netdrift/config.toml"), config).unwrap();
    node.sh("for folder in /etc /etc/netdrift /var/lib /run /; do mount -o remount,bind,ro $folder; done");

    let added = texts(&container["securityContext"]["capabilities"]["add"]);
    let added: String = added.map(|name| format!(",+{}", name.to_lowercase())).collect();
    let _daemon = node
        .command("setpriv")
        .args(["--no-new-privs", "--inh-caps=-all"])
        .args([&format!("--bounding-set=-all{added}"), Node::NETDRIFT])
        .args(texts(&container["args"]))
        .env_remove("KUBERNETES_SERVICE_HOST")
        .start();
    let port = container["ports"][0]["containerPort"].as_u64().unwrap() as u16;
    for probe in ["readinessProbe", "livenessProbe"] {
        let path = text(&container[probe]["httpGet"]["path"]);
        eventually(probe, || http::is_ok(&node, port, path));
    }
    let metrics = Metrics::parse(http::get(&node, port, "/metrics").unwrap().body);
    for hook in ["filter", "netdevice", "inetaddr"] {
        assert_eq!(metrics.value(&format!("netdrift_ebpf_attached{{hook=\"{hook}\"}}")), 1.0);
    }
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
