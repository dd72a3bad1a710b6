//! After any operations, the undo script brings back "No drift", but for what it leaves as a comment.
//! `undone` checks that it brings back the very objects, and cuts nothing off.

use std::collections::BTreeSet;
use std::time::Instant;

use fastrand::Rng;
use netdrift_tests::{Daemon, Node, Run, Value, eventually, seeded, text};

use super::undone::{State, States};
use super::{LIMIT, attributes, operations, wanted_operations};

const NODES: usize = 3;
/// This test divides the number of operations by this, because each of its rounds waits for the
/// kernel.
const SHARE: usize = 8;
const ODD_NAME: &str = "$(x);y";
const CONFIG: &str = "[debounce]\nquiet = \"5ms\"\nmax = \"50ms\"";
/// With this, a veth is covered even while it has no address, so all that `ip` shows must come back.
const EVERY_LINK: &str = "\n[watch]\ninterfaces = [\"*\"]";

/// Random operations soon leave little, so each baseline starts from this.
const HEALTHY: &str = "
link add eth0 up type veth peer name far0
link add eth1 up type veth peer name far1
link add br1 up type bridge
link set far0 up
link set far1 up
addr add 192.0.2.11/24 dev eth0
addr add 192.0.2.12/24 dev eth0
addr add 10.1.1.1/24 dev eth1
addr add 10.1.2.1/24 dev br1
addr add 2001:db8::11/64 dev eth0 nodad
route add 0.0.0.0/0 via 192.0.2.1
route add ::/0 via 2001:db8::1
route add 172.16.0.0/12 via 10.1.1.2
route add 10.3.0.0/16 via 10.1.2.2
rule add pref 101 to 10.1.0.0/16 lookup 100
";

/// All that was done on a node. It is printed if the test fails there.
struct Story(String);

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("the story:\n{}the story ends", self.0);
        }
    }
}

#[test]
fn the_undo_script_brings_back_all_that_it_does_not_leave_as_a_comment() {
    let (wanted, mut random) = (wanted_operations() / SHARE / NODES, seeded());
    let trials = std::thread::scope(|scope| {
        let start = |random| scope.spawn(move || play(random, wanted));
        [(); NODES].map(|()| start(random.fork())).map(|trial| trial.join().unwrap())
    });
    let [rounds, whole, odd] =
        [0, 1, 2].map(|at| trials.iter().map(|counts| counts[at]).sum::<usize>());
    println!("{rounds} scripts, {whole} with no comment, {odd} with the odd name");
    assert!(whole > rounds / 2 && odd > 0);
}

/// Returns how many scripts had a command, how many of them left nothing, and how many had the odd name.
fn play(mut random: Rng, wanted: usize) -> [usize; 3] {
    let (mut counts, mut applied) = ([0; 3], 0);
    while applied < wanted {
        let node = Node::empty();
        node.sysctl("ipv6/conf/default/accept_dad", "0");
        let mut story = Story(HEALTHY.replace("br1", ODD_NAME));
        let story = &mut story.0;
        node.batch(&story);
        operate(&node, &mut random, 20, story);
        let covers_all = random.bool();
        let config = [CONFIG, if covers_all { EVERY_LINK } else { "" }].concat();
        *story += &format!("# every link is covered: {covers_all}\n");
        let daemon = Daemon::on(&node).events("ebpf").config(&config).start();
        settled_status(&daemon);
        for _ in 0..8 {
            daemon.accept();
            *story += "# accepted\n";
            let baseline = State::read(&node);
            applied += operate(&node, &mut random, 10, story);
            let script = undo(&daemon, &baseline, covers_all, story);
            let has_command = script.lines().any(|line| !line.starts_with('#'));
            let tally =
                [has_command, has_command && !script.contains("# Left"), script.contains(ODD_NAME)];
            counts.iter_mut().zip(tally).for_each(|(count, is)| *count += usize::from(is));
        }
    }
    counts
}

