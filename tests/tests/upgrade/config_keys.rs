//! Every config that was written for an earlier release is still valid.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use netdrift_tests::{Daemon, Node, Outcome, Run};

use super::compare::assert_none_lost;
use super::release::{Release, manual, read};

/// A config that sets each of the release's keys. It is only checked, and never run.
const EVERY_KEY: &str = "every-key.toml";
/// The config that the release shipped, and each one in its manual.
const EXAMPLES: &str = "example-configs.txt";
const EXAMPLE_SEPARATOR: &str = "-----\n";
const WEB_CONFIG_KEYS: &str = "web-config-keys.txt";

pub fn record(release: &Release, source: &Path) {
    let node = Node::empty();
    assert_has_every_key(&node, &read(release.interface_file(EVERY_KEY)));
    fs::write(release.interface_file(EXAMPLES), examples(source).join(EXAMPLE_SEPARATOR)).unwrap();
    assert_configs_are_valid(&node, release);
    release.write_list(WEB_CONFIG_KEYS, &web_config_keys(&node));
}

fn check(node: &Node, config: &str) -> Outcome {
    node.netdrift("check-config").arg(node.write("checked.toml", config)).outcome()
}

#[track_caller]
fn assert_configs_are_valid(node: &Node, release: &Release) {
    let [every_key, examples] = [EVERY_KEY, EXAMPLES].map(|f| read(release.interface_file(f)));
    for config in examples.split(EXAMPLE_SEPARATOR).chain([every_key.as_str()]) {
        let outcome = check(node, config);
        assert_eq!(outcome.code, Some(0), "refused:\n{config}\n{}", outcome.stderr);
    }
}

/// The keys that the refusal of an unknown one offers instead.
fn offered_keys(refusal: &str) -> BTreeSet<String> {
    let (_, offer) = refusal.split_once("expected ").expect(refusal);
    let offer = offer.split(['\n', ';']).next().unwrap().trim_start_matches("one of ");
    let words = offer.split([' ', ',', '`']).filter(|word| !["", "or"].contains(word));
    words.map(str::to_owned).collect()
}

/// Holds a config against the sections and keys that the node's binary offers.
fn assert_has_every_key(node: &Node, config: &str) {
    let keys_after =
        |header: &str| offered_keys(&check(node, &format!("{header}\nzzz = 1")).stderr);
    let (mut sections, mut offered, mut used) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut header = "";
    for line in config.lines() {
        if let Some((key, _)) = line.split_once(" = ") {
            used.insert(format!("{header} {key}"));
        } else {
            header = line;
            sections.insert(header.trim_matches(['[', ']']).to_owned());
            offered.extend(keys_after(header).iter().map(|key| format!("{header} {key}")));
        }
    }
    assert_eq!(sections, keys_after(""));
    assert_eq!(used, offered);
}

/// A checkout's shipped config, as it is and with its settings uncommented, and those in its manual.
fn examples(checkout: &Path) -> Vec<String> {
    let shipped = read(checkout.join("deploy/config.toml"));
    let settings = shipped.lines().filter_map(|line| line.strip_prefix('#'));
    let settings = settings.filter(|line| !line.is_empty() && !line.starts_with(' '));
    let mut configs = vec![settings.map(|line| format!("{line}\n")).collect(), shipped.clone()];
    for page in manual(checkout).values() {
        let blocks = page.split("```toml\n").skip(1);
        configs.extend(blocks.map(|block| block.split("```").next().unwrap().to_owned()));
    }
    assert!(configs.iter().any(|config| config.contains("vxlan.calico")), "no recipe was found");
    configs
}

/// The keys at the top of the web config, and those under `tls_server_config`.
fn web_config_keys(node: &Node) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for (prefix, probe) in
        [("", "zzz: 1\n"), ("tls_server_config.", "tls_server_config:\n  zzz: 1\n")]
    {
        let daemon = Daemon::on(node).arg("--web.config.file").arg(node.write("web.yml", probe));
        let offered = offered_keys(&daemon.outcome().stderr);
        keys.extend(offered.iter().map(|key| format!("{prefix}{key}")));
    }
    assert!(keys.contains("basic_auth_users") && keys.contains("tls_server_config.cert_file"));
    keys
}

#[test]
fn every_key_and_every_shipped_or_documented_config_is_still_accepted() {
    let node = Node::empty();
    for release in Release::all() {
        assert_configs_are_valid(&node, &release);
    }
}

#[test]
fn every_key_of_the_web_config_is_still_known() {
    let today = web_config_keys(&Node::empty());
    for release in Release::all() {
        assert_none_lost("keys of the web config", &release.list(WEB_CONFIG_KEYS), &today);
    }
}
