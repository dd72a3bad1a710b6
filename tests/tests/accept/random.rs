//! Several logins change a node at random, under rules and accepts by hand. Whatever enters the
//! baseline must have been covered, by the test's own record of who did what.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use netdrift_tests::{Daemon, Node, Run, Value, length, seeded, text};

use super::{accept, reaches, sysctl_as_login};

const LOGINS: [u32; 3] = [4001, 4002, 4003];
const NEW_LINKS: [&str; 2] = ["mv0", "mv1"];
const SYSCTLS: [(&str, &[&str]); 3] =
    [("rp_filter", &["0", "1", "2"]), ("proxy_arp", &["0", "1"]), ("arp_ignore", &["0", "1"])];
/// No event names who writes this sysctl.
const SILENT: &str = "arp_ignore";
/// Each pattern has at most one `*`, at its start or its end.
const PATTERNS: [&str; 7] =
    ["* mtu", "mv*", "wan*", "net.ipv4.conf.all.*", "net.*", "pref *", "default *"];
const DEFAULT_ROUTE: &str = "default via 192.0.2.1 dev wan0";

/// Facts by their subjects.
type Facts = BTreeMap<String, String>;

/// An `[[accept]]` rule, or an `accept` command.
#[derive(Clone, Copy, Debug)]
struct Cover {
    login: Option<u32>,
    pattern: Option<&'static str>,
}

impl Cover {
    fn covers(&self, subject: &str, login: Option<u32>) -> bool {
        let matches = |pattern: &str| match pattern.split_once('*') {
            Some((start, end)) => subject.starts_with(start) && subject.ends_with(end),
            None => pattern == subject,
        };
        self.login.is_none_or(|wanted| login == Some(wanted)) && self.pattern.is_none_or(matches)
    }
}

/// One command's effect on one fact.
#[derive(Debug)]
struct Step {
    value: Option<String>,
    login: Option<u32>,
    /// The subjects under which the step can be accepted.
    subjects: Vec<String>,
}

struct Scene {
    node: Node,
    daemon: Daemon,
    rng: Rng,
    rules: Vec<Cover>,
    kernel: Facts,
    /// The kernel's facts when the daemon last read them.
    settled: Facts,
    baseline: Facts,
    /// Each fact's steps since its value in the baseline.
    steps: BTreeMap<String, Vec<Step>>,
    story: Vec<String>,
    taken: usize,
}

/// The facts that the test changes, as `ip` and `/proc` show them.
fn kernel_facts(node: &Node) -> Facts {
    let mut facts = Facts::new();
    let mut sysctls_of: Vec<String> = vec!["all".into(), "default".into()];
    for link in node.ip_json("address show") {
        let name = text(&link["ifname"]);
        if name.starts_with("wan") || NEW_LINKS.contains(&name) {
            facts.insert(name.into(), String::new());
            facts.insert(format!("{name} mtu"), link["mtu"].to_string());
            sysctls_of.push(name.into());
            let addresses = link["addr_info"].as_array().unwrap().iter();
            for address in addresses.filter(|address| address["prefixlen"] == 32) {
                facts.insert(format!("{name} {}/32", text(&address["local"])), String::new());
            }
        }
    }
    node.enter(|| {
        for (link, (word, _)) in sysctls_of.iter().flat_map(|link| SYSCTLS.map(|it| (link, it))) {
            let value = std::fs::read_to_string(format!("/proc/sys/net/ipv4/conf/{link}/{word}"));
            facts.insert(format!("net.ipv4.conf.{link}.{word}"), value.unwrap().trim().into());
        }
    });
    for rule in node.ip_json("rule show table 100") {
        facts.insert(format!("pref {} from all lookup 100", rule["priority"]), String::new());
    }
    if !node.ip_json("route show default").is_empty() {
        facts.insert(DEFAULT_ROUTE.into(), String::new());
    }
    facts
}

