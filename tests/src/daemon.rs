//! The real `netdrift run`, in a node.

use std::ffi::OsString;
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::report::text;
use crate::wait::START_TIMEOUT;
use crate::{
    Metrics, Node, Outcome, Process, Run, View, eventually, eventually_eq, eventually_within, http,
};

const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Privilege {
    Root,
    /// User 0, with every capability taken away.
    NoCapabilities,
    /// User `nobody`, with these capabilities in setpriv's spelling, such as `bpf`.
    Nobody(&'static [&'static str]),
}

impl Privilege {
    /// Returns a command that runs `netdrift` in `node` with this privilege.
    pub fn netdrift(self, node: &Node) -> Command {
        let mut command = node.command("setpriv");
        match self {
            Self::Root => {}
            Self::NoCapabilities => {
                command.args(["--bounding-set=-all", "--inh-caps=-all"]);
            }
            Self::Nobody(capabilities) => {
                let set: String = capabilities.iter().map(|c| format!(",+{c}")).collect();
                command
                    .args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")])
                    .arg("--clear-groups")
                    .arg(format!("--inh-caps=-all{set}"))
                    .arg(format!("--ambient-caps=-all{set}"));
            }
        }
        command.arg(Node::NETDRIFT);
        command
    }
}

/// A builder for the command line and the config that a daemon starts with.
#[derive(Clone)]
pub struct Launch {
    node: Node,
    name: String,
    config: String,
    port: u16,
    privilege: Privilege,
    has_own_pids: bool,
    state: Option<PathBuf>,
    arguments: Vec<OsString>,
    environment: Vec<(String, OsString)>,
}

impl Launch {
    /// Sets the config file's text. Unless the text has its own `[baseline]` and `[debounce]`
    /// tables, the first read is accepted as the baseline and the debounce is short.
    pub fn config(mut self, text: &str) -> Self {
        text.clone_into(&mut self.config);
        self
    }

    pub fn events(self, source: &str) -> Self {
        self.arg("--events").arg(source)
    }

    /// Lets a client with a public address connect. The tests' switches have such addresses.
    pub fn allow(self, client: &str) -> Self {
        self.arg("--web.allow").arg(client)
    }

    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.to_owned(), value.into()));
        self
    }

    pub fn privilege(mut self, privilege: Privilege) -> Self {
        self.privilege = privilege;
        self
    }

    /// Hides other processes from the daemon, as a pod does. The daemon then runs as root, and its
    /// `process` is the `unshare` above it.
    pub fn in_own_pid_namespace(mut self) -> Self {
        self.has_own_pids = true;
        self
    }

    /// Gives the daemon its own port, folder and socket, so that two can run in one node.
    pub fn named(mut self, name: &str, port: u16) -> Self {
        name.clone_into(&mut self.name);
        self.port = port;
        self
    }

    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state = Some(folder.into());
        self
    }

    /// Starts the daemon and waits until it is ready.
    #[track_caller]
    pub fn start(self) -> Daemon {
        let mut daemon = self.spawn();
        daemon.wait_until_ready();
        daemon
    }

    /// Starts the daemon, for tests in which `/-/ready` is not expected to answer plain HTTP.
    pub fn spawn(self) -> Daemon {
        self.write_config(&self.config);
        if let Privilege::Nobody(_) = self.privilege {
            chown(self.path(""), Some(NOBODY), Some(NOBODY)).expect("root");
        }
        let process = self.command().start();
        let launch = self;
        Daemon { process, launch }
    }

    /// Runs a daemon that is expected to end by itself.
    #[track_caller]
    pub fn outcome(self) -> Outcome {
        self.spawn().process.wait()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.node.path(&self.name).join(name)
    }

    fn state_path(&self) -> PathBuf {
        self.state.clone().unwrap_or_else(|| self.path("state"))
    }

    fn write_config(&self, text: &str) {
        let mut text = format!("{text}\n");
        for (table, keys) in
            [("[baseline]", "settle = \"0s\""), ("[debounce]", "quiet = \"100ms\"")]
        {
            if !text.contains(table) {
                text += &format!("{table}\n{keys}\n");
            }
        }
        self.node.write(&format!("{}/config.toml", self.name), text);
    }

    fn command(&self) -> Command {
        let mut command = self.privilege.netdrift(&self.node);
        if self.has_own_pids {
            command = self.node.command("unshare");
            command.args(["--pid", "--kill-child", "--mount-proc", Node::NETDRIFT]);
        }
        command.arg("run");
        command.arg("--config").arg(self.path("config.toml"));
        command.arg("--state-dir").arg(self.state_path());
        command.arg("--socket").arg(self.path("control.sock"));
        if !self.arguments.contains(&"--web.listen-address".into()) {
            command.arg(format!("--web.listen-address=:{}", self.port));
        }
        command.args(&self.arguments).envs(self.environment.clone());
        command
    }
}

