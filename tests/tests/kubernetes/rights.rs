//! What the token of one node's pod can do, and how the daemon takes a refusal.

use netdrift_tests::{Outcome, Run, Value, eventually, json, text};

use super::{Cluster, PUBLISH, wait_for_condition, wait_for_failure};

/// Runs `kubectl` with this token in place of the administrator's.
fn as_pod(cluster: &Cluster, token: &str, arguments: &str, input: &Value) -> Outcome {
    let mut kubectl = cluster.plane.kubectl(&format!("{arguments} --token={token}"));
    kubectl.input(input.to_string()).outcome()
}

#[test]
fn a_pods_token_writes_its_own_nodes_condition_and_events_and_nothing_else() {
    let cluster = Cluster::start(&[]);
    let plane = &cluster.plane;
    plane.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-2"}}));
    plane.kubectl("label node node-1 pool=web").succeed();
    plane.create(&json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "netdrift", "name": "own"},
        "spec": {
            "nodeName": "node-1", "serviceAccountName": "netdrift",
            "containers": [{"name": "own", "image": "localhost/none"}],
        },
    }));
    let token = cluster.new_token("--bound-object-kind=Pod --bound-object-name=own");
    let patch = |token: &str, node: &str, patch: &Value| {
        // `kubectl patch` would first read the Node, which the token may not.
        let mut curl = plane.switch.node.command("curl");
        curl.args(["-q", "--noproxy", "*", "--request", "PATCH", "--cacert"]);
        curl.arg(plane.authority_file()).args(["--oauth2-bearer", token.trim()]);
        curl.args(["--header", "Content-Type: application/strategic-merge-patch+json"]);
        curl.args(["--data", &patch.to_string()]);
        curl.arg(format!("https://192.0.2.1/api/v1/nodes/{node}/status")).succeed().json()
    };
    let is_denied = |answer: Value| text(&answer["message"]).contains("netdrift may");
    let condition =
        |kind: &str| json!({"status": {"conditions": [{"type": kind, "status": "False"}]}});
    let own = condition("NetworkDrift");

    // The API server takes a moment to put a new policy in force.
    eventually("the policy", || is_denied(patch(&token, "node-2", &own)));
    assert!(is_denied(patch(&cluster.new_token(""), "node-1", &own)), "a token of no node");
    let before = plane.get("nodes/node-1");
    for forbidden in [
        condition("Ready"),
        condition("MemoryPressure"),
        json!({"status": {"conditions": [{"type": "Ready", "$patch": "delete"}]}}),
        json!({"status": {"conditions": null}}),
        json!({"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.66"}]}}),
        json!({"status": {"addresses": null}}),
        json!({"status": {"capacity": {"cpu": "1000"}}}),
        json!({"status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": 1}}}}),
        json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"annotations": {"a": "b"}}}),
        json!({"metadata": {"finalizers": ["example.com/stay"]}}),
    ] {
        assert!(is_denied(patch(&token, "node-1", &forbidden)), "{forbidden}");
    }
    patch(&token, "node-1", &json!({"spec": {"unschedulable": true}}));
    let after = plane.get("nodes/node-1");
    assert_eq!([&after["spec"], &after["status"]], [&before["spec"], &before["status"]]);
    assert_eq!(patch(&token, "node-1", &own)["kind"], "Node");

    for (kind, name, is_allowed) in
        [("Node", "node-1", true), ("Node", "node-2", false), ("Pod", "node-1", false)]
    {
        let event = json!({
            "metadata": {"generateName": "test"},
            "involvedObject": {"kind": kind, "name": name},
        });
        let create = "create --raw /api/v1/namespaces/default/events --filename=-";
        let outcome = as_pod(&cluster, &token, create, &event);
        assert_eq!(!outcome.stderr.contains("netdrift may"), is_allowed, "{outcome:?}");
        assert_eq!(outcome.code == Some(0), is_allowed, "{outcome:?}");
    }
    let pods = as_pod(&cluster, &token, "get --raw /api/v1/pods", &Value::Null);
    assert!(pods.stderr.contains("cannot list resource \"pods\""), "{pods:?}");

    let of_no_node = cluster.new_token("");
    cluster.use_token(&of_no_node);
    let daemon = cluster.daemon(PUBLISH).start();
    wait_for_failure(&daemon, "netdrift may write only about the node that it runs on");
    cluster.use_token(&token);
    wait_for_condition(plane, "False", "NoDrift");
}
