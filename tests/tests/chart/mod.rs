//! The Helm chart and the plain manifests, as far as they can be tested without a cluster.

mod in_a_node;
mod messages;

use std::fs;

use netdrift_tests::{Run, Value, golden, helm, json, paths, schema, text};

const TYPES: &str = r#"
import type { INamespace, IConfigMap, IResourceQuota, IServiceAccount } from "kubernetes-models/v1";
import type { IDaemonSet } from "kubernetes-models/apps/v1";
import type { IClusterRole, IClusterRoleBinding, IRole, IRoleBinding } from "kubernetes-models/rbac.authorization.k8s.io/v1";
import type { IValidatingAdmissionPolicy, IValidatingAdmissionPolicyBinding } from "kubernetes-models/admissionregistration.k8s.io/v1";
import type { IPodMonitor, IPrometheusRule } from "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1";
import type { IAlertmanagerConfig } from "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1alpha1";
"#;
const EVERYTHING: &str = "--set createNamespace=true,config.kubernetes.publish=true \
    --set alertmanagerConfig.chat.slackConfigs[0].channel=ops \
    --set alertmanagerConfig.pager.pagerdutyConfigs[0].class=network \
    --api-versions monitoring.coreos.com/v1/PodMonitor,monitoring.coreos.com/v1/PrometheusRule";

fn objects(arguments: &str) -> Vec<Value> {
    schema::yaml(&helm::render(arguments))
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).expect(kind)
}

fn read(path: &str) -> String {
    fs::read_to_string(paths::workspace().join(path)).unwrap()
}

#[test]
fn the_plain_manifests_are_what_the_chart_gives() {
    // The plain manifests have to work on an old cluster too.
    let whole = "--kube-version 1.24.0 --set createNamespace=true,dashboards.enabled=false";
    let monitor = "--set podMonitor.enabled=true --show-only templates/podmonitor.yaml";
    for (file, arguments) in [("netdrift.yaml", whole), ("podmonitor.yaml", monitor)] {
        let mut expected =
            "# Generated from chart/; see docs/reference/kubernetes.md.\n".to_owned();
        let rendered = helm::render(arguments);
        let lines = rendered.lines().filter(|line| !line.starts_with("# Source: "));
        expected.extend(lines.map(|line| format!("{}\n", line.trim_end())));
        golden::assert_matches(&format!("deploy/kubernetes/{file}"), &expected);
    }
}

#[test]
fn the_objects_fit_their_schemas() {
    let objects = objects(EVERYTHING);
    let types: Vec<String> = objects.iter().map(|own| format!("I{}", text(&own["kind"]))).collect();
    assert_eq!(types.len(), 15, "{types:?}");
    let typed: Vec<_> = types.iter().map(String::as_str).zip(&objects).collect();
    let complaints = schema::complaints(TYPES, &typed);
    assert!(complaints.is_empty(), "{complaints}");

    let mut misspelt = find(&objects, "DaemonSet").clone();
    misspelt["spec"]["template"]["spec"]["hostNetwerk"] = json!(true);
    assert!(schema::complaints(TYPES, &[("IDaemonSet", &misspelt)]).contains("hostNetwerk"));
}

#[test]
fn prometheus_and_grafana_get_the_pods_the_shipped_rules_and_the_dashboards() {
    let objects = objects(&format!("{EVERYTHING} --set podMonitor.labels.release=main"));
    let (monitor, pod) =
        (find(&objects, "PodMonitor"), &find(&objects, "DaemonSet")["spec"]["template"]);
    assert_eq!(monitor["metadata"]["labels"]["release"], "main");
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], pod["metadata"]["labels"]);
    let container = &pod["spec"]["containers"][0];
    assert_eq!(monitor["spec"]["podMetricsEndpoints"][0]["port"], container["ports"][0]["name"]);
    assert_eq!(container["image"], concat!("localhost/netdrift:", env!("CARGO_PKG_VERSION")));

    let expressions = |file: &Value| -> Vec<Value> {
        let groups = file["groups"].as_array().unwrap().iter();
        let rules = groups.flat_map(|group| group["rules"].as_array().unwrap());
        rules
            .map(|rule| json!([rule["alert"], rule["record"], rule["expr"], rule["for"]]))
            .collect()
    };
    let rules = schema::yaml(&read("dashboards/alerts.yml"));
    assert_eq!(expressions(&find(&objects, "PrometheusRule")["spec"]), expressions(&rules[0]));
    let map = objects.iter().find(|own| own["metadata"]["labels"]["grafana_dashboard"] == "1");
    for name in ["fleet", "node"] {
        let shipped = read(&format!("dashboards/{name}.json"));
        assert_eq!(map.unwrap()["data"][format!("netdrift-{name}.json")], shipped);
    }
}

