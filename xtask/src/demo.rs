//! Plays one outage, from the change to the undo, on a node that exists only for the purpose.

use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use netdrift_tests::peers::install_iptables;
use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Run, Switch, paths};

use crate::{shell, tools};

const USERS: &str = "root:x:0:0::/:\ndeploy:x:1001:1001::/:\n";
const DEPLOY: u32 = 1001;
const CLIENT: &str = "10.0.0.1";
const SERVICE: &str = "10.0.0.10:80";
const MISTAKE: &str = "-A INPUT -p tcp --dport 80 -j DROP";

pub fn run() -> Result<()> {
    let task = env::current_exe()?;
    crate::run::build()?;
    tools::fetch_missing(&["iptables"])?;
    if !shell::is_root() {
        println!("Without root there is no eBPF, so actors will be unknown.\n");
        let mut unshare = Command::new("unshare");
        unshare.arg("--map-root-user").arg(task).arg("demo");
        return shell::run(unshare.env(paths::BINARY_VARIABLE, paths::binary()));
    }
    // In a user namespace a process cannot be given a login.
    play(fs::read_to_string("/proc/self/uid_map")?.contains(&u32::MAX.to_string()));
    Ok(())
}

fn play(has_logins: bool) {
    let switch = Switch::new(&format!("{CLIENT}/24"));
    let (node, _) = switch.add_node("10.0.0.10/24");
    node.set_host_name("web-1");
    node.ip(&format!("route add default via {CLIENT}"));
    node.sh(&format!("mount --bind {} /etc/passwd", node.write("passwd", USERS).display()));
    install_iptables(&node, "nft");
    let _server = Server::on(&node, "0.0.0.0:80");
    let _client = Attempt::to(SERVICE).hold(&switch.node);
    let resolv_conf = node.write("resolv.conf", "nameserver 10.0.0.53\n");
    let daemon = Daemon::on(&node).config(&format!("watch.resolv_conf = {resolv_conf:?}")).start();
    let netdrift = |command: &str| -> String {
        let printed = daemon.cli(command).outcome().stdout;
        println!("$ netdrift {command}\n{printed}");
        printed
    };
    let try_the_service = || {
        let answer = Attempt::to(SERVICE).make(&switch.node).map_or("no answer", |_| "an answer");
        println!("# A client connects to {SERVICE}, and gets {answer}.\n");
    };

    println!("# A throwaway web server has started, and its network is the baseline.");
    try_the_service();

    println!(
        "# Somebody hardens the firewall, and closes the wrong port.\ndeploy$ iptables {MISTAKE}"
    );
    let mut iptables = match has_logins {
        true => node.command_as_login(Some(DEPLOY), "iptables"),
        false => node.command("iptables"),
    };
    iptables.args(MISTAKE.split(' ')).succeed();
    try_the_service();
    daemon.wait_for_finding("service_cut_off", "tcp/80");

    println!("# The shipped alert rules make one page of these words, which are in the metrics.");
    let metrics = daemon.metrics();
    for (label, title) in [("impact", "web-1:"), ("changed", "Changed:"), ("actor", "By")] {
        println!("{title} {}", metrics.labels("netdrift_change_timestamp_seconds", label).concat());
    }

    println!("\n# On the node, netdrift shows the rule and the person.");
    netdrift("status");
    netdrift(&format!("why --from {CLIENT} {SERVICE}"));

    println!("# It only prints the undo. You run it.");
    let script = netdrift("status --undo");
    println!("$ netdrift status --undo | sh");
    node.sh(&script);
    try_the_service();
    daemon.wait_for_drift(&[]);
    netdrift("status");
}
