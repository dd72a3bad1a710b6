//! Harm and `netdrift why`. Real connections are the judges of both.

mod accepting;
mod controls;
mod gateways;
mod neighbours;
mod normal_life;
mod outages;
mod programs;
mod published;
mod random;
mod tables;
mod twins;
mod why;

use std::net::TcpStream;
use std::time::Duration;

use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Node, Outcome, Run, Value, eventually, eventually_eq, lines, text};

const LOGIN: u32 = 4242;
/// A server and a client beyond the gateway.
const FAR_SERVER: &str = "203.0.113.5:443";
const FAR_CLIENT: &str = "203.0.113.9";
/// This is longer than harm is waited out for.
const PAST_THE_HOLD: Duration = Duration::from_secs(12);

/// A node with the uplink `wan0`, and a router that plays the gateway and all far hosts.
pub struct Site {
    pub node: Node,
    pub router: Node,
    _server: Server,
}

impl Site {
    pub fn new() -> Self {
        let (node, router) = (Node::empty(), Node::empty());
        node.batch(format!(
            "link add wan0 up type veth peer name sw0 netns {}
             addr add 192.0.2.10/24 dev wan0
             addr add 2001:db8:1::10/64 dev wan0 nodad",
            router.pid()
        ));
        router.batch(
            "link set sw0 up
             addr add 192.0.2.1/24 dev sw0
             addr add 2001:db8:1::1/64 dev sw0 nodad
             addr add 203.0.113.5/32 dev lo
             addr add 203.0.113.9/32 dev lo
             addr add 172.18.5.5/32 dev lo
             addr add 2001:db8:f::5/128 dev lo",
        );
        node.wait_for_carrier("wan0");
        node.batch("route add default via 192.0.2.1\nroute add default via 2001:db8:1::1");
        Self { _server: Server::on(&router, "[::]:443"), node, router }
    }

    /// A site with so many addresses that a read walks only what a change can reach.
    fn large() -> Self {
        let site = Self::new();
        let services = lines(0..1100, |n| {
            format!("addr add 172.30.{}.{}/32 dev pad0 scope link", n / 250, n % 250)
        });
        site.node.batch(format!("link add pad0 type veth peer name pad1\n{services}"));
        site
    }

    /// Adds `docker0` with 172.17.0.1/16, and switches forwarding on.
    fn add_bridge(&self) {
        self.node.sysctl("ipv4/ip_forward", "1");
        self.node.batch("link add docker0 address 02:42:00:00:00:01 up type bridge\naddr add 172.17.0.1/16 dev docker0");
    }

    /// Makes a workload behind the link `name`. `plug` is the command that attaches that link.
    fn add_workload(&self, name: &str, address: &str, plug: &str, routes: &str) -> Node {
        let workload = Node::empty();
        self.node
            .batch(format!("link add {name} up type veth peer name eth0 netns {}", workload.pid()));
        workload.batch(format!("link set eth0 up\naddr add {address} dev eth0\n{routes}"));
        self.node.wait_for_carrier(name);
        self.node.batch(plug);
        workload
    }

    /// A container on `docker0`, with the address 172.17.0.`number` and the link `veth{number}`.
    fn add_container(&self, number: u8) -> Node {
        let (name, address) = (format!("veth{number}"), format!("172.17.0.{number}/16"));
        self.add_workload(
            &name,
            &address,
            &format!("link set {name} master docker0"),
            "route add default via 172.17.0.1",
        )
    }

    /// A pod with a route of its own, the address 10.244.0.`number` and the link `cali{number}`.
    fn add_pod(&self, number: u8) -> Node {
        self.node.sysctl("ipv4/ip_forward", "1");
        self.router.ip("route replace 10.244.0.0/16 via 192.0.2.10");
        let (name, address) = (format!("cali{number}"), format!("10.244.0.{number}/32"));
        self.add_workload(
            &name,
            &address,
            &format!("route add {address} dev {name}"),
            "route add default via 192.0.2.10 dev eth0 onlink",
        )
    }

