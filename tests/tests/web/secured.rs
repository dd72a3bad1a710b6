//! A daemon behind TLS, and its clients.

use std::fs;

use netdrift_tests::peers::Prometheus;
use netdrift_tests::pki::Authority;
use netdrift_tests::{Daemon, Node, Outcome, Run, Value, eventually, json};

pub const PASSWORD: &str = "correct horse";
pub const USERS: &str = "basic_auth_users:\n  prometheus: $2b$10$jqbr1.k/FL.8I9ioJDKdjenIXvXN4qIg57yjUgx5b3JTqg1bIN.FC\n";
pub const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";
pub const MUTUAL_TLS: &str = include_str!("../../../deploy/web.yml");

/// A daemon whose web config is beside the files of `ours`.
pub struct Secured {
    pub daemon: Daemon,
    pub ours: Authority,
    pub node: Node,
}

impl Secured {
    pub fn start(web_config: &str) -> Self {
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

    pub fn set_config(&self, text: &str) {
        self.node.write("ours/web.yml", text);
    }

    /// Makes `scrape` show this certificate from now on.
    pub fn replace_client(&self, issuer: &Authority, name: &str) {
        for ending in ["crt", "key"] {
            let file = issuer.path(&format!("{name}.{ending}"));
            fs::copy(file, self.ours.path(&format!("client.{ending}"))).unwrap();
        }
    }

    /// Scrapes with the right certificate and password, trusting the authority `trusted`.
    pub fn scrape(&self, trusted: &Authority, arguments: &[&str]) -> Outcome {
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

    /// Starts a Prometheus, and returns its account of its first scrape.
    pub fn scraped_by_prometheus(&self, client: Option<&Authority>, password: &str) -> Value {
        let mut job = json!({
            "job_name": "netdrift",
            "scheme": "https",
            "scrape_interval": "3s",
            "scrape_timeout": "3s",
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
            // Checking a password takes long on a busy machine, and a time-out is no answer.
            let timed_out = target["lastError"].to_string().contains("deadline exceeded");
            let is_scraped = target["health"] == "up" || target["health"] == "down";
            (is_scraped && !timed_out).then_some(target)
        });
        let stored = prometheus.query("netdrift_fingerprint_info").len();
        assert_eq!(stored, usize::from(target["health"] == "up"), "{target}");
        target
    }
}
