use serde_json::json;

use super::Webhook;
use crate::{Node, Process, Run, eventually, http, tools};

/// An Alertmanager on a node's loopback, which passes every alert to a webhook at once.
pub struct Alertmanager {
    _process: Process,
    pub webhook: Webhook,
}

impl Alertmanager {
    pub const PORT: u16 = 9093;

    pub fn start(node: &Node) -> Self {
        // Debian's build reads its default template from the packaged path.
        node.overlay("/usr/share");
        let webhook = Webhook::start(node);
        let config = json!({
            "route": {
                "receiver": "test",
                "group_by": ["alertname"],
                "group_wait": "0s",
                "group_interval": "1s",
            },
            "receivers": [{"name": "test", "webhook_configs": [{"url": webhook.url()}]}],
        });
        let process = node
            .command(tools::find("prometheus-alertmanager"))
            .arg("--config.file")
            .arg(node.write("alertmanager/config.yml", config.to_string()))
            .arg("--storage.path")
            .arg(node.path("alertmanager/data"))
            .arg(format!("--web.listen-address=127.0.0.1:{}", Self::PORT))
            .arg("--cluster.listen-address=")
            .start();
        eventually("Alertmanager", || http::is_ok(node, Self::PORT, "/-/ready"));
        Self { _process: process, webhook }
    }
}
