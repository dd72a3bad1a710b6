//! A path is a finding exactly when `ip route get` and the link's state show that it moved.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use fastrand::Rng;
use netdrift_tests::{Daemon, Node, Run, Value, eventually, seeded, text};

use super::route_get::{Answer, Verdict, route_get};
use super::{LIMIT, operations, wanted_operations};

const NODES: usize = 3;
/// This test divides the number of operations by this, because each of its rounds waits for the
/// kernel.
const SHARE: usize = 8;

/// Each destination as the daemon names it, and an address there. All but the Internet's are
/// watched.
const DESTINATIONS: [(&str, &str); 9] = [
    ("internet ipv4", "93.184.215.14"),
    ("internet ipv4", "198.41.0.4"),
    ("internet ipv6", "2001:503:ba3e::2:30"),
    ("10.2.0.5", "10.2.0.5"),
    ("10.1.1.77", "10.1.1.77"),
    ("172.16.0.5", "172.16.0.5"),
    ("192.0.2.77", "192.0.2.77"),
    ("fd00:2::5", "fd00:2::5"),
    ("2001:db9::5", "2001:db9::5"),
];

/// Random operations soon leave nothing reachable, so each baseline starts from this.
const HEALTHY: &str = "
link del eth0
link del eth1
link del eth2
link del far0
link del far1
link del br0
link del br1
route flush table 100
route flush table main
nexthop flush
link add eth0 up type veth peer name far0
link add eth1 up type veth peer name far1
link set far0 up
link set far1 up
addr add 192.0.2.11/24 dev eth0
addr add 10.1.1.1/24 dev eth1
addr add 2001:db8::11/64 dev eth0 nodad
route add 0.0.0.0/0 via 192.0.2.1 metric 2
route add ::/0 via 2001:db8::1 metric 2
route add 172.16.0.0/12 via 10.1.1.2
route add 0.0.0.0/0 via 10.1.1.2 table 100
";

#[test]
fn a_path_is_a_finding_exactly_when_the_kernel_says_that_it_moved() {
    let (wanted, mut random) = (wanted_operations() / SHARE / NODES, seeded());
    std::thread::scope(|scope| {
        for random in [(); NODES].map(|()| random.fork()) {
            scope.spawn(move || Trial::start(random).play(wanted));
        }
    });
}

struct Trial {
    random: Rng,
    node: Node,
    daemon: Daemon,
    accepted: Vec<Answer>,
    last: Vec<Answer>,
    /// For each destination, the processes since the baseline after which its answer differed.
    movers: HashMap<&'static str, BTreeSet<String>>,
    /// The destinations that were unreachable in the baseline and have been reachable since. The
    /// daemon may have adopted their paths.
    came_up: BTreeSet<usize>,
    story: String,
    seen: BTreeMap<Verdict, usize>,
}

impl Trial {
    fn start(random: Rng) -> Self {
        let node = Node::empty();
        let watched: Vec<_> = DESTINATIONS[3..].iter().map(|(_, address)| address).collect();
        let config = format!(
            "[debounce]\nquiet = '5ms'\nmax = '50ms'\n[watch]\npaths = {watched:?}\n[ignore]\nsections = ['dns']"
        );
        let daemon = Daemon::on(&node).events("ebpf").config(&config).start();
        let (accepted, last, movers, came_up, story, seen) = Default::default();
        Self { random, node, daemon, accepted, last, movers, came_up, story, seen }
    }

    fn ask(&self) -> Vec<Answer> {
        route_get(&self.node, &DESTINATIONS.map(|(_, address)| address))
    }

    fn play(mut self, wanted: usize) {
        let mut applied = 0;
        while applied < wanted {
            self.start_afresh();
            for step in 0..12 {
                if step == 4 {
                    self.accept();
                }
                let name = format!("op{applied}");
                // Most random operations make no sense at the time and fail, so try until one
                // works.
                while !self.run(&name) {}
                applied += 1;
                self.compare(&name);
            }
        }
        println!("{applied} operations: {:?}", self.seen);
        for verdict in [Verdict::Same, Verdict::Changed, Verdict::Lost] {
            assert!(self.seen.contains_key(&verdict), "no path was {verdict:?}");
        }
    }

