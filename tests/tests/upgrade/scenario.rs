//! Rebuilds the node on which a release ran, and starts today's daemon on the state that it left.

use std::fs;
use std::path::{Path, PathBuf};

use netdrift_tests::{Daemon, Launch, Node, Run, Value, eventually, tools};

use super::release::read;

/// These two are paths in the node. They are the same in every run, so commands can name them.
pub const STATE_FOLDER: &str = "/run/state";
pub const SAVED_FOLDER: &str = "/run/saved";

/// Of the lines in `changes.sh`, a rebuilt node skips those that talk to the daemon.
const WITHOUT_DAEMON: &str = r#"netdrift() { :; }; blip() { "$@"; }"#;

pub struct Scenario {
    pub folder: PathBuf,
}

impl Scenario {
    pub fn read(&self, file: &str) -> String {
        read(self.folder.join(file))
    }

    /// A node with the network that the release took as its baseline.
    pub fn baseline_node(&self) -> Node {
        let node = Node::empty();
        detach_from_machine(&node);
        node.sh(&self.read("baseline.sh"));
        wait_for_links(&node);
        node
    }

    /// A node as the release left it, with its network and its files.
    pub fn rebuilt_node(&self) -> Node {
        println!("{}", self.folder.display());
        let node = self.baseline_node();
        node.sh(&format!("{WITHOUT_DAEMON}\n{}", self.read("changes.sh")));
        wait_for_links(&node);
        copy_folder(&self.folder.join("state"), &node.inside(STATE_FOLDER));
        copy_folder(&self.folder.join("saved"), &node.inside(SAVED_FOLDER));
        node
    }

    /// Today's daemon, at its first start after the release.
    pub fn upgraded(&self) -> Daemon {
        start(&self.rebuilt_node(), &self.read("config.toml"))
    }
}

/// Gives a node a fixed host name, machine id, users, name servers and sysctls.
pub fn detach_from_machine(node: &Node) {
    node.overlay("/etc");
    node.sh(include_str!("machine.sh"));
}

pub fn launch(node: &Node, config: &str) -> Launch {
    Daemon::on(node).config(config).state_dir(STATE_FOLDER).events("ebpf")
}

/// Starts a daemon whose config and socket the commands find without a flag.
pub fn start(node: &Node, config: &str) -> Daemon {
    let daemon = launch(node, config).start();
    node.sh(&format!(
        "mkdir -p /etc/netdrift /run/netdrift
         ln -sf {:?} /etc/netdrift/config.toml
         ln -sf {:?} /run/netdrift/control.sock",
        daemon.config_file(),
        daemon.socket()
    ));
    wait_for_absent_nomad(&daemon);
    daemon
}

/// What the daemon reports is steady only once it has tried the agent, if its config names one.
pub fn wait_for_absent_nomad(daemon: &Daemon) {
    if read(daemon.config_file()).contains("no-nomad.sock") {
        eventually("the Nomad check to fail", || {
            let error = daemon.status()["checks"]["nomad"]["error"].take();
            error.as_str().is_some_and(|error| error.contains("no-nomad.sock"))
        });
    }
}

/// The kernel passes a link's carrier on to its operational state and its routes up to a second late.
pub fn wait_for_links(node: &Node) {
    let is_steady = |link: &Value| {
        let has_carrier = link["flags"].as_array().unwrap().contains(&"LOWER_UP".into());
        link["operstate"] == "UNKNOWN" || has_carrier == (link["operstate"] == "UP")
    };
    eventually("the links' states", || node.ip_json("link show").iter().all(is_steady));
}

/// Runs a script as the login `deploy`, below enough shells that none of the ancestors which the
/// daemon records is a process of the machine.
pub fn run_as_deploy(node: &Node, script: &str) {
    const DEPLOY_UID: u32 = 1001;
    let mut command = node.command_as_login(Some(DEPLOY_UID), "env");
    for name in ["sshd", "bash", "sudo", "rollout"] {
        let shell = format!("/run/{name}");
        node.command("ln").arg("-sf").arg(tools::find("sh")).arg(&shell).succeed();
        // The `exit` keeps a shell from replacing itself with its last command.
        command.args([&shell, "-c", r#""$@"; exit $?"#, name]);
    }
    command.args(["sh", "-ec", &format!("PATH=/run/bin:$PATH\n{script}\nexit")]).succeed();
}

/// Makes the daemon read the network, so that it has seen all that was done.
pub fn force_read(daemon: &Daemon) {
    daemon.cli("accept --fingerprint none").outcome();
}

/// The standard input of each run of the action so far.
pub fn action_inputs(node: &Node) -> Vec<Value> {
    let content = fs::read_to_string(node.inside("/run/action-inputs")).unwrap_or_default();
    let whole = content.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| line.parse().unwrap()).collect()
}

/// Whether an action's input has a change with this value.
pub fn tells_of(input: &Value, value: &str) -> bool {
    input["changes"].as_array().unwrap().iter().any(|change| change["value"] == value)
}

/// Replaces the folder `to` with a copy of `from`.
pub fn copy_folder(from: &Path, to: &Path) {
    if to.exists() {
        fs::remove_dir_all(to).unwrap();
    }
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let copy = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &copy);
        } else {
            fs::write(copy, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}
