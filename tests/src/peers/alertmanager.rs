use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::Webhook;
use crate::{Node, Process, Run, eventually, eventually_within, http, paths, text, tools};

/// With the shipped waits, a warning takes up to four minutes to arrive.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// An Alertmanager on a node's loopback, with a webhook that receives all that it sends.
pub struct Alertmanager {
    _process: Process,
    pub webhook: Webhook,
}

/// What a person gets from one of the shipped receivers.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub is_page: bool,
    pub is_resolved: bool,
    /// The pager's key of the incident. It rings only for a key that it does not have open.
    pub incident: Option<String>,
    pub text: String,
}

impl Alertmanager {
    pub const PORT: u16 = 9093;

    /// Starts an Alertmanager that passes every alert on at once.
    pub fn start(node: &Node) -> Self {
        let route = json!({"receiver": "test", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"});
        let receiver = json!({"name": "test", "webhook_configs": [{"url": Webhook::URL}]});
        let config = json!({"route": route, "receivers": [receiver]}).to_string();
        Self::with_file(node, &node.write("alertmanager/config.yml", config))
    }

    /// Starts an Alertmanager with the shipped config and templates. `wait` may shorten each of the
    /// config's `group_wait` and `group_interval`.
    pub fn shipped(node: &Node, wait: impl Fn(&str) -> String) -> Self {
        let read = |name: &str| {
            fs::read_to_string(paths::workspace().join("deploy").join(name))
                .expect("a shipped file")
        };
        let shortened = |line: &str| match line.split_once(':') {
            Some((key, time)) if ["group_wait", "group_interval"].contains(&key.trim()) => {
                format!("{key}: {}\n", wait(time.trim()))
            }
            _ => format!("{line}\n"),
        };
        node.write("alertmanager/alertmanager.tmpl", read("alertmanager.tmpl"));
        let config: String = read("alertmanager.yml").lines().map(shortened).collect();
        Self::with_file(node, &node.write("alertmanager/config.yml", config))
    }

    pub fn with_file(node: &Node, config: &Path) -> Self {
        // Debian's build reads its default template from the packaged path.
        node.overlay("/usr/share");
        let webhook = Webhook::start(node);
        let process = node
            .command(tools::find("prometheus-alertmanager"))
            .arg("--config.file")
            .arg(config)
            .arg("--storage.path")
            .arg(node.path("alertmanager/data"))
            .arg(format!("--web.listen-address=127.0.0.1:{}", Self::PORT))
            .arg("--cluster.listen-address=")
            .start();
        eventually("Alertmanager", || http::is_ok(node, Self::PORT, "/-/ready"));
        Self { _process: process, webhook }
    }

    /// All that the shipped receivers have sent so far.
    pub fn messages(&self) -> Vec<Message> {
        let message = |body: Value| match body["event_action"].as_str() {
            Some(action) => Message {
                is_page: true,
                is_resolved: action == "resolve",
                incident: Some(text(&body["dedup_key"]).to_owned()),
                text: text(&body["payload"]["summary"]).to_owned(),
            },
            None => Message {
                is_page: false,
                is_resolved: text(&body["attachments"][0]["title"]).starts_with("[resolved]"),
                incident: None,
                text: text(&body["attachments"][0]["text"]).to_owned(),
            },
        };
        self.webhook.notifications().into_iter().map(message).collect()
    }

    /// Waits until `count` messages have been sent, asserts that there are no more, and returns the last.
    #[track_caller]
    pub fn wait_for_message(&self, count: usize) -> Message {
        let mut all = eventually_within(LONGEST_WAIT, &format!("message {count}"), || {
            Some(self.messages()).filter(|all| all.len() >= count)
        });
        assert_eq!(all.len(), count, "{all:#?}");
        all.remove(count - 1)
    }
}
