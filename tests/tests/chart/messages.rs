//! The chart's rules and routes, in real Prometheus and Alertmanager. No operator runs here, so this
//! file turns the chart's objects into their config files.

use netdrift_tests::peers::{Alertmanager, Prometheus, Webhook};
use netdrift_tests::{Daemon, Node, Value, helm, json, schema, text};

use super::{EVERYTHING, find, objects, read};

/// Spells a part of an AlertmanagerConfig as Alertmanager's own config does.
fn native(value: &Value) -> Value {
    let name = |key: &str| match key {
        "sourceMatch" | "targetMatch" => key.replace("Match", "_matchers"),
        _ => key.chars().fold(String::new(), |name, letter| match letter.is_uppercase() {
            true => format!("{name}_{}", letter.to_ascii_lowercase()),
            false => format!("{name}{letter}"),
        }),
    };
    match value {
        Value::Object(matcher) if matcher.contains_key("matchType") => {
            json!(format!(
                "{} {} {}",
                text(&value["name"]),
                text(&value["matchType"]),
                value["value"]
            ))
        }
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (name(key), native(value))).collect()
        }
        Value::Array(items) => items.iter().map(native).collect(),
        _ => value.clone(),
    }
}

#[test]
fn the_chart_has_the_shipped_routes_once_it_has_a_receiver() {
    assert!(objects("").iter().all(|object| object["kind"] != "AlertmanagerConfig"));
    let only_chat = objects("--set alertmanagerConfig.chat.webhookConfigs[0].url=http://chat.test");
    let config = native(&find(&only_chat, "AlertmanagerConfig")["spec"]);
    let shipped = &schema::yaml(&read("deploy/alertmanager.yml"))[0];
    assert_eq!(config["route"], shipped["route"]["routes"][0]);
    assert_eq!(config["inhibit_rules"], shipped["inhibit_rules"]);
    let chat = json!([{"url": "http://chat.test"}]);
    let receivers = json!([
        {"name": "nobody"}, {"name": "chat", "webhook_configs": chat}, {"name": "pager", "webhook_configs": chat}
    ]);
    assert_eq!(config["receivers"], receivers);
}

#[test]
fn every_command_for_a_node_has_a_kubectl_form() {
    let objects = objects(EVERYTHING);
    let groups = find(&objects, "PrometheusRule")["spec"]["groups"].as_array().unwrap().iter();
    for rule in groups.flat_map(|group| group["rules"].as_array().unwrap()) {
        let description = rule["annotations"]["description"].as_str().unwrap_or("kubectl");
        let is_of_fleet =
            rule["labels"]["namespace"] == "netdrift" || rule["alert"] == "NetdriftOutlier";
        assert_ne!(description.contains("kubectl"), is_of_fleet, "{rule:#}");
    }
}

#[test]
fn in_a_cluster_a_page_ends_in_the_kubectl_command() {
    let objects = objects(EVERYTHING);
    let node = Node::with_uplinks();
    let _daemon = Daemon::on(&node).start();
    let mut config = native(&find(&objects, "AlertmanagerConfig")["spec"]);
    config["route"] = json!({"receiver": "nobody", "routes": [config["route"]]});
    config["global"] = json!({"slack_api_url": Webhook::URL, "pagerduty_url": Webhook::URL});
    config["receivers"][2]["pagerduty_configs"][0]["routing_key"] = json!("key");
    let config = config.to_string().replace(r#""30s""#, r#""1s""#);
    let alertmanager = Alertmanager::with_file(&node, &node.write("chart.yml", config));
    // These are the labels that the operator and the PodMonitor give a pod.
    let labels = json!({"namespace": "netdrift", "container": "netdrift", "instance": "worker-1"});
    let job = json!({"job_name": "netdrift", "static_configs": [{"targets": ["127.0.0.1:10947"], "labels": labels}]});
    let rules = find(&objects, "PrometheusRule")["spec"].to_string();
    let rules = rules.replace(r#""20s""#, r#""1s""#).replace(r#""10s""#, r#""1s""#);
    let _prometheus = Prometheus::with_job(&node, &job, &rules);

    node.ip("route del default");
    let page = alertmanager.wait_for_message(1);
    assert!(page.is_page && page.text.starts_with("worker-1: The node cannot reach "), "{page:?}");
    let command = helm::kubectl_exec("worker-1", "netdrift status");
    assert!(page.text.ends_with(&format!("\nRun `{command}`.")), "{page:?}");
}