    fn masquerade(&self) {
        self.node
            .sh("iptables-nft -t nat -A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE");
    }

    /// Connects to the node from beyond the gateway.
    #[track_caller]
    fn client_of(&self, address: &str) -> TcpStream {
        Attempt::to(address).from(FAR_CLIENT).hold(&self.router)
    }

    #[track_caller]
    fn as_login(&self, command: &str) -> Outcome {
        as_login(&self.node, command)
    }
}

/// Runs a command, with spaces between its words, as a person who has logged in.
#[track_caller]
fn as_login(node: &Node, command: &str) -> Outcome {
    let mut words = command.split(' ');
    node.command_as_login(Some(LOGIN), words.next().unwrap()).args(words).succeed()
}

/// Makes the daemon read everything now.
fn read_now(daemon: &Daemon) {
    daemon.cli("accept --dry-run").outcome();
}

/// The findings about harm, each as its severity, kind and subject.
#[track_caller]
fn harm(daemon: &Daemon) -> Vec<String> {
    let line = |finding: &Value| {
        ["severity", "kind", "subject"].map(|field| text(&finding[field])).join(" ")
    };
    let mut lines: Vec<String> = daemon.findings().iter().map(line).collect();
    lines.retain(|line| line.contains(" path_lost ") || line.contains("_cut_off "));
    lines.sort();
    lines
}

/// Waits until this is the only harm, asserts that it names the process, and returns its finding.
#[track_caller]
fn assert_harm(daemon: &Daemon, expected: &str, culprit: &Outcome) -> Value {
    eventually_eq("the harm", [expected], || harm(daemon));
    let [_, kind, subject] = expected.splitn(3, ' ').collect::<Vec<&str>>()[..] else { panic!() };
    let finding = daemon.wait_for_finding(kind, subject);
    assert_eq!(
        (&finding["actor"]["pid"], &finding["actor"]["login_uid"]),
        (&culprit.pid.into(), &LOGIN.into()),
        "{finding:#}"
    );
    finding
}

/// Asserts that a fresh read finds no harm, not even such as is too young to be a finding.
#[track_caller]
fn assert_nothing_is_waited_out(daemon: &Daemon) {
    let accept = daemon.cli("accept --dry-run --json").outcome().json();
    assert_eq!(accept["refused"], Value::Array(Vec::new()), "{accept:#}");
}

/// Asserts that nothing is harmed, that nothing is being waited out, and that nothing has been harmed.
#[track_caller]
fn assert_no_harm(daemon: &Daemon) {
    assert_nothing_is_waited_out(daemon);
    let log = daemon.process.stderr();
    assert!(
        harm(daemon).is_empty() && !log.contains("path_lost") && !log.contains("_cut_off"),
        "{log}"
    );
}

#[track_caller]
fn assert_says(value: &Value, words: &[&str]) {
    assert!(words.iter().all(|word| value.to_string().contains(word)), "{words:?} in {value:#}");
}

/// Runs the undo script, and waits until no harm is left.
#[track_caller]
fn undo(daemon: &Daemon) {
    let script = daemon.cli("status --undo").outcome().stdout;
    assert!(!script.contains("cuts clients off"), "{script}");
    daemon.node().sh(&script);
    eventually("the harm to end", || harm(daemon).is_empty());
}

/// Asks `why`, and asserts its verdict and its exit status.
#[track_caller]
fn assert_why(daemon: &Daemon, arguments: &str, verdict: &str) -> Value {
    let outcome = daemon.cli(&format!("why --json {arguments}")).outcome();
    let code = match verdict {
        "passes" => 0,
        "blocked" => 1,
        _ => 3,
    };
    assert_eq!(outcome.code, Some(code), "why {arguments}: {outcome:?}");
    assert_eq!(outcome.json()["verdict"], verdict);
    outcome.json()
}
