//! `[kubernetes]` and the chart, against a real API server and a real kubelet.

mod faults;
mod findings;
mod kubelet;
mod publishing;
mod rights;

use std::fs;

use netdrift_tests::peers::kubernetes::ControlPlane;
use netdrift_tests::{Daemon, Launch, Node, Run, Value, eventually_eq, json, text};

const ADDRESS: &str = "192.0.2.10";
const PUBLISH: &str = "[kubernetes]\npublish = true";
const CHECK: &str = r#"netdrift_check_success{source="kubernetes"}"#;
const SECRETS: &str = "/run/secrets/kubernetes.io/serviceaccount";

/// A control plane with the chart's rights and the Node `node-1`, and namespaces that look like
/// that Node's netdrift pod.
struct Cluster {
    plane: ControlPlane,
    node: Node,
}

impl Cluster {
    fn start(flags: &[&str]) -> Self {
        let plane = ControlPlane::start(flags);
        plane.install_chart(&publishing(true));
        let (node, _) = plane.switch.add_node(&format!("{ADDRESS}/24"));
        fs::create_dir_all(node.inside(SECRETS)).unwrap();
        fs::copy(plane.authority_file(), node.inside(SECRETS).join("ca.crt")).unwrap();
        let cluster = Self { plane, node };
        cluster.register();
        cluster
            .use_token(&cluster.new_token("--bound-object-kind=Node --bound-object-name=node-1"));
        cluster
    }

    fn register(&self) {
        self.plane.create(&json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1"},
            "status": {
                "addresses": addresses(&[ADDRESS]),
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }));
    }

    fn new_token(&self, flags: &str) -> String {
        let command = format!("create token netdrift --namespace=netdrift {flags}");
        self.plane.kubectl(&command).succeed().stdout
    }

    /// Replaces the service account's token by a rename, as the kubelet does.
    fn use_token(&self, token: &str) {
        let folder = self.node.inside(SECRETS);
        fs::write(folder.join("next"), token).unwrap();
        fs::rename(folder.join("next"), folder.join("token")).unwrap();
    }

    fn environment() -> [(&'static str, &'static str); 3] {
        [
            ("KUBERNETES_SERVICE_HOST", ControlPlane::ADDRESS),
            ("KUBERNETES_SERVICE_PORT", "443"),
            ("NODE_NAME", "node-1"),
        ]
    }

    fn daemon(&self, config: &str) -> Launch {
        let launch = Daemon::on(&self.node).config(config);
        Self::environment().iter().fold(launch, |launch, (name, value)| launch.env(name, value))
    }

    fn patch_status(&self, kind: &str, status: Value) {
        let mut patch = self.plane.kubectl("patch node node-1 --subresource=status --type");
        patch.args([kind, "--patch", &json!({"status": status}).to_string()]).succeed();
    }

    /// Sets the Node's internal addresses, as a kubelet would.
    fn report(&self, internal: &[&str]) {
        self.patch_status("merge", json!({"addresses": addresses(internal)}));
    }

    fn ended_watches(&self) -> usize {
        self.plane.requests().iter().filter(|request| *request == "watch nodes").count()
    }

    fn writes(&self) -> Vec<String> {
        let is_read =
            |request: &String| request.starts_with("list") || request.starts_with("watch");
        self.plane.requests().into_iter().filter(|request| !is_read(request)).collect()
    }
}

fn publishing(publish: bool) -> Value {
    json!({"config": {"kubernetes": {"publish": publish}}})
}

/// Returns a Node's `status.addresses`. The external address is behind NAT, so no node has it.
fn addresses(internal: &[&str]) -> Vec<Value> {
    let internal = internal.iter().map(|address| ("InternalIP", *address));
    let all = internal.chain([("ExternalIP", "203.0.113.77"), ("Hostname", "node-1")]);
    all.map(|(kind, address)| json!({"type": kind, "address": address})).collect()
}

fn condition(plane: &ControlPlane, kind: &str) -> Value {
    let conditions = plane.get("nodes/node-1")["status"]["conditions"].take();
    let own = conditions.as_array().unwrap().iter().find(|own| own["type"] == kind);
    own.cloned().unwrap_or_default()
}

#[track_caller]
fn wait_for_condition(plane: &ControlPlane, status: &str, reason: &str) -> Value {
    let mut last = Value::Null;
    eventually_eq("the condition", json!([status, reason]), || {
        last = condition(plane, "NetworkDrift");
        json!([last["status"], last["reason"]])
    });
    last
}

fn events(plane: &ControlPlane) -> Vec<Value> {
    let events = plane.get("namespaces/default/events?fieldSelector=source=netdrift");
    events["items"].as_array().unwrap().clone()
}

/// Waits until the check fails, for a reason with these words.
#[track_caller]
fn wait_for_failure(daemon: &Daemon, words: &str) {
    eventually_eq("the check's failure", words.to_owned(), || {
        let error = text(&daemon.status()["checks"]["kubernetes"]["error"]).to_owned();
        if error.contains(words) { words.to_owned() } else { error }
    });
    assert_eq!(daemon.metric(CHECK), 0.0);
}
