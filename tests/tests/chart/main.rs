//! The Kubernetes files, as far as they can be tested without a cluster.

use netdrift_tests::Metrics;
use netdrift_tests::{Node, Run, Value, eventually, http, json, paths, schema};

const TYPES: &str = r#"
import type { INamespace, IConfigMap } from "kubernetes-models/v1";
import type { IDaemonSet } from "kubernetes-models/apps/v1";
import type { IPodMonitor } from "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1";
"#;

fn objects() -> Vec<Value> {
    let folder = paths::workspace().join("deploy/kubernetes");
    let files = ["netdrift.yaml", "podmonitor.yaml"];
    files.iter().flat_map(|file| schema::yaml(&folder.join(file))).collect()
}

fn object(kind: &str) -> Value {
    objects().into_iter().find(|object| object["kind"] == kind).expect(kind)
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}

#[test]
fn the_objects_fit_their_schemas() {
    let objects = objects();
    let types = ["INamespace", "IConfigMap", "IDaemonSet", "IPodMonitor"];
    assert_eq!(objects.len(), types.len());
    let typed: Vec<_> = types.into_iter().zip(&objects).collect();
    let complaints = schema::complaints(TYPES, &typed);
    assert!(complaints.is_empty(), "{complaints}");

    let mut misspelt = object("DaemonSet");
    misspelt["spec"]["template"]["spec"]["hostNetwerk"] = json!(true);
    assert!(schema::complaints(TYPES, &[("IDaemonSet", &misspelt)]).contains("hostNetwerk"));
}

#[test]
fn the_pod_monitor_selects_the_pods_and_their_port() {
    let (monitor, pod) = (object("PodMonitor"), object("DaemonSet")["spec"]["template"].take());
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], pod["metadata"]["labels"]);
    let port = &pod["spec"]["containers"][0]["ports"][0]["name"];
    assert_eq!(&monitor["spec"]["podMetricsEndpoints"][0]["port"], port);
}

#[test]
fn the_containers_arguments_mounts_and_capabilities_suffice() {
    let container = object("DaemonSet")["spec"]["template"]["spec"]["containers"][0].take();
    let node = Node::with_uplinks();
    for folder in ["/etc", "/var/lib"] {
        node.overlay(folder);
    }
    for mount in container["volumeMounts"].as_array().unwrap() {
        let path = mount["mountPath"].as_str().unwrap();
        if path.ends_with("/netdrift") {
            node.sh(&format!("mkdir -p {path}"));
            node.hide(path);
        }
    }
    let config = object("ConfigMap")["data"]["config.toml"].take();
    std::fs::write(node.inside("/etc/netdrift/config.toml"), config.as_str().unwrap()).unwrap();
    node.sh("for folder in /etc /etc/netdrift /var/lib /run /; do mount -o remount,bind,ro $folder; done");

    let added = texts(&container["securityContext"]["capabilities"]["add"]);
    let added: String = added.map(|name| format!(",+{}", name.to_lowercase())).collect();
    let _daemon = node
        .command("setpriv")
        .args(["--no-new-privs", "--inh-caps=-all"])
        .args([&format!("--bounding-set=-all{added}"), Node::NETDRIFT])
        .args(texts(&container["args"]))
        .start();
    let port = container["ports"][0]["containerPort"].as_u64().unwrap() as u16;
    for probe in ["readinessProbe", "livenessProbe"] {
        let path = container[probe]["httpGet"]["path"].as_str().unwrap();
        eventually(probe, || http::is_ok(&node, port, path));
    }
    let metrics = Metrics::parse(http::get(&node, port, "/metrics").unwrap().body);
    for hook in ["filter", "netdevice", "inetaddr"] {
        assert_eq!(metrics.value(&format!("netdrift_ebpf_attached{{hook=\"{hook}\"}}")), 1.0);
    }
}
