//! Makes a release's checked-in data, by running its real binary. The parent module says how.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use jiff::Timestamp;
use netdrift_tests::peers::nomad::{Client, Cluster};
use netdrift_tests::{Daemon, Node, Run, eventually, text};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::release::Release;
use super::scenario::{self, SAVED_FOLDER, STATE_FOLDER, Scenario, run_as_deploy};
use super::transcript::{self, Printed};
use super::{config_keys, flags, names, new_sections, outputs};

const NOMAD_AGENT: &str = r#"client {
    host_network "docker0" { interface = "docker0" }
    host_network "storage" { cidr = "10.7.0.0/24,10.8.0.0/24" }
}"#;

#[test]
#[ignore = "it records a release, as the comment of the upgrade module describes"]
fn a_release() {
    let release = Release::named(&env::var("NETDRIFT_RELEASE").expect("NETDRIFT_RELEASE"));
    let source = PathBuf::from(env::var("NETDRIFT_SOURCE").expect("NETDRIFT_SOURCE"));
    flags::record(&release);
    config_keys::record(&release, &source);
    names::record(&release, &source);
    record_drifted(&release, &source);
    record_bridge_support(&release.scenario("bridge-support"));
    record_nomad(&release.scenario("nomad"));
    if release.name == new_sections::RELEASE {
        new_sections::record();
    }
}

fn record_drifted(release: &Release, source: &Path) {
    let scenario = release.scenario("drifted");
    let mut daemon = scenario::start(&scenario.baseline_node(), &scenario.read("config.toml"));
    let times = make_changes(&scenario, &daemon);
    outputs::record_series(release, source, &daemon);
    save_results(&scenario, &mut daemon, &times);
    daemon.restart();
    outputs::record_routes_and_fields(release, &daemon);
}