/// Returns how many of up to `max_operations` operations succeeded.
fn operate(node: &Node, random: &mut Rng, max_operations: usize, story: &mut String) -> usize {
    let mut applied = 0;
    for _ in 0..random.usize(1..=max_operations) {
        let pick = match random.u8(..8) {
            0 => operations::pick_sysctl,
            1..=3 => attributes::pick,
            _ => operations::pick,
        };
        let command = pick(&mut random.fork()).replace("br1", ODD_NAME);
        let is_done = match command.split_once('=') {
            Some((key, value)) => {
                node.enter(|| std::fs::write(format!("/proc/sys/net/{key}"), value)).is_ok()
            }
            None => {
                // The first line of several may work though a later one fails.
                let outcome = node.command("ip").args(["-batch", "-"]).input(&command).outcome();
                outcome.code == Some(0) || command.contains('\n')
            }
        };
        if is_done {
            *story += &format!("{command}\n");
            applied += 1;
        }
    }
    applied
}

/// Returns the status once the network is at rest. The kernel reports carrier late, and IPv6
/// addresses wait for that.
fn settled_status(daemon: &Daemon) -> Value {
    let node = daemon.node();
    eventually("the daemon's view to be the kernel's", || {
        let links = node.ip_json("-details addr");
        let has =
            |link: &Value, flag: &str| link["flags"].as_array().unwrap().contains(&flag.into());
        let follows_parent = |link: &Value| {
            let parent = links.iter().find(|own| own["ifname"] == link["link"] && has(own, "UP"));
            let parent = parent.filter(|_| link["ifname"] == "mv0" && has(link, "UP"));
            parent.is_none_or(|parent| has(parent, "LOWER_UP") == has(link, "LOWER_UP"))
        };
        let has_settled = |link: &Value| {
            let mut addresses = link["addr_info"].as_array().unwrap().iter();
            let is_up = matches!(text(&link["operstate"]), "UP" | "UNKNOWN");
            let is_probing =
                addresses.any(|own| own["tentative"] == true && own["scope"] == "global");
            link["linkinfo"]["info_kind"] == "bridge" && link["operstate"] == "UNKNOWN"
                || (has(link, "LOWER_UP") == is_up && !(is_up && is_probing))
        };
        links.iter().all(|link| has_settled(link) && follows_parent(link)).then_some(())?;
        daemon.cli("accept --dry-run").succeed();
        let mut snapshot = node.netdrift("snapshot --json --config");
        let snapshot = snapshot.arg(daemon.config_file()).succeed().json();
        Some(daemon.status()).filter(|status| status["snapshot"] == snapshot)
    })
}

fn undo(daemon: &Daemon, baseline: &State, covers_all: bool, story: &mut String) -> String {
    let before = settled_status(daemon);
    let found = State::read(daemon.node());
    let script = daemon.cli("status --undo").outcome().stdout;
    // Without the pause, a sysctl that one command switches on could join the baseline before the
    // next switches it off.
    daemon.process.pause();
    let errors = daemon.node().command("sh").input(&script).outcome().stderr;
    daemon.process.resume();
    *story += &format!("# undone by\n{script}{errors}");
    assert!(!errors.contains("not found"), "{errors}");

    let has_comment = |finding: &&Value| {
        finding["undo"].as_array().unwrap().iter().any(|line| text(line).starts_with('#'))
    };
    let left = before["findings"].as_array().unwrap().iter().filter(has_comment);
    // Of a route that replaced another, one half may be all that is left.
    let keys = left.flat_map(|finding| [&finding["key"], &finding["values"]["drift"]["replaced"]]);
    let left: BTreeSet<String> = keys.map(Value::to_string).collect();
    let is_excused = |finding: &Value| {
        let follows = finding["source"] == "path" || finding["key"]["property"] == "carrier";
        let is_foretold = script.contains(&format!("{} will ", text(&finding["subject"])));
        left.contains(&finding["key"].to_string())
            || is_foretold
            || (follows && script.contains("# Left"))
    };
    let start = Instant::now();
    eventually("the drift to go", || {
        let mut status = settled_status(daemon);
        let findings = status["findings"].as_array_mut().unwrap();
        findings.retain(|finding| finding["source"] != "kernel" && !is_excused(finding));
        let messages: Vec<&str> =
            findings.iter().map(|finding| text(&finding["message"])).collect();
        assert!(messages.is_empty() || start.elapsed() < LIMIT, "it leaves {messages:#?}");
        messages.is_empty()
    });
    let states = States { baseline, before: &found, after: &State::read(daemon.node()) };
    let faults = states.faults(covers_all && !script.contains("# Left"));
    assert!(faults.is_empty(), "{faults:#?}");
    if !script.contains("# Left") {
        assert!(daemon.cli("status").succeed().stdout.contains("No drift."));
    }
    script
}
