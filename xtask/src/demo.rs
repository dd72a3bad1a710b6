//! Shows what netdrift reports, on a node that exists only for the purpose.

use std::env;
use std::process::Command;

use anyhow::Result;
use netdrift_tests::{Daemon, Node, Run, paths};

use crate::shell;

const CONFIG: &str = r#"
[[floating]]
name = "ingress"
address = "192.0.2.100"
"#;

pub fn run() -> Result<()> {
    let task = env::current_exe()?;
    crate::run::build()?;
    if !shell::is_root() {
        println!("Without root there is no eBPF, so actors will be unknown.\n");
        let mut unshare = Command::new("unshare");
        unshare.arg("--map-root-user").arg(task).arg("demo");
        return shell::run(unshare.env(paths::BINARY_VARIABLE, paths::binary()));
    }
    play();
    Ok(())
}

fn play() {
    let node = Node::with_uplinks();
    let resolv_conf = node.write("resolv.conf", "nameserver 192.0.2.53\n");
    let config = format!("watch.resolv_conf = {resolv_conf:?}\n{CONFIG}");
    let daemon = Daemon::on(&node).config(&config).start();
    let ip = |arguments| {
        println!("$ ip {arguments}");
        node.ip(arguments);
    };
    let netdrift = |arguments| {
        println!("$ netdrift {arguments}");
        println!("{}", daemon.cli(arguments).outcome().stdout);
    };
    let wait_until_held = |held| {
        daemon.wait_for_metric("netdrift_floating_held", held);
        println!("$ curl -s localhost:{}/metrics | grep ^netdrift_floating_held", Daemon::PORT);
        let scrape = daemon.metrics().text;
        let lines = scrape.lines().filter(|line| line.starts_with("netdrift_floating_held"));
        lines.for_each(|line| println!("{line}\n"));
    };

    println!("# A throwaway node has started, and its network is the baseline.");
    netdrift("status");

    println!("# Docker starts late. That is drift.");
    ip("link add docker0 up type bridge");
    ip("address add 172.17.0.1/16 dev docker0");
    daemon.wait_for_finding("address_added", "172.17.0.1/16");
    netdrift("status");

    println!("# It is meant to be there.");
    netdrift("accept");

    println!("# A declared floating address comes and goes. That is tracked, and is no drift.");
    ip("address add 192.0.2.100/32 dev wan0");
    wait_until_held(1);
    netdrift("status");
    ip("address del 192.0.2.100/32 dev wan0");
    wait_until_held(0);

    println!("# Who did what?");
    daemon.wait_for_entry("address", "removed", "192.0.2.100/32");
    netdrift("log");
}
