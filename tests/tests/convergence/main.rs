//! After any sequence of operations, read or not, the daemon's view is the kernel's.

mod operations;
mod oracle;

use std::time::{Duration, Instant};

use fastrand::Rng;
use netdrift_tests::{Daemon, Node, Run, eventually, lines, seeded};

const QUICK_RUN: usize = 3000;
/// A round mostly waits for the kernel to announce carrier, so several nodes share the work.
const NODES: usize = 4;
/// Well short of the periodic read, which would mend a missed event unnoticed.
const LIMIT: Duration = Duration::from_secs(15);

const CONFIG: &str = r#"
[debounce]
quiet = "5ms"
max = "50ms"
[watch]
routes = ["10.0.0.0/8", "fd00::/8"]
"#;

#[test]
fn the_view_equals_one_derived_from_ip_with_ebpf_and_without() {
    let wanted = std::env::var("NETDRIFT_OPERATIONS").map_or(QUICK_RUN, |n| n.parse().unwrap());
    let mut random = seeded();
    std::thread::scope(|scope| {
        for _ in 0..NODES {
            let random = random.fork();
            scope.spawn(move || play(random, wanted.div_ceil(NODES)));
        }
    });
}

/// Applies at least `wanted` operations to a new node, and compares after each round of them.
fn play(mut random: Rng, wanted: usize) {
    let node = Node::empty();
    let daemons = [("ebpf", 10947), ("netlink", 10948)].map(|(events, port)| {
        let launch = Daemon::on(&node).named(events, port);
        (events, launch.events(events).config(CONFIG).start())
    });

    let (mut applied, mut comparisons) = (0, 0);
    while applied < wanted {
        // Any later event can cover for a missed one, so many rounds are of one or two operations.
        let most = if random.u8(..3) == 0 { 100 } else { 2 };
        let mut round = String::new();
        for _ in 0..random.usize(1..=2) {
            let stopped: Vec<_> = daemons.iter().filter(|_| random.u8(..3) == 0).collect();
            let compat_mode = random.u8(..2).to_string();
            node.sysctl("ipv4/nexthop_compat_mode", &compat_mode);
            node.sysctl("ipv6/route/skip_notify_on_dev_down", &random.u8(..2).to_string());
            let count = random.usize(1..=most);
            let commands: Vec<_> = (0..count).map(|_| operations::pick(&mut random)).collect();

            stopped.iter().for_each(|(_, daemon)| daemon.process.pause());
            let accepted = apply(&node, &commands);
            stopped.iter().for_each(|(_, daemon)| daemon.process.resume());
            applied += accepted.len();
            round += &format!("# compat mode {compat_mode}\n{}\n", accepted.join("\n"));
        }

        let start = Instant::now();
        eventually("both views", || {
            let truth = oracle::from_ip(&node);
            daemons.iter().all(|(events, daemon)| {
                let view = oracle::from_view(&daemon.view());
                assert!(
                    view == truth || start.elapsed() < LIMIT,
                    "with {events}, after {applied} operations, ending in:\n{round}\
                     missing: {:#?}\nextra: {:#?}",
                    &truth - &view,
                    &view - &truth,
                );
                view == truth
            })
        });
        comparisons += 1;
    }

    println!("{applied} operations, {comparisons} comparisons");
    for (_, daemon) in &daemons {
        assert_eq!(daemon.metric("netdrift_decode_errors_total"), 0.0);
        eventually("the fingerprint of a fresh read", || {
            let mut snapshot = node.netdrift("snapshot --json --config");
            snapshot.arg(daemon.config_file()).succeed().json()["fingerprint"]
                == daemon.fingerprint()
        });
    }
}

/// Returns the commands that the kernel accepted. Many make no sense at the time, and fail.
fn apply<'a>(node: &Node, commands: &'a [String]) -> Vec<&'a str> {
    let mut accepted = Vec::new();
    let mut rest = commands;
    // Even with -force, some errors end ip. A line printed after each command shows where.
    while !rest.is_empty() {
        let batch = lines(0..rest.len(), |n| format!("{}\nlink show dev lo", rest[n]));
        let mut ip = node.command("ip");
        let outcome = ip.args(["-oneline", "-force", "-batch", "-"]).input(batch).outcome();
        let reached = outcome.stdout.lines().count();
        let failed = |n| outcome.stderr.contains(&format!("Command failed -:{}\n", 2 * n + 1));
        accepted.extend((0..reached).filter(|n| !failed(*n)).map(|n| rest[n].as_str()));
        rest = rest.get(reached + 1..).unwrap_or_default();
    }
    accepted
}