/// The same facts of the baseline.
fn baseline_facts(baseline: &Value) -> Facts {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let mut facts = Facts::new();
    for link in list(&baseline["links"]).iter().filter(|link| link["name"] != "lo") {
        let name = text(&link["name"]);
        facts.insert(name.into(), String::new());
        facts.insert(format!("{name} mtu"), link["mtu"].to_string());
        for address in list(&link["addresses"]).iter().filter(|it| text(it).ends_with("/32")) {
            facts.insert(format!("{name} {}", text(address)), String::new());
        }
    }
    for (name, value) in baseline["sections"]["sysctl"]["facts"].as_object().unwrap() {
        if SYSCTLS.iter().any(|(word, _)| name.ends_with(word)) && !name.contains(".lo.") {
            facts.insert(name.clone(), text(value).into());
        }
    }
    let rules = list(&baseline["rules"]).into_iter().filter(|it| text(it).ends_with("lookup 100"));
    let others = rules.chain(list(&baseline["routes"]));
    facts.extend(others.map(|subject| (text(&subject).to_owned(), String::new())));
    facts
}

/// The new link that a fact belongs to.
fn new_link_of(subject: &str) -> Option<&'static str> {
    NEW_LINKS.into_iter().find(|link| subject.contains(link))
}

impl Scene {
    fn start(mut rng: Rng) -> Self {
        let node = Node::with_uplinks();
        let mut pattern = || rng.choice(PATTERNS).filter(|_| rng.bool());
        let rules = vec![
            Cover { login: Some(LOGINS[0]), pattern: pattern() },
            Cover { login: Some(LOGINS[1]), pattern: pattern().or(Some("default *")) },
        ];
        let table = |rule: &Cover| {
            let subjects = rule.pattern.map(|pattern| format!("subjects = [{pattern:?}]"));
            format!(
                "[[accept]]\nlogin = \"{}\"\n{}\n",
                rule.login.unwrap(),
                subjects.unwrap_or_default()
            )
        };
        let config: String = rules.iter().map(table).collect();
        let daemon = Daemon::on(&node).events("ebpf").config(&config).start();
        let kernel = kernel_facts(&node);
        let (settled, baseline, steps) = (kernel.clone(), kernel.clone(), BTreeMap::new());
        let story = vec![config];
        Self { node, daemon, rng, rules, kernel, settled, baseline, steps, story, taken: 0 }
    }

    /// Makes one change as a random login, and notes every fact that it altered.
    fn change(&mut self) {
        let (rng, has) = (&mut self.rng, |subject: &str| self.kernel.contains_key(subject));
        let mut login = rng.choice(LOGINS);
        let links: Vec<&str> =
            ["wan0"].into_iter().chain(NEW_LINKS).filter(|link| has(link)).collect();
        let (link, number) = (links[rng.usize(..links.len())], rng.u8(1..4));
        let toggle = |subject: &str| if has(subject) { "del" } else { "add" };
        let (subject, command) = match rng.u8(..12) {
            0..2 => (format!("{link} mtu"), format!("link set {link} mtu {}", rng.u16(1300..1500))),
            2..4 => match rng.choice(NEW_LINKS).unwrap() {
                link if has(link) => (link.into(), format!("link del {link}")),
                link => (link.into(), format!("link add {link} link wan1 up type macvlan")),
            },
            4 => {
                let address = format!("203.0.113.{number}/32");
                let subject = format!("{link} {address}");
                let command = format!("address {} {address} dev {link}", toggle(&subject));
                (subject, command)
            }
            5 => {
                let subject = format!("pref {number} from all lookup 100");
                (subject.clone(), format!("rule {} {subject}", toggle(&subject)))
            }
            6 => (DEFAULT_ROUTE.into(), format!("route {} {DEFAULT_ROUTE}", toggle(DEFAULT_ROUTE))),
            _ => {
                let link = rng.choice([link, link, "all", "default"]).unwrap();
                let (word, values) = rng.choice(SYSCTLS).unwrap();
                let value = rng.choice(values).unwrap();
                sysctl_as_login(&self.node, login, &format!("ipv4/conf/{link}/{word}"), value);
                self.story.push(format!("{login:?} {link}.{word} = {value}"));
                login.take_if(|_| word == SILENT);
                (format!("net.ipv4.conf.{link}.{word}"), String::new())
            }
        };
        if !command.is_empty() {
            self.node.ip_as_login(login, &command);
            self.story.push(format!("{login:?} ip {command}"));
        }
        let before = std::mem::replace(&mut self.kernel, kernel_facts(&self.node));
        let all: BTreeSet<&String> = before.keys().chain(self.kernel.keys()).collect();
        for fact in all.into_iter().filter(|fact| before.get(*fact) != self.kernel.get(*fact)) {
            // A new link may be stored without what was written to `default` in the same window.
            let default = fact.replace(&format!(".{subject}."), ".default.");
            let inherited = self.settled.get(&default).filter(|_| default != *fact);
            let values = inherited.map(Some).into_iter().chain([self.kernel.get(fact)]);
            let subjects = vec![fact.clone(), subject.clone()];
            let steps = values.map(|value| Step {
                value: value.cloned(),
                login,
                subjects: subjects.clone(),
            });
            self.steps.entry(fact.clone()).or_default().extend(steps);
        }
    }