pub struct Daemon {
    /// The daemon's process, which tests can signal, pause and read the output of.
    pub process: Process,
    launch: Launch,
}

impl Daemon {
    pub const PORT: u16 = 10947;

    pub fn on(node: &Node) -> Launch {
        Launch {
            node: node.clone(),
            name: "netdrift".to_owned(),
            config: String::new(),
            port: Self::PORT,
            privilege: Privilege::Root,
            has_own_pids: false,
            state: None,
            arguments: Vec::new(),
            environment: Vec::new(),
        }
    }

    pub fn node(&self) -> &Node {
        &self.launch.node
    }

    pub fn state_dir(&self) -> PathBuf {
        self.launch.state_path()
    }

    pub fn socket(&self) -> PathBuf {
        self.launch.path("control.sock")
    }

    pub fn config_file(&self) -> PathBuf {
        self.launch.path("config.toml")
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        eventually_within(START_TIMEOUT, "the daemon to be ready", || {
            assert!(self.process.is_running(), "the daemon ended");
            http::is_ok(self.node(), self.launch.port, "/-/ready")
        });
    }

    /// Sends SIGTERM, and expects a clean stop.
    #[track_caller]
    pub fn stop(&mut self) {
        assert_eq!(self.process.end(Signal::TERM).code, Some(0));
    }

    /// Stops the daemon and returns all of its standard error, which only a stop flushes. Use this
    /// to show that something was never logged.
    #[track_caller]
    pub fn stop_and_read_stderr(&mut self) -> String {
        self.stop();
        self.process.stderr()
    }

    /// Starts again on the same state, after a clean stop if it still runs.
    #[track_caller]
    pub fn restart(&mut self) {
        if self.process.is_running() {
            self.stop();
        }
        self.respawn();
        self.wait_until_ready();
    }

    /// Starts again on the same state, without waiting.
    pub fn respawn(&mut self) {
        self.process.end(Signal::KILL);
        self.process = self.launch.command().start();
    }

    /// Replaces the config file, for the next start or reload.
    pub fn write_config(&self, text: &str) {
        self.launch.write_config(text);
    }

    /// Replaces the config file and sends SIGHUP.
    pub fn reload(&self, text: &str) {
        self.write_config(text);
        self.process.signal(Signal::HUP);
    }

