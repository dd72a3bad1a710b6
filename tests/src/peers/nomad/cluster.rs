use std::cell::Cell;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{HTTP_PORT, agent_command, forget_cgroups};
use crate::{Node, Process, Run, Signal, Switch, eventually, extend_timeout, http, paths, text};

const SERVER: &str = "addresses { rpc = \"10.0.0.1\" }\nadvertise { rpc = \"10.0.0.1\" }\n";

/// A Nomad server and the networks of its clients. Tests ask the server and never a client, since
/// the server's HTTP is always plain.
pub struct Cluster {
    server: Process,
    pub nomad: PathBuf,
    /// The network over which the clients reach the server, at 10.0.0.1.
    pub switch: Switch,
    /// The nodes' gateway, at 192.0.2.1, from where the tests visit jobs.
    pub wan: Switch,
    nodes: Cell<u8>,
    secured: bool,
    pub management_token: String,
}

impl Cluster {
    pub fn start() -> Self {
        Self::launch("nomad", false)
    }

    /// Starts a cluster whose server and clients run `tool`, which is an older Nomad of the
    /// catalog.
    pub fn of_version(tool: &str) -> Self {
        Self::launch(tool, false)
    }

    /// Starts a cluster with ACLs, and with mTLS on RPC and on the clients' HTTP.
    pub fn secured() -> Self {
        let mut cluster = Self::launch("nomad", true);
        let token = cluster.post("/v1/acl/bootstrap", &json!({}));
        text(&token["SecretID"]).clone_into(&mut cluster.management_token);
        cluster
    }

    fn launch(tool: &str, secured: bool) -> Self {
        extend_timeout();
        let nomad = paths::tools().join(tool).join("bin/nomad");
        assert!(nomad.exists(), "{tool} is missing: run `cargo xtask tools`");
        let switch = Switch::new("10.0.0.1/24");
        let node = &switch.node;
        forget_cgroups(node);
        let mut config = SERVER.to_owned();
        if secured {
            node.sh(&format!(
                "cd '{}'; export CHECKPOINT_DISABLE=1; nomad='{}'; \"$nomad\" tls ca create
                 for role in server client cli; do \"$nomad\" tls cert create -$role; done",
                node.path("").display(),
                nomad.display()
            ));
            config += &security(node, "server");
        }
        let server = agent_command(node, &[], &nomad, "-server", &config).start();
        // Wait for the signing key, because a client that comes before it backs off for up to half
        // a minute. Before 1.7 no call tells of the key, so wait for a leader.
        let (path, sign) = match tool {
            "nomad-1.4" | "nomad-1.5" => ("/v1/status/leader", ":4647"),
            _ => ("/.well-known/jwks.json", "kid"),
        };
        eventually("the Nomad server", || {
            http::get(node, HTTP_PORT, path).is_ok_and(|reply| reply.body.contains(sign))
        });
        let wan = Switch::new("192.0.2.1/24");
        Self {
            server,
            nomad,
            switch,
            wan,
            nodes: Cell::new(0),
            secured,
            management_token: String::new(),
        }
    }

    /// Adds a node for a client. The nth node has 192.0.2.n0/24 and the default route on `wan0`. It
    /// reaches the server over `lan0`, so that changing `wan0` does not cut it off.
    pub fn add_node(&self) -> Node {
        self.nodes.set(self.nodes.get() + 1);
        let (node, host) = (Node::empty(), self.nodes.get() * 10);
        forget_cgroups(&node);
        self.switch.connect(&node, "lan0");
        self.wan.connect(&node, "wan0");
        node.batch(format!(
            "addr add 10.0.0.{host}/24 dev lan0
             addr add 192.0.2.{host}/24 dev wan0
             route add default via 192.0.2.1\n"
        ));
        node
    }

    /// Fetches the page at `address`, which includes a port, from the gateway.
    pub fn visit(&self, address: &str) -> Option<String> {
        let reply = http::get_at(&self.wan.node, address.parse().expect("an address"), "/");
        Some(reply.ok()?.body)
    }

    /// Each registration of a Nomad service, as `address:port`.
    pub fn service(&self, name: &str) -> Vec<String> {
        let registered = self.list(&format!("/v1/service/{name}"));
        let address = |it: &Value| {
            let ip: IpAddr = text(&it["Address"]).parse().expect("an address");
            SocketAddr::new(ip, it["Port"].as_u64().expect("a port") as u16).to_string()
        };
        registered.iter().map(address).collect()
    }

