//! After any sequence of operations and upsets, the daemon's view is the kernel's, and every process
//! that it names made that change. What it showed at each quiet point stays on record.

mod attributes;
mod filler;
mod observer;
mod operations;
mod oracle;
mod past;
mod paths;
mod record;
mod route_get;
mod undo;
mod undone;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use jiff::Timestamp;
use netdrift_tests::{
    Node, Process, Run, Signal, View, eventually, length, lines, overflow, seeded,
};
use observer::Observer;
use operations::EXPIRING_LINK;
use oracle::Kernel;
use record::{Record, Turn};

/// A round mostly waits for the kernel to announce carrier, so several nodes share the work.
const NODES: usize = 4;
/// The time that the daemon has to catch up. It is well short of the periodic read, which would
/// mend a missed event unnoticed.
const LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Upset {
    Overflow,
    Reload,
    Accept,
    Restart,
}

/// Each upset, and its rarity: it happens in one of so many turns. Every node also has each once at
/// its start.
const UPSETS: [(Upset, u32); 4] =
    [(Upset::Overflow, 150), (Upset::Reload, 25), (Upset::Accept, 12), (Upset::Restart, 150)];

fn config(watches_ipv6: bool) -> String {
    let ipv6 = if watches_ipv6 { r#", "fd00::/8""# } else { "" };
    format!("[debounce]\nquiet = \"5ms\"\nmax = \"50ms\"\n[watch]\nroutes = [\"10.0.0.0/8\"{ipv6}]")
}

fn wanted_operations() -> usize {
    std::env::var("NETDRIFT_OPERATIONS").map_or(length(1000, 3000), |n| n.parse().unwrap())
}

#[test]
fn the_view_equals_one_derived_from_ip_and_every_name_is_right() {
    let (wanted, mut random) = (wanted_operations(), seeded());
    std::thread::scope(|scope| {
        for number in 0..NODES {
            let random = random.fork();
            let trial = move || Trial::start(random, Node::empty());
            scope.spawn(move || trial().play(wanted.div_ceil(NODES), number == 0));
        }
    });
}

#[test]
fn the_same_holds_where_every_table_is_large_and_so_is_read_in_part() {
    Trial::start(seeded(), filler::node()).play(wanted_operations().div_ceil(2 * NODES), false);
}

struct Trial {
    random: Rng,
    node: Node,
    observers: [Observer; 2],
    watches_ipv6: bool,
    /// The kernel's state as of the last turn or quiet point.
    kernel: Kernel,
    record: Record,
    /// A process that changes workload links, from an overflow until the next quiet point.
    churn: Option<Process>,
    applied: usize,
    turns: usize,
    upsets: BTreeMap<Upset, usize>,
    /// What happened since the last quiet point, for the message of a failure.
    round: String,
}

impl Trial {
    fn start(random: Rng, node: Node) -> Self {
        node.batch(format!(
            "link add {EXPIRING_LINK} up type bridge\nlink add pod0 up type veth peer name pod1"
        ));
        let observers = [("ebpf", 10947), ("netlink", 10948)]
            .map(|(events, port)| Observer::start(&node, events, port, &config(true)));
        Self {
            kernel: Kernel::read(&node),
            random,
            node,
            observers,
            watches_ipv6: true,
            record: Record::default(),
            churn: None,
            applied: 0,
            turns: 0,
            upsets: BTreeMap::new(),
            round: String::new(),
        }
    }

    /// Applies at least `wanted` operations, and compares after each round of them.
    fn play(mut self, wanted: usize, rotates: bool) {
        let mut comparisons = 0;
        while self.applied < wanted || self.upsets.len() < UPSETS.len() {
            // Any later event can cover for a missed one, so most turns are one operation.
            let max_operations = if self.random.u8(..3) == 0 { 100 } else { 1 };
            for _ in 0..self.random.usize(1..=4) {
                self.take_turn(max_operations);
            }
            self.compare();
            comparisons += 1;
        }

        let Self { applied, upsets, record: Record { names: [names, seen], .. }, .. } = &self;
        println!("{applied} operations, {comparisons} comparisons, {upsets:?}");
        println!("{names} names, {seen} of them of changes that ip showed");
        assert!(*seen > applied / 10, "too few changes have a name");
        for Observer { daemon, .. } in &self.observers {
            assert_eq!(daemon.metric("netdrift_decode_errors_total"), 0.0);
            eventually("the fingerprint of a fresh read", || {
                let mut snapshot = self.node.netdrift("snapshot --json --config");
                snapshot.arg(daemon.config_file()).succeed().json()["fingerprint"]
                    == daemon.fingerprint()
            });
        }
        if rotates {
            self.observers[1].daemon.stop();
            past::rotate_history(&self.observers[0].daemon);
        }
        for observer in &mut self.observers {
            let checked = observer.quiet_points.check(&observer.daemon, 1);
            assert!(checked > comparisons / 2, "only {checked} quiet points");
            observer.daemon.process.end(Signal::TERM);
            observer.quiet_points.check(&observer.daemon, 10);
        }
    }

    fn take_turn(&mut self, max_operations: usize) {
        let compat_mode = self.random.u8(..2).to_string();
        self.node.sysctl("ipv4/nexthop_compat_mode", &compat_mode);
        self.node.sysctl("ipv6/route/skip_notify_on_dev_down", &self.random.u8(..2).to_string());
        let count = self.random.usize(1..=max_operations);
        let commands: Vec<_> = (0..count).map(|_| operations::pick(&mut self.random)).collect();
        self.turns += 1;
        let drawn = UPSETS.iter().find(|(_, rarity)| self.random.u32(..rarity) == 0);
        let upset = UPSETS.get(self.turns.wrapping_sub(10)).or(drawn).map(|(upset, _)| *upset);
        self.round += &format!("# turn {}, compat mode {compat_mode}, {upset:?}\n", self.turns);
        if let Some(upset) = upset {
            *self.upsets.entry(upset).or_default() += 1;
            self.cause(upset);
        }

        let overflows = upset == Some(Upset::Overflow);
        let stopped = [(); 2].map(|()| overflows || self.random.u8(..3) == 0);
        let signal = |observers: &[Observer], send: fn(&Process)| {
            let chosen = observers.iter().zip(stopped).filter(|(_, is_stopped)| *is_stopped);
            chosen.for_each(|(observer, _)| send(&observer.daemon.process));
        };
        signal(&self.observers, Process::pause);
        // The first part is queued, and what undoes it may be lost.
        let (queued, lost) = commands.split_at(if overflows { count / 2 } else { count });
        self.run(&format!("op{}", self.turns), queued);
        if self.random.u8(..4) == 0 {
            self.write_sysctl();
        }
        if overflows {
            self.node.batch(overflow("pod1"));
            self.run(&format!("lost{}", self.turns), lost);
        }
        signal(&self.observers, Process::resume);
    }

    /// Starts an upset, which takes effect while the turn runs.
    fn cause(&mut self, upset: Upset) {
        match upset {
            Upset::Overflow if self.churn.is_none() => {
                // Enough service addresses for a dump to come in pieces. With a wider scope they
                // would move paths, as the source for links that have no address.
                let services = lines(0..600, |n| {
                    format!("addr add 172.30.{}.{}/32 dev kube-ipvs0 scope link", n / 250, n % 250)
                });
                self.node.batch(format!("link add kube-ipvs0 type bridge\n{services}"));
                let changes =
                    "addr add 172.31.0.1/32 dev pod0 scope link\naddr del 172.31.0.1/32 dev pod0\n";
                self.churn = Some(self.node.churn(changes.repeat(5)));
            }
            Upset::Overflow => {}
            Upset::Reload => {
                self.watches_ipv6 = self.random.bool();
                self.observers
                    .iter()
                    .for_each(|observer| observer.daemon.reload(&config(self.watches_ipv6)));
            }
            Upset::Accept => self.observers.iter_mut().for_each(Observer::begin_accept),
            Upset::Restart => {
                let signal = if self.random.bool() { Signal::TERM } else { Signal::KILL };
                self.observers.iter_mut().for_each(|observer| observer.restart(signal));
            }
        }
    }

    /// Runs commands as a process called `name`, and records what they changed. Many make no sense
    /// at the time, and fail.
    fn run(&mut self, name: &str, commands: &[String]) {
        let (began, mut pids, mut rest) = (Timestamp::now(), Vec::new(), commands);
        // Even with -force, some errors end ip. A line printed after each command shows where.
        while !rest.is_empty() {
            let batch = lines(0..rest.len(), |n| format!("{}\nlink show dev lo", rest[n]));
            let mut ip = self.node.command(self.node.ip_alias(name));
            let outcome = ip.args(["-oneline", "-force", "-batch", "-"]).input(batch).outcome();
            let reached = outcome.stdout.lines().count();
            let failed = |n| outcome.stderr.contains(&format!("Command failed -:{}\n", 2 * n + 1));
            for n in (0..reached).filter(|n| !failed(*n)) {
                self.applied += 1;
                self.round += &format!("{}\n", rest[n]);
            }
            pids.push(outcome.pid);
            rest = rest.get(reached + 1..).unwrap_or_default();
        }
        self.end_turn(
            name,
            Turn { pids, commands: commands.to_vec(), began, ended: Timestamp::now() },
        );
    }

    fn write_sysctl(&mut self) {
        let (name, write) =
            (format!("sysctl{}", self.turns), operations::pick_sysctl(&mut self.random));
        let ((key, value), began) = (write.split_once('=').unwrap(), Timestamp::now());
        let outcome = self.node.sysctl_called(&name, key, value);
        self.applied += usize::from(outcome.code == Some(0));
        self.round += &format!("sysctl {write}\n");
        let (pids, commands) = (vec![outcome.pid], vec![format!("sysctl {write}")]);
        self.end_turn(&name, Turn { pids, commands, began, ended: Timestamp::now() });
    }

    fn end_turn(&mut self, name: &str, turn: Turn) {
        let before = std::mem::replace(&mut self.kernel, Kernel::read(&self.node));
        self.record.add(name.to_owned(), turn, [&before.facts, &self.kernel.facts]);
    }

    fn compare(&mut self) {
        self.observers.iter_mut().for_each(Observer::end_accepts);
        let (start, mut is_fresh) = (Instant::now(), true);
        eventually("both views", || {
            if !std::mem::take(&mut is_fresh) {
                self.kernel = Kernel::read(&self.node);
            }
            let truth = self.kernel.covered(self.watches_ipv6);
            self.observers.iter().all(|Observer { events, daemon, .. }| {
                let mut status = daemon.status();
                status["findings"].as_array().unwrap().iter().for_each(|finding| self.record.check_finding(finding));
                let view = oracle::from_view(&View(status["snapshot"].take()));
                let is_right = view == truth && status["checks"]["kernel"]["success"] == true;
                assert!(
                    is_right || start.elapsed() < LIMIT,
                    "with {events}, after {} operations, ending in:\n{}missing: {:#?}\nextra: {:#?}\n{}",
                    self.applied,
                    self.round,
                    &truth - &view,
                    &view - &truth,
                    status["checks"],
                );
                is_right
            })
        });
        for observer in &mut self.observers {
            observer.new_entries().iter().for_each(|entry| self.record.check_entry(entry));
            observer.quiet_points.note(&observer.daemon);
        }
        if self.churn.take().is_some() {
            self.node.batch("link del kube-ipvs0\naddr flush dev pod0");
        }
        self.round.clear();
    }
}
