//! etcd and the API server, in a switch's node.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::pki::Authority;
use crate::wait::START_TIMEOUT;
use crate::{Node, Process, Run, Signal, Switch, eventually_within, extend_timeout, helm, tools};

const TOKENS: &str = "admin,admin,1,system:masters\nkubelet,system:node:node-1,2,system:nodes\n";
const ACCOUNT: &str = "system:serviceaccount:netdrift:netdrift";

pub struct ControlPlane {
    pub api_server: Process,
    _etcd: Process,
    pub switch: Switch,
    pub authority: Authority,
    flags: Vec<String>,
}

impl ControlPlane {
    /// Registers a node with its address, as a kubelet would.
    pub fn register_node(&self, name: &str, address: &str) {
        self.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}));
        let status = json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}});
        self.kubectl(&format!("patch node {name} --subresource=status --patch"))
            .arg(status.to_string())
            .succeed();
    }

    /// The API server's address, on the switch. It is also the first address of the service range,
    /// so pods reach the server without kube-proxy.
    pub const ADDRESS: &str = "192.0.2.1";

    pub fn start(flags: &[&str]) -> Self {
        extend_timeout();
        let switch = Switch::new(&format!("{}/24", Self::ADDRESS));
        let node = &switch.node;
        let authority = Authority::new(node.path("pki"));
        authority.issue_for("server", Self::ADDRESS);
        let mut etcd = node.command(tools::find("etcd"));
        let etcd = etcd.arg("--unsafe-no-fsync").arg("--data-dir").arg(node.path("etcd")).start();

        let audit = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy",
            "omitStages": ["RequestReceived", "ResponseStarted"],
            "rules": [{"level": "Metadata", "users": [ACCOUNT]}],
        });
        // As on GKE, the system's priority classes need a quota.
        let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]});
        let admission = json!({
            "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
            "plugins": [{"name": "ResourceQuota", "configuration": {
                "apiVersion": "apiserver.config.k8s.io/v1", "kind": "ResourceQuotaConfiguration",
                "limitedResources": [{"resource": "pods", "matchScopes": [scope]}],
            }}],
        });
        let files = [
            ("tls-cert-file", authority.path("server.crt")),
            ("tls-private-key-file", authority.path("server.key")),
            ("client-ca-file", authority.path("ca.crt")),
            ("service-account-key-file", authority.path("server.crt")),
            ("service-account-signing-key-file", authority.path("server.key")),
            ("token-auth-file", node.write("tokens.csv", TOKENS)),
            ("audit-policy-file", node.write("audit.json", audit.to_string())),
            ("audit-log-path", node.path("audit.log")),
            ("admission-control-config-file", node.write("admission.json", admission.to_string())),
        ];
        let files = files.map(|(flag, file)| format!("--{flag}={}", file.display()));
        let flags: Vec<String> = flags.iter().map(|flag| flag.to_string()).chain(files).collect();
        let api_server = api_server(&switch, &flags);
        let mut plane = Self { api_server, _etcd: etcd, switch, authority, flags };
        plane.switch.node.write("admin.kubeconfig", plane.kubeconfig("admin", "pki/ca.crt"));
        plane.wait_until_ready();
        plane
    }

    pub fn restart(&mut self) {
        self.api_server.end(Signal::KILL);
        self.api_server = api_server(&self.switch, &self.flags);
        self.wait_until_ready();
    }

    fn wait_until_ready(&mut self) {
        eventually_within(START_TIMEOUT, "the API server", || {
            assert!(self.api_server.is_running(), "the API server ended");
            // Each try starts a program, so pause to leave the processor to the server.
            std::thread::sleep(Duration::from_secs(1));
            self.kubectl("get --raw /readyz").outcome().code == Some(0)
        });
    }

    /// Returns the text of a kubeconfig file. `authority` is the path of the CA's certificate.
    pub(super) fn kubeconfig(&self, token: &str, authority: &str) -> String {
        let server = format!("https://{}", Self::ADDRESS);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": authority}}],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        config.to_string()
    }

    fn as_admin(&self, program: &str) -> Command {
        let mut command = self.switch.node.command(tools::find(program));
        command.arg("--kubeconfig").arg(self.switch.node.path("admin.kubeconfig"));
        command.env("HOME", self.switch.node.path("home"));
        command
    }

    /// `kubectl` with these space-separated arguments, as an administrator.
    pub fn kubectl(&self, arguments: &str) -> Command {
        let mut kubectl = self.as_admin("kubectl");
        kubectl.args(arguments.split_whitespace());
        kubectl
    }

    /// Runs a line of shell as an administrator who has `kubectl` would type it.
    pub fn shell(&self, line: &str) -> Command {
        let (kubectl, node) = (tools::find("kubectl"), &self.switch.node);
        let mut shell = node.command("sh");
        shell.arg("-c").arg(format!("kubectl() {{ {kubectl:?} \"$@\"; }}; {line}"));
        shell.env("KUBECONFIG", node.path("admin.kubeconfig")).env("HOME", node.path("home"));
        shell
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.kubectl(&format!("get --raw /api/v1/{path}")).succeed().json()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let mut create = self.kubectl("create --validate=false --output=json --filename=-");
        create.input(object.to_string()).succeed().json()
    }

    /// Installs or upgrades the shipped chart, as `netdrift` in the namespace of that name.
    #[track_caller]
    pub fn install_chart(&self, values: &Value) {
        self.as_admin("helm")
            .args(["upgrade", "--install", "--create-namespace", "--namespace=netdrift"])
            .args(["--disable-openapi-validation", "--values=-", "netdrift"])
            .arg(helm::chart())
            .input(values.to_string())
            .succeed();
    }

    /// Starts the scheduler, and the controllers that a DaemonSet needs.
    pub fn start_controllers(&self) -> [Process; 2] {
        let start = |program: &str, flags: &[String]| {
            let mut command = self.as_admin(program);
            command.args(["--secure-port=0", "--leader-elect=false"]).args(flags).start()
        };
        let manager = [
            "--controllers=daemonset,resourcequota,root-ca-cert-publisher,serviceaccount".into(),
            format!("--root-ca-file={}", self.authority_file().display()),
            // Without this it would create the default folder on the machine.
            format!("--flex-volume-plugin-dir={}", self.switch.node.path("plugins").display()),
        ];
        [start("kube-controller-manager", &manager), start("kube-scheduler", &[])]
    }

    /// Starts kube-proxy in a node on the switch. It is told to leave the machine's settings alone.
    pub fn kube_proxy(&self, node: &Node, mode: &str) -> Process {
        let mut proxy = node.command(tools::find("kube-proxy"));
        proxy.arg("--kubeconfig").arg(self.switch.node.path("admin.kubeconfig"));
        proxy.args([
            "--conntrack-max-per-core=0",
            "--oom-score-adj=0",
            "--cluster-cidr=10.244.0.0/16",
        ]);
        proxy.args(["--hostname-override=node-1", "--proxy-mode", mode]).start()
    }

    pub fn authority_file(&self) -> PathBuf {
        self.authority.path("ca.crt")
    }

    /// Lists the completed requests of the chart's service account, each as `verb
    /// resource[/subresource]`.
    pub fn requests(&self) -> Vec<String> {
        let log = fs::read_to_string(self.switch.node.path("audit.log")).unwrap_or_default();
        let entries = log.lines().filter_map(|line| line.parse::<Value>().ok());
        let request = |entry: Value| {
            let object = &entry["objectRef"];
            let path = [&object["resource"], &object["subresource"]].map(Value::as_str);
            let path: Vec<&str> = path.into_iter().flatten().collect();
            format!("{} {}", crate::text(&entry["verb"]), path.join("/"))
        };
        entries.map(request).collect()
    }
}

fn api_server(switch: &Switch, flags: &[String]) -> Process {
    let address = ControlPlane::ADDRESS;
    let mut server = switch.node.command(tools::find("kube-apiserver"));
    server
        .args([format!("--bind-address={address}"), format!("--advertise-address={address}")])
        .args(["--secure-port=443", "--etcd-servers=http://127.0.0.1:2379"])
        .args(["--service-cluster-ip-range=192.0.2.0/29", "--endpoint-reconciler-type=none"])
        .args(["--authorization-mode=Node,RBAC", "--kubelet-preferred-address-types=InternalIP"])
        .arg(format!("--service-account-issuer=https://{address}"))
        .args(flags)
        .start()
}
