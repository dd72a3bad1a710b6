use std::fs;

use serde_json::json;

use super::Webhook;
use crate::{Node, Process, Run, eventually, http, paths, tools};

/// An Alertmanager on a node's loopback, which passes every alert to a webhook at once.
pub struct Alertmanager {
    _process: Process,
    pub webhook: Webhook,
}

impl Alertmanager {
    pub const PORT: u16 = 9093;

    pub fn start(node: &Node) -> Self {
        Self::with_config(node, |url| {
            let route = json!({"receiver": "test", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"});
            json!({"route": route, "receivers": [{"name": "test", "webhook_configs": [{"url": url}]}]}).to_string()
        })
    }

    /// Starts an Alertmanager with the routes of the shipped example, and with its waits shortened
    /// to `wait`.
    pub fn shipped(node: &Node, wait: &str) -> Self {
        let example = fs::read_to_string(paths::workspace().join("deploy/alertmanager.yml"));
        Self::with_config(node, |url| {
            let shortened = |line: &str| match line.split_once(':') {
                Some((key, _)) if ["group_wait", "group_interval"].contains(&key.trim()) => {
                    format!("{key}: {wait}\n")
                }
                _ => line.replace("http://127.0.0.1:5001/", url) + "\n",
            };
            example.expect("the shipped example").lines().map(shortened).collect()
        })
    }

    /// Starts an Alertmanager with the config that `config` makes from the webhook's URL.
    fn with_config(node: &Node, config: impl FnOnce(&str) -> String) -> Self {
        // Debian's build reads its default template from the packaged path.
        node.overlay("/usr/share");
        let webhook = Webhook::start(node);
        let config = config(&webhook.url());
        let process = node
            .command(tools::find("prometheus-alertmanager"))
            .arg("--config.file")
            .arg(node.write("alertmanager/config.yml", config))
            .arg("--storage.path")
            .arg(node.path("alertmanager/data"))
            .arg(format!("--web.listen-address=127.0.0.1:{}", Self::PORT))
            .arg("--cluster.listen-address=")
            .start();
        eventually("Alertmanager", || http::is_ok(node, Self::PORT, "/-/ready"));
        Self { _process: process, webhook }
    }
}
