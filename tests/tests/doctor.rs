//! `netdrift doctor`: each check with its result, cause and remedy.

use std::env;
use std::process::Command;

use netdrift_tests::{Node, Privilege, Run, Value, text};

struct Report {
    code: Option<i32>,
    checks: Vec<Value>,
}

impl Report {
    fn on(node: &Node, config: &str) -> Self {
        Self::run(node.netdrift("doctor --json --config"), node, config)
    }

    /// Runs doctor without capabilities, which saves the time that it takes to try the eBPF hooks.
    fn unprivileged(node: &Node, config: &str) -> Self {
        let mut doctor = Privilege::NoCapabilities.netdrift(node);
        doctor.args(["doctor", "--json", "--config"]);
        Self::run(doctor, node, config)
    }

    fn run(mut doctor: Command, node: &Node, config: &str) -> Self {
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
fn a_missing_or_dead_default_route_is_a_warning_that_says_so() {
    let node = Node::with_uplinks();
    node.ip("addr add 2001:db8:1::20/64 dev wan0 nodad valid_lft 600 preferred_lft 600");
    Report::unprivileged(&node, "").assert("egress ipv6", &["warn"], &["no usable default route"]);
    node.ip("-6 route add default via 2001:db8:1::1");
    for lose in ["route del default", "route add unreachable default"] {
        node.ip(lose);
        let report = Report::unprivileged(&node, "");
        report.assert("egress ipv4", &["warn"], &["no usable default route"]);
        report.assert("egress ipv6", &["ok"], &["wan0"]);
    }
    node.batch("addr flush dev wan1\naddr del 192.0.2.10/24 dev wan0");
    node.batch("link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0");
    Report::unprivileged(&node, "").assert("egress ipv4", &["ok"], &["no default route"]);
    node.ip("link set sw0 down");
    Report::unprivileged(&node, "").assert("egress ipv6", &["warn"], &["wan0", "no carrier"]);
}

#[test]
fn a_name_in_the_config_that_matches_nothing_is_pointed_out() {
    let node = Node::with_uplinks();
    let config = r#"
        watch.interfaces = ["wan1@sw1", "wan1,wan0", "wan*"]
        watch.resolv_conf = "/etc/resolve.conf"
        ignore.interfaces = ["^wan.*$"]
        ignore.renumbering = ["wna0"]
        ignore.sysctls = ["net.ipv4.ip_foward", "net.ipv4.conf.*.rp_filter"]
        action = [{ command = ["true"], devices = ["wan0:1"] }]
        accept = [{ login = "rooot" }, { login = "root" }, { login = "54321" }]"#;
    let report = Report::unprivileged(&node, config);
    let unmatched = report.checks.iter().filter(|check| text(&check["detail"]).contains("matches"));
    let unmatched: Vec<&Value> = unmatched.collect();
    let expected = [
        ("interface ^wan.*$", "no regular expression"),
        ("interface wna0", "did you mean `wan0`"),
        ("interface wan1@sw1", "write `wan1`"),
        ("interface wan1,wan0", "by itself"),
        ("interface wan0:1", "write `wan0`"),
        ("sysctl net.ipv4.ip_foward", "ignore.sysctls"),
        ("resolv_conf", "watch.resolv_conf"),
        ("login rooot", "accept.login"),
    ];
    assert_eq!(unmatched.len(), expected.len(), "{unmatched:#?}");
    for (check, (name, fix)) in unmatched.into_iter().zip(expected) {
        assert!(check["name"] == name && text(&check["fix"]).contains(fix), "{check}");
        assert_eq!(check["result"], "warn");
    }
    let other_file = Report::unprivileged(&node, "watch.resolv_conf = '/etc/passwd'");
    other_file.assert("resolv_conf", &["warn"], &["no name server"]);

    let checked = node.netdrift("check-config").arg(node.write("typos.toml", config)).succeed();
    assert_eq!(checked.stderr.matches("may match nothing").count(), 4, "{checked:?}");
    let waited = node.netdrift("wait --interface wan1@sw1 --timeout 0").outcome();
    assert!(waited.stderr.contains("write `wan1`"), "{waited:?}");
}

#[test]
fn a_unit_in_which_no_process_can_run_is_pointed_out() {
    let node = Node::with_uplinks();
    let config = node.write("doctor.toml", "accept = [{ unit = 'sshd' }]");
    for (id, state, warning) in [
        ("sshd.service", "loaded", None),
        ("sshd.service", "not-found", Some("no such unit")),
        ("ssh.service", "loaded", Some("run in ssh.service")),
        ("sshd.timer", "loaded", Some("no service")),
    ] {
        node.script("bin/systemctl", &format!("echo Id={id}; echo LoadState={state}"));
        let mut doctor = Privilege::NoCapabilities.netdrift(&node);
        let path = format!("{}:{}", node.path("bin").display(), env::var("PATH").unwrap());
        let printed = doctor.env("PATH", path).args(["doctor", "--config"]).arg(&config).succeed();
        let line = printed.stdout.lines().find(|line| line.contains("unit sshd"));
        assert_eq!(line.is_some(), warning.is_some(), "{printed:?}");
        assert!(line.unwrap_or_default().contains(warning.unwrap_or_default()), "{printed:?}");
    }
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
