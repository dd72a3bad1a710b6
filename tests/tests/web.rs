//! The HTTP server: where it listens, TLS, passwords, and clients that hog it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use netdrift_tests::peers::Prometheus;
use netdrift_tests::pki::Authority;
use netdrift_tests::{Daemon, Node, Outcome, Run, Value, eventually, http, json, patience};
use rustix::process::{Resource, getrlimit, setrlimit};

const PASSWORD: &str = "correct horse";
const USERS: &str = "basic_auth_users:\n  prometheus: $2b$10$jqbr1.k/FL.8I9ioJDKdjenIXvXN4qIg57yjUgx5b3JTqg1bIN.FC\n";
const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
const MUTUAL_TLS: &str = include_str!("../../deploy/web.yml");

/// A daemon whose web config is beside the files of `ours`.
struct Secured {
    daemon: Daemon,
    ours: Authority,
    node: Node,
}

impl Secured {
    fn start(web_config: &str) -> Self {
        let node = Node::with_uplinks();
        let ours = Authority::new(node.path("ours"));
        ours.issue("server");
        ours.issue("client");
        let daemon = Daemon::on(&node)
            .arg("--web.config.file")
            .arg(node.write("ours/web.yml", web_config))
            .spawn();
        let secured = Self { daemon, ours, node };
        eventually("a scrape", || secured.scrape(&secured.ours, &[]).code == Some(0));
        secured
    }

    /// With the right certificate and password, trusting `trusted`.
    fn scrape(&self, trusted: &Authority, arguments: &[&str]) -> Outcome {
        let mut curl = self.node.command("curl");
        curl.args(["--disable", "--fail", "--no-progress-meter", "--max-time", "30"])
            .args(["--user", &format!("prometheus:{PASSWORD}")])
            .arg("--cacert")
            .arg(trusted.path("ca.crt"))
            .arg("--cert")
            .arg(self.ours.path("client.crt"))
            .arg("--key")
            .arg(self.ours.path("client.key"))
            .args(arguments)
            .arg(format!("https://127.0.0.1:{}/metrics", Daemon::PORT))
            .outcome()
    }

    /// Prometheus's account of its first scrape.
    fn scraped_by_prometheus(&self, client: Option<&Authority>, password: &str) -> Value {
        let mut job = json!({
            "job_name": "netdrift",
            "scheme": "https",
            "scrape_interval": "3s",
            "tls_config": {"ca_file": self.ours.path("ca.crt")},
            "basic_auth": {"username": "prometheus", "password": password},
            "static_configs": [{"targets": [format!("127.0.0.1:{}", Daemon::PORT)]}],
        });
        if let Some(client) = client {
            job["tls_config"]["cert_file"] = json!(client.path("client.crt"));
            job["tls_config"]["key_file"] = json!(client.path("client.key"));
        }
        let prometheus = Prometheus::with_job(&self.node, &job, "groups: []");
        let target = eventually("a scrape", || {
            let target = prometheus.api("targets")["activeTargets"][0].clone();
            (target["health"] == "up" || target["health"] == "down").then_some(target)
        });
        let stored = prometheus.query("netdrift_fingerprint_info").len();
        assert_eq!(stored, usize::from(target["health"] == "up"), "{target}");
        target
    }
}

/// Opens 1,000 connections that each send `bytes`, and then neither send nor read.
fn crowd(node: &Node, bytes: &[u8]) -> Vec<TcpStream> {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    let join = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", Daemon::PORT)).unwrap();
        // It may have been evicted already.
        let _ = stream.write_all(bytes);
        stream
    };
    node.enter(|| (0..1000).map(join).collect())
}

