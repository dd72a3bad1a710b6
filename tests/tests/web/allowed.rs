//! Who may connect, on a node with a public address.

use std::net::{IpAddr, SocketAddr};

use netdrift_tests::pki::Authority;
use netdrift_tests::{Daemon, Launch, Node, Run, Switch, eventually};

use super::secured::{MUTUAL_TLS, PASSWORD, TLS, USERS};

const PUBLIC: [&str; 2] = ["203.0.113.7", "2001:db8:7::7"];
const PRIVATE: [&str; 6] =
    ["10.1.2.3", "172.31.0.3", "192.168.0.3", "100.127.0.3", "169.254.0.3", "fd00::3"];

/// A node whose gateway has every client's address.
struct Host {
    gateway: Switch,
    node: Node,
}

impl Host {
    fn new() -> Self {
        let gateway = Switch::new("192.0.2.1/24");
        let (node, _) = gateway.add_node("192.0.2.10/24");
        gateway.node.ip("addr add 2001:db8::1/64 dev br0 nodad");
        for client in PUBLIC.iter().chain(&PRIVATE) {
            gateway.node.ip(&format!("addr add {client} dev lo"));
        }
        node.batch(
            "addr add 2001:db8::10/64 dev eth0 nodad
             route add default via 192.0.2.1
             route add default via 2001:db8::1",
        );
        Self { gateway, node }
    }

    fn start(&self, launch: Launch) -> Daemon {
        let daemon = launch.spawn();
        eventually("the daemon", || daemon.cli("status").outcome().code == Some(0));
        daemon
    }

    /// Asks from `client`, and returns the body followed by the status.
    fn ask(&self, client: &str, scheme: &str, path: &str, options: &[&str]) -> String {
        let server = if client.contains(':') { "2001:db8::10" } else { "192.0.2.10" };
        let server = SocketAddr::new(server.parse::<IpAddr>().unwrap(), Daemon::PORT);
        let mut curl = self.gateway.node.command("curl");
        curl.args(["-q", "--insecure", "--noproxy", "*", "--write-out", "%{http_code}"]);
        curl.args(["--interface", client]).args(options).arg(format!("{scheme}://{server}{path}"));
        curl.outcome().stdout
    }
}

#[track_caller]
fn assert_refused(answer: &str) {
    assert!(answer.ends_with("403") && answer.contains("--web.allow"), "{answer}");
    assert!(!answer.contains("192.0.2"), "{answer}");
}

#[test]
fn a_public_client_is_refused_by_the_flags_name_and_private_ones_and_the_node_are_not() {
    let host = Host::new();
    // A transparent proxy's route makes no client the node itself.
    host.node.ip("route add local default dev lo table 100");
    let daemon = host.start(Daemon::on(&host.node));
    for client in PUBLIC {
        for path in ["/", "/metrics", "/-/ready"] {
            assert_refused(&host.ask(client, "http", path, &[]));
        }
        daemon.wait_for_line(&["refused a request from", client, "--web.allow"]);
    }
    for client in PRIVATE {
        assert!(host.ask(client, "http", "/metrics", &[]).ends_with("200"), "{client}");
    }
    for own in ["192.0.2.10", "[2001:db8::10]"] {
        let url = format!("http://{own}:{}/metrics", Daemon::PORT);
        host.node.command("curl").args(["-q", "-f", "--noproxy", "*", &url]).succeed();
    }
}

#[test]
fn the_changelogs_step_lets_a_public_client_in_and_no_other() {
    let (_, step) =
        include_str!("../../../CHANGELOG.md").split_once("`ARGS=\"--web.allow").unwrap();
    let step = format!("--web.allow{}", step.split('"').next().unwrap());
    let host = Host::new();
    let mut daemon = host.start(Daemon::on(&host.node).arg(step));
    assert!(host.ask(PUBLIC[0], "http", "/metrics", &[]).ends_with("200"));
    assert_refused(&host.ask(PUBLIC[1], "http", "/metrics", &[]));
    daemon.stop();

    let _daemon = host.start(Daemon::on(&host.node).allow("203.0.113.1/24").allow("2001:db8::/32"));
    for client in PUBLIC {
        assert!(host.ask(client, "http", "/metrics", &[]).ends_with("200"), "{client}");
    }
    let refusal = host.node.netdrift("run --web.allow prometheus").outcome();
    assert!(refusal.code == Some(2) && refusal.stderr.contains("prometheus"), "{refusal:?}");
}

#[test]
fn only_a_web_config_that_demands_a_password_or_a_certificate_opens_the_port() {
    let host = Host::new();
    let authority = Authority::new(host.node.path("pki"));
    authority.issue("server");
    authority.issue("client");
    let [certificate, key] =
        ["client.crt", "client.key"].map(|name| authority.path(name).display().to_string());
    let login = format!("prometheus:{PASSWORD}");
    let credentials = ["--user", &login, "--cert", &certificate, "--key", &key];
    let optional = MUTUAL_TLS.replace("RequireAndVerifyClientCert", "VerifyClientCertIfGiven");
    for (config, scheme, authenticates) in [
        ("", "http", false),
        (TLS, "https", false),
        (&optional, "https", false),
        (USERS, "http", true),
        (MUTUAL_TLS, "https", true),
    ] {
        let file = host.node.write("pki/web.yml", config);
        let mut daemon = host.start(Daemon::on(&host.node).arg("--web.config.file").arg(file));
        let answer = host.ask(PUBLIC[0], scheme, "/metrics", &credentials);
        match authenticates {
            true => assert!(answer.ends_with("200"), "{config}{answer}"),
            false => assert_refused(&answer),
        }
        assert!(!host.ask(PUBLIC[0], scheme, "/metrics", &[]).ends_with("200"), "{config}");
        assert_eq!(daemon.stop_and_read_stderr().contains("authenticates nobody"), !authenticates);
    }
}