    /// Replaces the config file, sends SIGHUP, and waits until the new config is in use.
    #[track_caller]
    pub fn reload_and_wait(&self, text: &str) {
        let reloads = || self.process.stderr().matches("config is reloaded").count();
        let before = reloads();
        self.reload(text);
        eventually("the reload", || reloads() > before);
        // The daemon logs that line before it publishes the new view, but answers this request only
        // afterwards.
        self.cli("accept --fingerprint none").outcome();
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> http::Response {
        http::get(self.node(), self.launch.port, path).expect("the daemon answers HTTP")
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let response = self.get("/metrics");
        assert_eq!(response.status, 200, "{response:?}");
        Metrics::parse(response.body)
    }

    /// The sum of the series that `selector` matches.
    #[track_caller]
    pub fn metric(&self, selector: &str) -> f64 {
        self.metrics().value(selector)
    }

    #[track_caller]
    pub fn wait_for_metric(&self, selector: &str, value: impl Into<f64>) {
        let expected = Some(value.into());
        eventually_eq(selector, expected, || self.metrics().get(selector));
    }

    #[track_caller]
    pub fn fingerprint(&self) -> String {
        let metrics = self.metrics();
        let mut all = metrics.labels("netdrift_fingerprint_info", "fingerprint");
        assert_eq!(all.len(), 1, "one fingerprint in:\n{}", metrics.text);
        all.remove(0)
    }

    #[track_caller]
    pub fn wait_for_fingerprint(&self, expected: &str) {
        eventually_eq("the fingerprint", expected, || self.fingerprint());
    }

    /// Returns a command that talks to this daemon, such as `log --follow`.
    pub fn cli(&self, arguments: &str) -> Command {
        let mut command = self.node().netdrift(arguments);
        command.arg("--socket").arg(self.socket());
        command
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        let outcome = self.cli("status --json").outcome();
        assert!(matches!(outcome.code, Some(0 | 1)), "{outcome:?}");
        outcome.json()
    }

    #[track_caller]
    pub fn findings(&self) -> Vec<Value> {
        let findings = self.status()["findings"].as_array().cloned();
        findings.expect("status has findings")
    }

    /// Each finding as `kind subject`, sorted.
    #[track_caller]
    pub fn drift(&self) -> Vec<String> {
        let line = |f: &Value| format!("{} {}", text(&f["kind"]), text(&f["subject"]));
        let mut lines: Vec<_> = self.findings().iter().map(line).collect();
        lines.sort();
        lines
    }

    /// Returns only the findings about lost and changed paths, in the form of [`Self::drift`].
    #[track_caller]
    pub fn path_drift(&self) -> Vec<String> {
        self.drift().into_iter().filter(|line| line.starts_with("path_")).collect()
    }

    /// Waits until the findings are exactly these, each as `kind subject`.
    #[track_caller]
    pub fn wait_for_drift(&self, expected: &[&str]) {
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        eventually_eq("the findings", expected, || self.drift());
    }

    /// Waits for a finding of this kind whose subject contains `subject`.
    #[track_caller]
    pub fn wait_for_finding(&self, kind: &str, subject: &str) -> Value {
        eventually(&format!("the finding {kind} {subject}"), || {
            let mut findings = self.findings().into_iter();
            findings.find(|f| f["kind"] == kind && text(&f["subject"]).contains(subject))
        })
    }

    /// Makes the present network the baseline, whatever is wrong with it.
    #[track_caller]
    pub fn accept(&self) {
        self.cli("accept --force").succeed();
    }

    /// The whole history.
    #[track_caller]
    pub fn log(&self) -> Vec<Value> {
        self.cli("log --json").succeed().json_lines()
    }

    /// Waits for a history entry whose value or device is `subject`, and returns the last such.
    #[track_caller]
    pub fn wait_for_entry(&self, object: &str, action: &str, subject: &str) -> Value {
        eventually(&format!("the entry {object} {action} {subject}"), || {
            self.log().into_iter().rfind(|entry| {
                (entry["object"] == object && entry["action"] == action)
                    && (entry["value"] == subject || entry["device"] == subject)
            })
        })
    }

    /// Waits for a line of standard error that has all of `words`. The daemon logs from another
    /// thread, so a line can come after the event that it tells of.
    #[track_caller]
    pub fn wait_for_line(&self, words: &[&str]) {
        let has_all = |line: &str| words.iter().all(|word| line.contains(word));
        eventually(&format!("a line with {words:?}"), || {
            self.process.stderr().lines().any(has_all)
        });
    }

    /// Does `work`, and returns the history entries that it caused.
    #[track_caller]
    pub fn entries_from(&self, work: impl FnOnce()) -> Vec<Value> {
        // The history is written after the findings are published, so earlier entries may be due.
        self.mark_history();
        let earlier = self.log().len();
        work();
        let marker = self.mark_history();
        let entries = self.log().into_iter().skip(earlier);
        entries.filter(|entry| entry["device"] != *marker).collect()
    }

    /// Adds a link and removes it again, waits for both entries, and returns the link's name.
    /// Events are handled in order, so every earlier entry has then been written. No fixed wait
    /// could prove that.
    #[track_caller]
    fn mark_history(&self) -> String {
        let marker = format!("marker{}", self.log().len());
        self.node().ip(&format!("link add {marker} type bridge"));
        self.wait_for_entry("link", "added", &marker);
        self.node().ip(&format!("link del {marker}"));
        self.wait_for_entry("link", "removed", &marker);
        marker
    }

    /// Does `work`, which must leave no trace: no entry, and no move of the fingerprint.
    #[track_caller]
    pub fn assert_ignores(&self, work: impl FnOnce()) {
        let (fingerprint, changes) = (self.fingerprint(), self.fingerprint_changes());
        assert_eq!(self.entries_from(work), [] as [Value; 0]);
        self.wait_for_fingerprint(&fingerprint);
        // Each of the two markers changed the fingerprint twice.
        assert_eq!(self.fingerprint_changes(), changes + 4.0);
    }

    #[track_caller]
    pub fn fingerprint_changes(&self) -> f64 {
        self.metric("netdrift_fingerprint_changes_total")
    }

    /// The network as the daemon last read it.
    #[track_caller]
    pub fn view(&self) -> View {
        View(self.status()["snapshot"].take())
    }

    /// Resident memory in KiB, without mapped files and eBPF maps.
    pub fn heap_kib(&self) -> u64 {
        let field = self.process.status_field("RssAnon");
        field.trim_end_matches(" kB").parse().expect("a size")
    }
}