/// The release runs where it finds no bridge module, and where the kernel denies having the driver.
fn record_bridge_support(scenario: &Scenario) {
    let node = scenario.baseline_node();
    node.hide("/sys/module");
    node.sh("if [ -e /lib/modules ]; then mount -t tmpfs tmpfs /lib/modules; fi
             if [ -e /proc/modules ]; then mount --bind /dev/null /proc/modules; fi");
    let record = || {
        deny_bridge_driver();
        let mut daemon = scenario::start(&node, &scenario.read("config.toml"));
        let times = make_changes(scenario, &daemon);
        daemon.wait_for_finding("bridge_changed", "bridge support");
        save_results(scenario, &mut daemon, &times);
    };
    thread::scope(|scope| scope.spawn(record).join().unwrap());
}

/// Makes the ioctl that asks for the bridge driver fail, for this thread and its children.
fn deny_bridge_driver() {
    const SIOCGIFBR: u64 = 0x8940;
    let request = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, SIOCGIFBR);
    let filter = SeccompFilter::new(
        [(libc::SYS_ioctl, vec![SeccompRule::new(vec![request.unwrap()]).unwrap()])].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOPKG as u32),
        env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

/// The release makes its findings beside a real agent, and then restarts without one.
fn record_nomad(scenario: &Scenario) {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    scenario::detach_from_machine(&node);
    let _client = Client::start(&cluster, &node, NOMAD_AGENT);
    let config = scenario.read("config.toml");
    let with_agent = config.replace("unix:///run/no-nomad.sock", "http://127.0.0.1:4646");
    let mut daemon = scenario::start(&node, &with_agent);
    daemon.wait_for_metric(r#"netdrift_check_success{source="nomad"}"#, 1);
    let times = make_changes(scenario, &daemon);
    daemon.wait_for_finding("nomad_network_missing", "docker0");
    daemon.wait_for_finding("nomad_address_stale", "");

    daemon.write_config(&config);
    daemon.restart();
    scenario::wait_for_absent_nomad(&daemon);
    daemon.wait_for_entry("gap", "changed", "netdrift was not running");
    save_results(scenario, &mut daemon, &times);
}

/// Runs each line of `changes.sh` as a change of its own. Returns a time before the first, and one
/// after each.
fn make_changes(scenario: &Scenario, daemon: &Daemon) -> Vec<Timestamp> {
    let node = daemon.node();
    node.sh(&format!("mkdir {SAVED_FOLDER}"));
    save_snapshot(node, "before.json");
    let mut times = vec![known_time(daemon)];
    let script = scenario.read("changes.sh");
    for line in script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let entries = daemon.log().len();
        if let Some(both_halves) = line.strip_prefix("blip ") {
            // A paused daemon cannot settle between the two halves, however slow the machine is.
            daemon.process.pause();
            run_as_deploy(node, both_halves);
            daemon.process.resume();
        } else {
            run_as_deploy(node, line);
        }
        eventually(&format!("an entry for `{line}`"), || daemon.log().len() > entries);
        scenario::wait_for_links(node);
        times.push(known_time(daemon));
    }
    save_snapshot(node, "after.json");
    times
}

/// A time between two reads that found the same network, so that `snapshot --at` knows it.
fn known_time(daemon: &Daemon) -> Timestamp {
    scenario::force_read(daemon);
    let time = Timestamp::now();
    scenario::force_read(daemon);
    time
}

fn save_snapshot(node: &Node, file: &str) {
    let snapshot = node.netdrift("snapshot --json").succeed().stdout;
    fs::write(node.inside(SAVED_FOLDER).join(file), snapshot).unwrap();
}

/// Writes the transcripts, stops the daemon, and copies its files into the scenario's folder.
fn save_results(scenario: &Scenario, daemon: &mut Daemon, times: &[Timestamp]) {
    let node = daemon.node().clone();
    // An early release lacks some of the commands and flags.
    let is_known = |command: &&String| Printed::run(&node, &format!("{command} --help")).code == 0;
    let run_all = |commands: Vec<String>| -> Vec<Printed> {
        commands.iter().filter(is_known).map(|command| Printed::run(&node, command)).collect()
    };
    let text = run_all(text_commands(times));
    let mut json = run_all(json_commands(daemon, times));
    for printed in &mut json {
        printed.output = printed.values().iter().map(|value| format!("{value}\n")).collect();
    }
    for (file, transcript) in [("text.txt", text), ("json.txt", json)] {
        assert!(transcript.iter().all(|it| it.code <= 1), "{}", transcript::to_text(&transcript));
        fs::write(scenario.folder.join(file), transcript::to_text(&transcript)).unwrap();
    }
    daemon.stop();
    scenario::copy_folder(&node.inside(STATE_FOLDER), &scenario.folder.join("state"));
    scenario::copy_folder(&node.inside(SAVED_FOLDER), &scenario.folder.join("saved"));
}

fn json_commands(daemon: &Daemon, times: &[Timestamp]) -> Vec<String> {
    let (first, middle) = (times[0], times[times.len() / 2]);
    let log = daemon.log();
    let cursor = text(&log[log.len().saturating_sub(3)]["cursor"]);
    let commands = [
        "status --json",
        "snapshot --json --at baseline",
        &format!("snapshot --json --at {middle}"),
        "diff --json",
        &format!("diff --json {first} now"),
        "diff --json before.json now",
        "log --json",
        "log --json --device wan0",
        "log --json --device wan1",
        "log --json --device app0",
        "log --json --device docker0",
        &format!("log --json --after-cursor '{cursor}'"),
    ];
    commands.map(|arguments| format!("netdrift {arguments}")).into()
}

fn text_commands(times: &[Timestamp]) -> Vec<String> {
    let first = times[0];
    let without_restarts = "sed '/netdrift was not running$/d'";
    let without_daemon = format!("--socket /run/none.sock --state-dir {STATE_FOLDER}");
    let commands = [
        "status",
        "status --undo",
        "accept --dry-run",
        "snapshot",
        "snapshot --at baseline",
        &format!("snapshot --at {first} {without_daemon}"),
        &format!("log | {without_restarts}"),
        &format!("log --by deploy --device wan1 {without_daemon} | {without_restarts}"),
        "diff",
        "diff --shape",
        "diff before.json now",
        "diff after.json now",
    ];
    // Together these show each record of the stored snapshots.
    let steps = times.windows(2).map(|pair| format!("netdrift diff {} {}", pair[0], pair[1]));
    commands.map(|arguments| format!("netdrift {arguments}")).into_iter().chain(steps).collect()
}