    fn start_afresh(&mut self) {
        let rules = (1..=3).map(|n| format!("rule del pref 10{n}\n").repeat(4)).collect::<String>();
        self.node.command("ip").args(["-force", "-batch", "-"]).input(rules).outcome();
        for line in HEALTHY.lines().filter(|line| !line.is_empty()) {
            self.node.command("ip").args(line.split(' ')).outcome();
        }
        self.story = "# from the healthy network\n".into();
        self.accept();
    }

    fn run(&mut self, name: &str) -> bool {
        let command = operations::pick(&mut self.random);
        let worked = !command.contains(operations::EXPIRING_LINK)
            && self.node.ip_called(name).input(&command).outcome().code == Some(0);
        if worked {
            self.story += &format!("{name}: {command}\n");
        }
        worked
    }

    fn accept(&mut self) {
        self.accepted = eventually("a baseline that nothing moved under", || {
            let before = self.ask();
            self.daemon.accept();
            (self.ask() == before).then_some(before)
        });
        (self.last, self.movers, self.came_up) =
            (self.accepted.clone(), HashMap::new(), BTreeSet::new());
        self.story += "# accept\n";
    }

    fn compare(&mut self, name: &str) {
        let start = Instant::now();
        let (verdicts, findings) = eventually("the findings", || {
            let verdicts = self.verdicts(name);
            let mut findings = self.daemon.findings();
            findings.retain(|finding| finding["key"]["type"] == "path");
            let wrong: Vec<_> = verdicts
                .iter()
                .filter(|(name, verdict)| !verdict.allows(reported(&findings, name)))
                .collect();
            assert!(
                wrong.is_empty() || start.elapsed() < LIMIT,
                "{wrong:?} after:\n{}accepted: {:#?}\nnow: {:#?}\nfindings: {findings:#?}",
                self.story,
                self.accepted,
                self.last,
            );
            wrong.is_empty().then_some((verdicts, findings))
        });
        verdicts.values().for_each(|verdict| *self.seen.entry(*verdict).or_default() += 1);
        for finding in findings.iter().filter(|finding| finding["actor"]["kind"] == "process") {
            let named = text(&finding["actor"]["comm"]);
            for path in moved(finding) {
                let (destination, source) = (text(&path["destination"]), text(&path["source"]));
                // An IPv6 address becomes a source a second or two after it was added.
                let added_the_source = source.contains(':')
                    && self.story.contains(&format!("{named}: addr add {source}/"));
                let is_right = added_the_source
                    || self.movers.get(destination).is_none_or(|names| names.contains(named));
                assert!(
                    is_right,
                    "a wrong name for {destination} after:\n{}{finding:#}",
                    self.story
                );
            }
        }
    }

    /// Judges each destination's path. The Internet has two halves, and the worse verdict counts.
    fn verdicts(&mut self, process: &str) -> BTreeMap<&'static str, Verdict> {
        let now = self.ask();
        let mut verdicts = BTreeMap::new();
        for (at, (name, _)) in DESTINATIONS.into_iter().enumerate() {
            let movers = self.movers.entry(name).or_default();
            movers.extend((now[at] != self.last[at]).then(|| process.to_owned()));
            let verdict = match self.came_up.contains(&at) {
                true => Verdict::Open,
                false => now[at].since(&self.accepted[at]),
            };
            self.came_up.extend(
                (!self.accepted[at].is_reachable() && now[at].is_reachable()).then_some(at),
            );
            let worst = verdicts.entry(name).or_insert(verdict);
            *worst = verdict.max(*worst);
        }
        self.last = now;
        verdicts
    }
}

fn moved(finding: &Value) -> impl Iterator<Item = &Value> {
    finding["values"]["paths"]["moved"].as_array().unwrap().iter().map(|path| &path["new"])
}

fn reported(findings: &[Value], destination: &str) -> Verdict {
    let mut paths = findings.iter().flat_map(moved);
    match paths.find(|path| path["destination"] == destination) {
        Some(path) if path["reachable"] == true => Verdict::Changed,
        Some(_) => Verdict::Lost,
        // A finding lists only a limited number of paths.
        None if findings.iter().any(|finding| finding["values"]["paths"]["omitted"] != 0) => {
            Verdict::Open
        }
        None => Verdict::Same,
    }
}
