//! `netdrift doctor`: each check with its result, cause and remedy.

use netdrift_tests::{Node, Privilege, Run, Value, text};

struct Report {
    code: Option<i32>,
    checks: Vec<Value>,
}

impl Report {
    fn on(node: &Node, config: &str) -> Self {
        let mut doctor = node.netdrift("doctor --json --config");
        let outcome = doctor.arg(node.write("doctor.toml", config)).outcome();
        let checks = outcome.json()["checks"].as_array().unwrap().clone();
        for check in checks.iter().filter(|check| check["result"] != "ok") {
            assert!(
                !text(&check["detail"]).is_empty() && !text(&check["fix"]).is_empty(),
                "{check}"
            );
        }
        Self { code: outcome.code, checks }
    }

    #[track_caller]
    fn assert(&self, name: &str, results: &[&str], details: &[&str]) {
        let check =
            self.checks.iter().find(|check| text(&check["name"]).to_lowercase().contains(name));
        let check = check.unwrap_or_else(|| panic!("no check {name}: {:#?}", self.checks));
        assert!(results.contains(&text(&check["result"])), "{check:#}");
        assert!(details.iter().all(|word| text(&check["detail"]).contains(word)), "{check:#}");
    }
}

#[test]
fn a_healthy_node_passes_and_shows_what_resolves_where() {
    let report = Report::on(
        &Node::with_uplinks(),
        r#"network = [{ name = "lan", cidr = "198.51.100.0/24" }]"#,
    );
    assert_eq!(report.code, Some(0), "{:#?}", report.checks);
    report.assert("ebpf", &["ok"], &[]);
    report.assert("bridge", &["ok"], &["available"]);
    report.assert("br_netfilter", &["ok", "warn"], &[]);
    report.assert("ipv4", &["ok"], &["wan0", "192.0.2.10"]);
    report.assert("ipv6", &["ok", "warn"], &[]);
    report.assert("lan", &["ok"], &["wan1", "198.51.100.10"]);
}

#[test]
fn a_network_that_matches_nothing_or_only_loopback_is_pointed_out() {
    let config = r#"network = [
        { name = "storage", cidr = "10.40.0.0/16" },
        { name = "private", cidr = "127.0.0.0/8" },
    ]"#;
    let report = Report::on(&Node::with_uplinks(), config);
    report.assert("storage", &["warn", "fail"], &["10.40.0.0/16"]);
    report.assert("private", &["warn"], &["loopback"]);
}

#[test]
fn a_default_network_on_the_container_bridge_is_shown_beside_the_real_egress() {
    let node = Node::with_uplinks();
    node.batch("link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0");
    let config = r#"network = [
        { name = "default", cidr = "172.16.0.0/12" },
        { name = "containers", cidr = "172.16.0.0/12" },
    ]"#;
    let report = Report::on(&node, config);
    report.assert("default", &["warn"], &["docker0", "192.0.2.10"]);
    report.assert("containers", &["ok"], &["docker0"]);
}

#[test]
fn a_missing_cni_plugin_fails() {
    let node = Node::with_uplinks();
    node.script("cni/bridge", "");
    let config = format!(
        "[require]\ncni_plugins = [\"bridge\", \"portmap\"]\ncni_paths = [{:?}]",
        node.path("cni")
    );
    let report = Report::on(&node, &config);
    assert_eq!(report.code, Some(1));
    report.assert("cni", &["fail"], &["portmap"]);
}

#[test]
fn no_way_out_is_pointed_out() {
    let report = Report::on(&Node::empty(), "");
    report.assert("ipv4", &["warn", "fail"], &[]);
    let fix =
        |name| report.checks.iter().find(|check| check["name"] == name).unwrap()["fix"].to_string();
    assert!(
        fix("egress ipv4").contains("ip route add")
            && fix("egress ipv6").contains("ip -6 route add")
    );
}

#[test]
fn what_is_not_checked_is_listed_with_the_reason() {
    let node = Node::with_uplinks();
    let config = node.write("doctor.toml", "ignore.sections = [\"dns\"]");
    let doctor = |json: &[&str]| {
        Privilege::NoCapabilities
            .netdrift(&node)
            .args(["doctor", "--config"])
            .arg(&config)
            .args(json)
            .succeed()
    };
    let skipped = doctor(&["--json"]).json()["skipped"].take();
    let names: Vec<_> =
        skipped.as_array().unwrap().iter().map(|check| text(&check["name"])).collect();
    assert_eq!(
        names,
        ["ebpf hooks", "ebpf as the service", "section dns", "networks", "nomad", "kubernetes"]
    );
    let printed = doctor(&[]).stdout;
    assert!(
        printed.lines().any(|line| line.starts_with("skip") && line.contains("ignore.sections")),
        "{printed}"
    );
}

#[test]
fn ebpf_is_tried_with_what_the_service_has() {
    let node = Node::with_uplinks();
    for (capabilities, result) in [("cap_syslog cap_perfmon cap_bpf", "ok"), ("cap_syslog", "warn")]
    {
        let unit = format!(
            "LoadState=loaded\nUser=netdrift\nLimitMEMLOCKSoft=8388608\n\
             AmbientCapabilities={capabilities}\nCapabilityBoundingSet={capabilities}"
        );
        node.script("bin/systemctl", &format!("echo '{unit}'"));
        let mut doctor = node.command("env");
        doctor.arg(format!("PATH={}", node.path("bin").display())).args([
            Node::NETDRIFT,
            "doctor",
            "--json",
            "--config",
        ]);
        let outcome = doctor.arg(node.write("doctor.toml", "")).succeed();
        let report = Report {
            code: outcome.code,
            checks: outcome.json()["checks"].as_array().unwrap().clone(),
        };
        report.assert("ebpf filter", &["ok"], &[]);
        report.assert("ebpf as the service", &[result], &["netdrift.service", "8192 KiB"]);
    }
}

#[test]
fn check_config_reads_the_standard_path_by_default() {
    let node = Node::empty();
    node.overlay("/etc");
    node.sh("mkdir -p /etc/netdrift; echo '[[accept]]' > /etc/netdrift/config.toml");
    let refusal = node.netdrift("check-config").outcome();
    assert!(refusal.code == Some(2) && refusal.stderr.contains("needs a `login`"), "{refusal:?}");
    node.sh("echo 'login = \"deploy\"' >> /etc/netdrift/config.toml");
    assert_eq!(
        node.netdrift("check-config").succeed().stdout,
        "/etc/netdrift/config.toml is valid.\n"
    );
}
