//! Every config that was written for the release is still valid.

use std::collections::BTreeSet;
use std::fs;

use netdrift_tests::{Daemon, Node, Outcome, Run};

use super::builds::Build;
use super::compare::assert_none_lost;
use super::release;

/// Only checked, never run. The test holds it against the keys that the release lists.
const EVERY_KEY: &str = r#"
[debounce]
quiet = "250ms"
max = "1m30s"
[baseline]
settle = "7d"
accept_after = "never"
[ignore]
interfaces = ["tun[0-9]", "veth*"]
addresses = ["198.51.100.7/24", "2001:db8::1"]
tables = [52]
[watch]
interfaces = ["app?"]
routes = ["10.0.0.0/8"]
[require]
bridge = true
cni_plugins = ["portmap"]
cni_paths = ["/opt/cni/bin"]
[[network]]
name = "uplink"
interface = "eth0"
cidr = "192.0.2.0/24"
[[floating]]
name = "ingress"
address = "192.0.2.100"
mode = "exclusive"
[[action]]
name = "notify"
command = ["true"]
timeout = "30s"
min_interval = "1s"
devices = ["eth0"]
networks = ["uplink"]
[nomad]
address = "https://127.0.0.1:4646"
token_file = "/run/nomad/token"
ca_file = "/run/nomad/ca.pem"
cert_file = "/run/nomad/client.pem"
key_file = "/run/nomad/client.key"
publish_meta = true
reload_command = ["true"]
restart_command = ["true"]
jitter = "30s"
"#;

fn check(node: &Node, config: &str) -> Outcome {
    node.netdrift("check-config").arg(node.write("checked.toml", config)).outcome()
}

#[track_caller]
fn assert_valid_in_both_builds(configs: &[String]) {
    for build in [Build::Release, Build::Present] {
        let node = build.node();
        for config in configs {
            let outcome = check(&node, config);
            assert_eq!(outcome.code, Some(0), "{build:?} refuses:\n{config}\n{}", outcome.stderr);
        }
    }
}

/// The keys that the refusal of an unknown one offers instead.
fn offered_keys(refusal: &str) -> BTreeSet<String> {
    let (_, offer) = refusal.split_once("expected ").expect(refusal);
    let offer = offer.split(['\n', ';']).next().unwrap().trim_start_matches("one of ");
    let words = offer.split([' ', ',', '`']).filter(|word| !["", "or"].contains(word));
    words.map(str::to_owned).collect()
}

#[test]
fn every_key_is_still_accepted() {
    let node = Build::Release.node();
    let keys_after =
        |header: &str| offered_keys(&check(&node, &format!("{header}\nzzz = 1")).stderr);
    let (mut sections, mut released, mut used) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut header = "";
    for line in EVERY_KEY.trim().lines() {
        if let Some((key, _)) = line.split_once(" = ") {
            used.insert(format!("{header} {key}"));
        } else {
            header = line;
            sections.insert(header.trim_matches(['[', ']']).to_owned());
            released.extend(keys_after(header).iter().map(|key| format!("{header} {key}")));
        }
    }
    assert_eq!(sections, keys_after(""));
    assert_eq!(used, released);

    assert_valid_in_both_builds(&[EVERY_KEY.to_owned()]);
}

#[test]
fn the_shipped_config_and_every_documented_one_are_still_valid() {
    let shipped = release::read("deploy/config.toml");
    let uncommented = shipped.lines().map(|line| match line.strip_prefix('#') {
        Some(setting) if !setting.starts_with(' ') => format!("{setting}\n"),
        _ => format!("{line}\n"),
    });
    let mut configs = vec![uncommented.collect(), shipped.clone()];
    for page in release::source().join("docs").read_dir().unwrap() {
        let page = fs::read_to_string(page.unwrap().path()).unwrap_or_default();
        let blocks = page.split("```toml\n").skip(1);
        configs.extend(blocks.map(|block| block.split("```").next().unwrap().to_owned()));
    }
    assert!(configs.iter().any(|config| config.contains("cilium_host")), "no recipe was found");

    assert_valid_in_both_builds(&configs);
}

#[test]
fn every_key_of_the_web_config_is_still_known() {
    for (probe, known) in
        [("zzz: 1\n", "basic_auth_users"), ("tls_server_config:\n  zzz: 1\n", "cert_file")]
    {
        let [old, new] = [Build::Release, Build::Present].map(|build| {
            let node = build.node();
            let daemon = Daemon::on(&node).arg("--web.config.file");
            offered_keys(&daemon.arg(node.write("web.yml", probe)).outcome().stderr)
        });
        assert!(old.contains(known), "{old:?}");
        assert_none_lost("keys of the web config", &old, &new);
    }
}
