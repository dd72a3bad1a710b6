//! Renders the shipped Helm chart.

use std::path::PathBuf;
use std::process::Command;

use crate::{Run, paths, tools};

pub fn chart() -> PathBuf {
    paths::workspace().join("deploy/kubernetes/chart")
}

/// `helm template`, for the release `netdrift` in the namespace of that name.
pub fn template(arguments: &str) -> Command {
    let mut helm = tools::command(tools::find("helm"));
    helm.args(["template", "netdrift", "--namespace=netdrift"]).arg(chart());
    helm.args(arguments.split_whitespace()).env("KUBECONFIG", "/dev/null");
    helm
}

#[track_caller]
pub fn render(arguments: &str) -> String {
    template(arguments).succeed().stdout
}

/// The shell command that an alert gives for running `command` in the release's pod on a node.
pub fn kubectl_exec(node: &str, command: &str) -> String {
    let pod = format!("-l app.kubernetes.io/name=netdrift --field-selector spec.nodeName={node}");
    format!(
        "kubectl -n netdrift exec $(kubectl -n netdrift get pod {pod} -o name) -c netdrift -- {command}"
    )
}