    pub(super) fn client_security(&self) -> String {
        if self.secured { security(&self.switch.node, "client") } else { String::new() }
    }

    /// The CA, and a certificate and key for callers of the API.
    pub fn tls_files(&self) -> [PathBuf; 3] {
        tls_files(&self.switch.node, "cli")
    }

    /// Makes a policy with these rules and a token for it, and returns the token's secret.
    pub fn token(&self, name: &str, rules: &str) -> String {
        self.post(&format!("/v1/acl/policy/{name}"), &json!({"Name": name, "Rules": rules}));
        self.token_with(&[name])
    }

    /// Makes a token for policies that [`Self::token`] has made, and returns its secret.
    pub fn token_with(&self, policies: &[&str]) -> String {
        let token = self.post("/v1/acl/token", &json!({"Type": "client", "Policies": policies}));
        text(&token["SecretID"]).to_owned()
    }

    /// Reads a file in `deploy/nomad`.
    pub fn shipped(name: &str) -> String {
        fs::read_to_string(paths::workspace().join("deploy/nomad").join(name))
            .expect("a shipped file")
    }

    /// Runs a shipped example job under another name, with `variables` in HCL.
    pub fn run_example(&self, example: &str, job: &str, variables: &str) {
        self.run(&Self::shipped(&format!("examples/{example}.nomad.hcl")), job, variables);
    }

    pub fn run(&self, source: &str, job: &str, variables: &str) {
        let mut parsed =
            self.post("/v1/jobs/parse", &json!({"JobHCL": source, "Variables": variables}));
        (parsed["ID"], parsed["Name"]) = (job.into(), job.into());
        self.post("/v1/jobs", &json!({ "Job": parsed }));
    }

    pub fn allocations(&self, job: &str) -> Vec<Value> {
        self.list(&format!("/v1/job/{job}/allocations"))
    }

    /// Waits until the job has a running allocation, and returns that in full.
    #[track_caller]
    pub fn wait_until_running(&self, job: &str) -> Value {
        let running = eventually(&format!("job {job} to run"), || {
            let mut allocations = self.allocations(job).into_iter();
            allocations.find(|it| it["ClientStatus"] == "running" && it["DesiredStatus"] == "run")
        });
        self.get(&format!("/v1/allocation/{}", text(&running["ID"])))
    }

    /// Waits until the job cannot be placed, and returns the scheduler's reason.
    #[track_caller]
    pub fn wait_until_blocked(&self, job: &str) -> String {
        eventually(&format!("job {job} to be blocked"), || {
            let evaluations = self.list(&format!("/v1/job/{job}/evaluations"));
            evaluations.iter().find(|it| it["Status"] == "blocked")?;
            evaluations.iter().find_map(|it| {
                let group = it["FailedTGAllocs"].as_object()?.values().next()?;
                group["ConstraintFiltered"].as_object()?.keys().next().cloned()
            })
        })
    }

    pub fn kill_server(&mut self) {
        self.server.end(Signal::KILL);
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.call("POST", path, &body.to_string())
    }

    #[track_caller]
    pub(super) fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    fn call(&self, method: &str, path: &str, body: &str) -> Value {
        let header = format!("X-Nomad-Token: {}\r\n", self.management_token);
        let reply = http::request(&self.switch.node, HTTP_PORT, method, path, &header, body);
        let reply = reply.expect("the Nomad server answers");
        assert_eq!(reply.status, 200, "{method} {path}: {}", reply.body);
        serde_json::from_str(&reply.body).unwrap_or_default()
    }
}

fn tls_files(node: &Node, role: &str) -> [PathBuf; 3] {
    let own = format!("global-{role}-nomad");
    ["nomad-agent-ca.pem", &format!("{own}.pem"), &format!("{own}-key.pem")]
        .map(|name| node.path(name))
}

fn security(node: &Node, role: &str) -> String {
    let [ca, certificate, key] = tls_files(node, role);
    format!(
        "acl {{ enabled = true }}
         tls {{
           http = {}
           rpc = true
           verify_server_hostname = true
           verify_https_client = true
           ca_file = {ca:?}
           cert_file = {certificate:?}
           key_file = {key:?}
         }}\n",
        role == "client"
    )
}
