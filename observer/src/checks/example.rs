//! An example check, which only the unit tests list. Copy it to start a new one.
//!
//! It finds fault with a node whose config watches a link that does not exist.

use anyhow::{Result, ensure};

use super::interface::{Check, CheckType, Fault, Node};
use crate::model::facts::key::Key;
use crate::model::findings::FindingKey;
use crate::model::findings::kind::{Severity, Source};

pub const CHECK: CheckType = CheckType {
    source: Source::Kernel,
    kind: "watched_link_absent",
    next_step: "A watched link is not there. Make it, or take it out of the config.",
    open: || Box::new(WatchedLinks),
};

struct WatchedLinks;

impl Check for WatchedLinks {
    fn run(&mut self, Node { network, scope, .. }: &Node) -> Result<Vec<Fault>> {
        let names = || scope.watched_interfaces.iter().map(|pattern| pattern.as_str());
        ensure!(!names().any(|name| name.contains('*')), "a pattern names no one link");
        let fault = |name: &str| {
            let message = format!("Link {name} is watched, and is not there. Make it.");
            Fault::new(
                FindingKey::Fact(Key::Link(name.into())),
                Severity::Warning,
                name.into(),
                message,
            )
        };
        Ok(names().filter(|name| network.link_named(name).is_none()).map(fault).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::daemon::fixture::Daemon;

    #[test]
    fn one_file_and_one_line_make_a_check_that_fires_no_other_alert() {
        let folder = tempfile::tempdir().unwrap();
        let start = |watched: &str| {
            Daemon::start_with(
                folder.path(),
                "'greeting'",
                &format!("watch.interfaces = [{watched}]"),
            )
        };
        let daemon = start("'no-such-link'");
        let finding = daemon.status()["findings"][0].take();
        assert_eq!(
            [&finding["source"], &finding["kind"], &finding["subject"]],
            ["kernel", "watched_link_absent", "no-such-link"]
        );
        let open = |kind: &str| {
            daemon
                .series("netdrift_kernel_findings", &format!(r#"kind="{kind}",severity="warning""#))
        };
        assert!(open("watched_link_absent").ends_with(" 1"));
        assert!(open("address_duplicate").ends_with(" 0"));

        // No shipped rule selects the findings of all checks together.
        let rules = include_str!("../../../dashboards/alerts.yml");
        for selector in rules.split("netdrift_").filter_map(|rest| rest.split_once('}')) {
            match selector.0.split_once('{') {
                Some(("kernel_findings", labels)) => assert!(labels.contains("kind="), "{labels}"),
                Some(("findings", labels)) => {
                    assert!(labels.contains("source=") && !labels.contains("kernel"), "{labels}")
                }
                _ => {}
            }
        }

        // It is never baselined.
        assert_eq!(daemon.accept()["left"][0]["kind"], "watched_link_absent");
        drop(daemon);

        // A check that fails keeps its findings, and the network still counts as read.
        let daemon = start("'no-such-*'");
        let status = daemon.status();
        assert_eq!(status["findings"][0]["since"], finding["since"]);
        let why = "cannot check for watched_link_absent: a pattern names no one link";
        assert_eq!(status["checks"]["kernel"]["error"], why);
        daemon.series("netdrift_shape_info", "fleet_group");
        drop(daemon);

        assert_eq!(start("").status()["findings"], json!([]));
    }
}