    fn accept_by_hand(&mut self) -> Cover {
        let login = self.rng.choice(LOGINS).filter(|_| self.rng.u8(..3) > 0);
        let pattern = self.rng.choice(&PATTERNS[..6]).copied().filter(|_| self.rng.bool());
        let by = login.map(|login| format!("--by={login}"));
        let arguments: Vec<&str> = by.as_deref().into_iter().chain(pattern).collect();
        let outcome = accept(&self.daemon, &arguments);
        assert!(matches!(outcome.code, Some(0 | 1)), "{outcome:?}");
        self.story.push(format!("accept {arguments:?}"));
        Cover { login, pattern }
    }

    /// Checks that the rules, or the accept just made, cover all that is new in the baseline.
    fn check(&mut self, by_hand: Option<Cover>) {
        self.daemon.cli("accept --fingerprint none").outcome();
        self.story.push("settled".into());
        self.settled = self.kernel.clone();
        let now =
            baseline_facts(&self.daemon.cli("snapshot --at baseline --json").succeed().json());
        let before = std::mem::replace(&mut self.baseline, now.clone());
        let covers: Vec<Cover> = self.rules.iter().copied().chain(by_hand).collect();
        let (story, drift) = (self.story.join("\n"), self.daemon.drift());
        for fact in before.keys().chain(now.keys().filter(|fact| !before.contains_key(*fact))) {
            // A link that leaves the baseline takes along all that it had.
            let link = new_link_of(fact).filter(|link| link != fact);
            if before.get(fact) == now.get(fact) || link.is_some_and(|link| !now.contains_key(link))
            {
                continue;
            }
            // A new link's subject also stands for its MTU and its sysctls.
            let new_link =
                link.filter(|link| !before.contains_key(*link) && !fact.ends_with("/32"));
            let steps = self.steps.entry(fact.clone()).or_default();
            let covered = steps.iter().position(|step| {
                let subjects = step.subjects.iter().map(String::as_str).chain(new_link);
                step.value.as_ref() == now.get(fact)
                    && subjects
                        .into_iter()
                        .any(|subject| covers.iter().any(|cover| cover.covers(subject, step.login)))
            });
            let value = now.get(fact);
            assert!(covered.is_some(), "{fact} = {value:?} is not covered: {steps:?}\n{story}");
            steps.drain(..=covered.unwrap());
            self.taken += 1;
        }
        // No pattern of an accept by hand names the default route or the Internet.
        assert!(now.contains_key(DEFAULT_ROUTE), "the outage is in the baseline:\n{story}");
        let is_reported = drift.iter().any(|line| line == "path_lost internet ipv4");
        assert_eq!(is_reported, !reaches(&self.node, "198.41.0.4"), "{drift:?}\n{story}");
    }
}

#[test]
fn nothing_enters_the_baseline_that_no_rule_or_operator_covered() {
    let (mut rng, mut taken) = (seeded(), 0);
    for _ in 0..length(1, 4) {
        let mut scene = Scene::start(rng.fork());
        for _ in 0..25 {
            // While the daemon is paused, the changes pile up and so settle together.
            scene.daemon.process.pause();
            (0..scene.rng.usize(1..6)).for_each(|_| scene.change());
            scene.daemon.process.resume();
            scene.check(None);
            if scene.rng.u8(..10) == 0 {
                scene.story.push("restart".into());
                scene.daemon.restart();
            }
            if scene.rng.u8(..3) == 0 {
                let cover = scene.accept_by_hand();
                scene.check(Some(cover));
            }
        }
        taken += scene.taken;
    }
    assert!(taken > 0, "nothing was ever accepted");
}