/// `scrape` must work during each crowd, while the daemon's memory and descriptors stay bounded.
fn withstands_crowds(daemon: &Daemon, behaviours: &[&[u8]], scrape: impl Fn() -> bool) {
    let descriptors = format!("/proc/{}/fd", daemon.process.pid());
    let open = || fs::read_dir(&descriptors).unwrap().count();
    let (heap_before, open_before) = (daemon.heap_kib(), open());
    for (round, bytes) in behaviours.iter().chain(behaviours).enumerate() {
        let _crowd = crowd(daemon.node(), bytes);
        assert!(scrape(), "round {round}");
        assert!(open() < open_before + 80, "round {round}: {} open", open());
        let growth = daemon.heap_kib().saturating_sub(heap_before);
        println!("round {round}: {growth} KiB more");
        assert!(growth < 5 * 1024, "round {round}: {growth} KiB more");
    }
}

#[test]
fn prometheus_scrapes_over_mutual_tls_with_a_password() {
    let server = Secured::start(&format!("{MUTUAL_TLS}{USERS}"));
    let target = server.scraped_by_prometheus(Some(&server.ours), PASSWORD);
    assert_eq!(target["health"], "up", "{target}");
}

#[test]
fn prometheus_is_refused_with_a_wrong_password() {
    let server = Secured::start(&format!("{MUTUAL_TLS}{USERS}"));
    let target = server.scraped_by_prometheus(Some(&server.ours), "wrong horse");
    assert!(target["lastError"].to_string().contains("401"), "{target}");
}

#[test]
fn prometheus_is_refused_without_a_certificate() {
    let server = Secured::start(MUTUAL_TLS);
    let target = server.scraped_by_prometheus(None, PASSWORD);
    assert_eq!(target["health"], "down", "{target}");
    assert!(http::get(&server.node, Daemon::PORT, "/metrics").is_err());
}

#[test]
fn a_strangers_certificate_is_refused_also_where_none_is_required() {
    for mode in ["RequireAndVerifyClientCert", "VerifyClientCertIfGiven"] {
        let server = Secured::start(&MUTUAL_TLS.replace("RequireAndVerifyClientCert", mode));
        let theirs = Authority::new(server.node.path("theirs"));
        theirs.issue("client");
        for file in ["client.crt", "client.key"] {
            fs::copy(theirs.path(file), server.ours.path(file)).unwrap();
        }
        let refused = server.scrape(&server.ours, &[]);
        assert_ne!(refused.code, Some(0), "{mode}");
        assert_eq!(refused.stdout, "", "{mode}");
    }
}

#[test]
fn a_renewed_certificate_applies_once_its_key_has_arrived() {
    let server = Secured::start(TLS);
    let next = Authority::new(server.node.path("next"));
    next.issue("server");
    let renew = |file| fs::rename(next.path(file), server.ours.path(file)).unwrap();

    renew("server.crt");
    assert_eq!(server.scrape(&server.ours, &[]).code, Some(0));
    server.daemon.wait_for_line(&["is not the key of"]);
    renew("server.key");
    assert_eq!(server.scrape(&next, &[]).code, Some(0));
    assert_ne!(server.scrape(&server.ours, &[]).code, Some(0));
}

#[test]
fn min_version_shuts_older_clients_out() {
    for (setting, accepted) in [("", true), ("  min_version: TLS13\n", false)] {
        let server = Secured::start(&format!("{TLS}{setting}"));
        let outcome = server.scrape(&server.ours, &["--tls-max", "1.2"]);
        assert_eq!(outcome.code == Some(0), accepted, "{outcome:?}");
    }
}

#[test]
fn a_key_that_is_not_implemented_stops_the_start() {
    let node = Node::empty();
    let file = node.write("web.yml", format!("{TLS}  cipher_suites: []\n"));
    let outcome = Daemon::on(&node).arg("--web.config.file").arg(file).outcome();
    assert_eq!(outcome.code, Some(2));
    assert!(outcome.stderr.contains("cipher_suites"), "{outcome:?}");
}