#[test]
fn rights_are_given_only_for_what_the_config_asks() {
    let rights = |arguments: &str| {
        let rules = objects(arguments).into_iter().flat_map(|own| own["rules"].as_array().cloned());
        rules
            .flatten()
            .map(|rule| format!("{} {}", rule["verbs"], rule["resources"]))
            .collect::<Vec<_>>()
    };
    let read = r#"["list","watch"] ["nodes"]"#;
    assert_eq!(rights("--set config.kubernetes=null"), [""; 0]);
    assert_eq!(rights(""), [read]);
    assert_eq!(
        rights("--set config.kubernetes.publish=true"),
        [read, r#"["patch"] ["nodes/status"]"#, r#"["create"] ["events"]"#]
    );
}

#[test]
fn an_upgrade_that_reuses_old_values_gets_the_user_and_the_policy_all_the_same() {
    let old = format!("{EVERYTHING} --set user=null,admissionPolicy=null,allow=null");
    assert_eq!(helm::render(&old), helm::render(EVERYTHING));
    assert!(
        !helm::render(&format!("{EVERYTHING} --set admissionPolicy=false")).contains("Admission")
    );
}

#[test]
fn a_folder_of_plugins_is_mounted_only_if_the_config_has_it_read() {
    for (arguments, expected) in [
        ("", None),
        ("--set config.require.cni_plugins={portmap}", Some("/opt/cni/bin")),
        ("--set config.require.cni_paths={/opt/x},hostFolders={/opt/x}", Some("/opt/x")),
    ] {
        let objects = objects(arguments);
        let volumes = &find(&objects, "DaemonSet")["spec"]["template"]["spec"]["volumes"];
        let paths =
            volumes.as_array().unwrap().iter().flat_map(|own| own["hostPath"]["path"].as_str());
        let plugins: Vec<&str> = paths.filter(|path| path.starts_with("/opt")).collect();
        assert_eq!(plugins, expected.as_slice());
        let config = text(&find(&objects, "ConfigMap")["data"]["config.toml"]);
        assert!(config.contains(&format!("cni_paths = {plugins:?}")), "{config}");
    }
}

#[test]
fn every_alert_links_to_the_runbook_that_the_values_name() {
    let rendered =
        helm::render(&format!("{EVERYTHING} --set prometheusRule.runbookUrl=https://wiki.test/a"));
    let alerts = read("dashboards/alerts.yml").matches("- alert:").count();
    assert_eq!(rendered.matches("https://wiki.test/a").count(), alerts);
    assert!(!rendered.contains("file:///"));
}

#[test]
fn a_cluster_that_may_have_an_old_cri_o_gets_no_seccomp_profile() {
    for (arguments, profile) in [
        ("--kube-version v1.33.9-gke.100", "Unconfined"),
        ("--kube-version v1.34.0-eks-1", "RuntimeDefault"),
        ("--kube-version 1.28.0 --set seccompProfile=RuntimeDefault", "RuntimeDefault"),
    ] {
        let objects = objects(arguments);
        let pod = &find(&objects, "DaemonSet")["spec"]["template"]["spec"];
        assert_eq!(pod["securityContext"]["seccompProfile"]["type"], profile);
    }
}

#[test]
fn a_mistyped_switch_is_refused_by_name() {
    let outcome = helm::template("--set podMonitor.enabled=yes").outcome();
    assert!(outcome.stderr.contains("PodMonitor is true, false or auto"), "{outcome:?}");
}
