//! Holds `why` against real connections, under random firewalls, routes and rules.

mod rules;

use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use fastrand::Rng;
use netdrift_tests::traffic::{Attempt, Server, echo};
use netdrift_tests::{Daemon, Node, Value, json, length, seeded, text};

use super::{Site, read_now};

const PER_ROUND: usize = 100;
const PORTS: [u16; 3] = [80, 443, 8080];

/// The addresses of one family.
struct Plan {
    /// The node's on `wan0`, on `wan1` and on `docker0`.
    own: [&'static str; 3],
    /// The router's on those two uplinks.
    gateways: [&'static str; 2],
    far: [&'static str; 2],
    /// A container's on `docker0`, and a pod's with a route of its own.
    workloads: [&'static str; 2],
    /// Prefixes around the first far host, the container, the pod and each uplink.
    prefixes: [&'static str; 5],
}

const PLANS: [Plan; 2] = [
    Plan {
        own: ["192.0.2.10", "198.51.100.10", "172.17.0.1"],
        gateways: ["192.0.2.1", "198.51.100.1"],
        far: ["203.0.113.5", "172.18.5.5"],
        workloads: ["172.17.0.2", "10.244.0.5"],
        prefixes: [
            "203.0.113.0/25",
            "172.17.0.0/16",
            "10.244.0.0/20",
            "192.0.2.0/24",
            "198.51.100.0/24",
        ],
    },
    Plan {
        own: ["2001:db8:1::10", "2001:db8:2::10", "2001:db8:17::1"],
        gateways: ["2001:db8:1::1", "2001:db8:2::1"],
        far: ["2001:db8:f::5", "2001:db8:e::5"],
        workloads: ["2001:db8:17::2", "2001:db8:44::5"],
        prefixes: [
            "2001:db8:f::/52",
            "2001:db8:17::/64",
            "2001:db8:44::/48",
            "2001:db8:1::/64",
            "2001:db8:2::/64",
        ],
    },
];

fn pick<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

struct World {
    site: Site,
    workloads: [Node; 2],
    _servers: Vec<Server>,
}

impl World {
    fn new() -> Self {
        let site = Site::new();
        let Site { node, router, .. } = &site;
        site.add_bridge();
        let workloads = [site.add_container(2), site.add_pod(5)];
        node.batch(format!(
            "link add wan1 up type veth peer name sw1 netns {}
             addr add 198.51.100.10/24 dev wan1
             addr add 2001:db8:2::10/64 dev wan1 nodad
             addr add 2001:db8:17::1/64 dev docker0 nodad
             addr add fe80::1/64 dev cali5 nodad
             route add 2001:db8:44::5 dev cali5",
            router.pid()
        ));
        workloads[0].batch(
            "addr add 2001:db8:17::2/64 dev eth0 nodad\nroute add default via 2001:db8:17::1",
        );
        workloads[1].batch(
            "addr add 2001:db8:44::5/128 dev eth0 nodad\nroute add default via fe80::1 dev eth0",
        );
        router.batch("link set sw1 up\naddr add 198.51.100.1/24 dev sw1\naddr add 2001:db8:2::1/64 dev sw1 nodad\naddr add 2001:db8:e::5/128 dev lo");
        node.wait_for_carrier("wan1");
        // The router answers a workload over the uplink that it came from, and reaches it over the first.
        router.sh("nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }
                   add rule inet t in iifname sw1 ct state new ct mark set 1
                   add chain inet t out { type route hook output priority -150; }; add rule inet t out meta mark set ct mark'
                   ip rule add fwmark 1 lookup 1; ip -6 rule add fwmark 1 lookup 1");
        let mut servers = vec![Server::on(router, "[::]:80"), Server::on(router, "[::]:8080")];
        for plan in &PLANS {
            for prefix in &plan.prefixes[1..3] {
                router.batch(format!(
                    "route replace {prefix} via {}\nroute add {prefix} via {} table 1",
                    plan.own[0], plan.own[1]
                ));
            }
            let loopback = if plan.own[0].contains(':') { "::1" } else { "127.0.0.1" };
            let on_node =
                plan.own.iter().chain([&loopback]).map(|address| (node, address, &PORTS[..2]));
            let on_router =
                plan.gateways.iter().chain(&plan.far).map(|address| (router, address, &PORTS[..]));
            let on_workloads = workloads
                .iter()
                .zip(&plan.workloads)
                .map(|(machine, address)| (machine, address, &PORTS[..]));
            for (machine, address, ports) in on_node.chain(on_router).chain(on_workloads) {
                ports.iter().for_each(|port| {
                    echo(machine, SocketAddr::new(address.parse().unwrap(), *port))
                });
            }
        }
        for (machine, ports) in
            [(node, &PORTS[..2]), (&workloads[0], &PORTS[..]), (&workloads[1], &PORTS[..])]
        {
            servers.extend(ports.iter().map(|port| Server::on(machine, &format!("[::]:{port}"))));
        }
        node.sysctl("ipv6/conf/all/forwarding", "1");
        let world = Self { site, workloads, _servers: servers };
        world.fix_neighbours();
        world
    }

    /// ARP is subject to routes and to the reverse-path filter too, so a cache that expires during a round
    /// would change its answers.
    fn fix_neighbours(&self) {
        let (Site { node, router, .. }, [container, pod]) = (&self.site, &self.workloads);
        let tell = |machine: &Node,
                    link: &str,
                    addresses: &[&str],
                    (other, its_link): (&Node, &str)| {
            let mac = other.ip_json(&format!("link show dev {its_link}"))[0]["address"].clone();
            let line = |address: &&str| {
                format!("neigh replace {address} lladdr {} dev {link} nud permanent\n", text(&mac))
            };
            machine.batch(addresses.iter().map(line).collect::<String>());
        };
        for plan in &PLANS {
            for (index, (own, far)) in [("wan0", "sw0"), ("wan1", "sw1")].into_iter().enumerate() {
                tell(node, own, &[plan.gateways[index]], (router, far));
                tell(router, far, &[plan.own[index]], (node, own));
            }
            tell(node, "docker0", &[plan.workloads[0]], (container, "eth0"));
            tell(node, "cali5", &[plan.workloads[1]], (pod, "eth0"));
            tell(container, "eth0", &[plan.own[2]], (node, "docker0"));
        }
        tell(pod, "eth0", &["192.0.2.10", "fe80::1"], (node, "cali5"));
    }

    /// Picks a connection out, in or through. Returns its machine, and the link on which it arrives if the
    /// subnets alone would mislead.
    fn connection(&self, random: &mut Rng) -> (&Node, Attempt, Option<&'static str>) {
        let plan = &PLANS[random.usize(..2)];
        let (remote, side) = ([plan.far, plan.gateways].concat(), random.usize(..2));
        let (machine, from, to, link) = match random.u8(..10) {
            0..=2 => {
                let from = (random.u8(..4) == 0).then(|| plan.own[side]);
                (
                    &self.site.node,
                    from,
                    pick(
                        random,
                        &[&remote[..], &plan.far, &plan.workloads, &plan.own[..1]].concat(),
                    ),
                    None,
                )
            }
            3..=5 => (
                &self.site.router,
                Some(pick(random, &[plan.far[0], plan.far[1], plan.gateways[side]])),
                plan.own[side],
                None,
            ),
            6 => (
                &self.site.router,
                Some(pick(random, &plan.far)),
                plan.workloads[side],
                Some("wan0"),
            ),
            _ => {
                let to = pick(
                    random,
                    &[&remote[..], &plan.far, &plan.own, &[plan.workloads[1 - side]]].concat(),
                );
                (&self.workloads[side], Some(plan.workloads[side]), to, None)
            }
        };
        let attempt = Attempt {
            is_udp: random.u8(..3) == 0,
            from: from.map(|from| from.parse().unwrap()),
            source_port: 0,
            to: SocketAddr::new(to.parse::<IpAddr>().unwrap(), pick(random, &PORTS)),
            patience: Duration::from_millis(150),
        };
        (machine, attempt, link)
    }
}

/// Asks the daemon as the command does. Starting that ten thousand times would take minutes.
fn ask(daemon: &Daemon, attempt: Attempt, link: Option<&str>) -> Value {
    let transport = if attempt.is_udp { "udp" } else { "tcp" };
    let mut stream = UnixStream::connect(daemon.socket()).unwrap();
    let question = json!({"why": {"transport": transport, "from": attempt.from, "to": attempt.to, "link": link}});
    stream.write_all(format!("{question}\n").as_bytes()).unwrap();
    let reply: Value =
        serde_json::from_str(&BufReader::new(stream).lines().next().unwrap().unwrap()).unwrap();
    assert!(reply["answer"].is_object(), "{attempt:?}: {reply}");
    reply["answer"].clone()
}

#[test]
fn no_verdict_is_wrong_and_few_are_unknown() {
    let (world, mut random) = (World::new(), seeded());
    // It judges no harm, whose memory of earlier rounds would add to what `why` sees.
    let daemon = Daemon::on(&world.site.node)
        .config("[ignore]\nsections = [\"firewall\", \"services\"]")
        .start();
    read_now(&daemon);
    // A source port is used once, so that no connection meets an earlier one's tracking.
    let next_port = AtomicU16::new(33_000);
    let is_answered = |machine: &Node, attempt: Attempt| {
        Attempt { source_port: next_port.fetch_add(1, Ordering::Relaxed), ..attempt }
            .make(machine)
            .is_some()
    };
    let (total, mut passed, mut unknown) = (length(1500, 10_000), 0, 0);
    let mut wrong: Vec<String> = Vec::new();
    for round in 0..total / PER_ROUND {
        let script = rules::script(&mut random);
        world.site.node.sh(&script);
        let connections: Vec<_> = (0..PER_ROUND).map(|_| world.connection(&mut random)).collect();
        let results: Vec<bool> = std::thread::scope(|scope| {
            let start = |(machine, attempt, _): &(&Node, Attempt, _)| {
                let (machine, attempt) = (Node::clone(machine), *attempt);
                scope.spawn(move || is_answered(&machine, attempt))
            };
            connections
                .iter()
                .map(start)
                .collect::<Vec<_>>()
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        });
        for ((machine, attempt, link), was_answered) in connections.into_iter().zip(results) {
            let answer = ask(&daemon, attempt, link);
            let patiently =
                || is_answered(machine, Attempt { patience: Duration::from_secs(3), ..attempt });
            let is_right = match text(&answer["verdict"]) {
                "passes" => was_answered || patiently(),
                "blocked" => !was_answered,
                _ => true,
            };
            wrong.extend(
                (!is_right).then(|| format!("round {round}: {attempt:?}\n{answer:#}\n{script}")),
            );
            passed += usize::from(answer["verdict"] == "passes");
            unknown += usize::from(answer["verdict"] == "unknown");
        }
    }
    println!("of {total} verdicts, {passed} pass and {unknown} are unknown");
    assert!(
        wrong.is_empty(),
        "{} are wrong:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(20)].join("\n")
    );
    assert!(unknown * 20 <= total && (total / 4..total * 3 / 4).contains(&passed));
}