#[test]
fn a_thousand_idle_or_slow_clients_block_no_scrape() {
    let daemon = Daemon::on(&Node::with_uplinks()).start();
    let unfinished = format!("GET /metrics HTTP/1.1\r\nCookie: {}", "x".repeat(8000));
    let request = "GET /metrics HTTP/1.1\r\n\r\n";
    let never_read = request.repeat(100);
    let behaviours = ["", &unfinished, request, &never_read].map(str::as_bytes);
    withstands_crowds(&daemon, &behaviours, || daemon.get("/metrics").status == 200);
}

#[test]
fn a_thousand_stalled_handshakes_block_no_scrape() {
    let server = Secured::start(MUTUAL_TLS);
    // A handshake record that announces 16 KiB, and stops just short.
    let stalled = [&[22, 3, 1, 0x40, 0], &[0; 16_000][..]].concat();
    withstands_crowds(&server.daemon, &[b"", &stalled], || {
        server.scrape(&server.ours, &[]).code == Some(0)
    });
}

#[test]
fn a_thousand_wrong_passwords_block_no_scrape() {
    let node = Node::with_uplinks();
    let file = node.write("web.yml", USERS);
    let daemon = Daemon::on(&node).arg("--web.config.file").arg(file).spawn();
    let scrape = || {
        let login = "Authorization: Basic cHJvbWV0aGV1czpjb3JyZWN0IGhvcnNl\r\n";
        let response = http::request(&node, Daemon::PORT, "GET", "/metrics", login, "");
        response.is_ok_and(|response| response.status == 200)
    };
    eventually("the first scrape", scrape);
    let wrong = b"GET /metrics HTTP/1.1\r\nAuthorization: Basic cHJvbWV0aGV1czp3cm9uZw==\r\n\r\n";
    withstands_crowds(&daemon, &[wrong], scrape);
    let turned_away = |mut stream: TcpStream| {
        let mut answer = String::new();
        let _ = stream.read_to_string(&mut answer);
        answer.starts_with("HTTP/1.1 429")
    };
    assert!(crowd(&node, wrong).into_iter().any(turned_away));
    let threads: u32 = daemon.process.status_field("Threads").parse().unwrap();
    assert!(threads < 10, "{threads} threads");
}

#[test]
fn a_client_that_never_finishes_its_request_is_dropped() {
    let node = Node::empty();
    let _daemon = Daemon::on(&node).start();
    let mut slow = node.enter(|| TcpStream::connect(("127.0.0.1", Daemon::PORT)).unwrap());
    slow.set_read_timeout(Some(patience())).unwrap();
    slow.write_all(b"GET /metr").unwrap();
    assert_eq!(slow.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_bare_port_means_both_families() {
    let node = Node::empty();
    node.sysctl("ipv6/bindv6only", "1");
    let _daemon = Daemon::on(&node).start();
    for host in ["127.0.0.1", "[::1]"] {
        let url = format!("http://{host}:{}/-/healthy", Daemon::PORT);
        let healthy = node.command("curl").args(["-q", "-f", &url]).succeed();
        assert_eq!(healthy.stdout, "Healthy\n");
    }
}

#[test]
fn a_bare_port_works_with_ipv6_off_and_loopback_down() {
    let node = Node::empty();
    node.sysctl("ipv6/conf/all/disable_ipv6", "1");
    node.ip("link set lo down");
    let mut daemon = Daemon::on(&node).spawn();
    eventually("the daemon", || daemon.cli("status").outcome().code == Some(0));
    node.ip("link set lo up");
    daemon.wait_until_ready();
}

#[test]
fn a_bare_port_works_on_a_kernel_without_ipv6() {
    if netdrift_tests::vm::inside() {
        assert!(!fs::exists("/proc/sys/net/ipv6").unwrap());
        assert_eq!(Daemon::on(&Node::empty()).start().get("/metrics").status, 200);
    } else {
        let this_test = "a_bare_port_works_on_a_kernel_without_ipv6";
        netdrift_tests::vm::LINUX_6_12.run_with("ipv6.disable=1", &[this_test]);
    }
}
