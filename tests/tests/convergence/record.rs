//! The test's own record of which process changed what, to check the daemon's actors against.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use netdrift_tests::{Value, text};

use super::operations::EXPIRING_LINK;
use super::oracle::Facts;

/// How far an event's time may be off, since the daemon works it out from the boot clock.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_millis(50);

/// The commands that ran under one process name. No other ran meanwhile, bar churn on workload links.
pub struct Turn {
    pub pids: Vec<u32>,
    pub commands: Vec<String>,
    pub began: Timestamp,
    pub ended: Timestamp,
}

#[derive(Default)]
pub struct Record {
    /// By process name, with each fact that differed afterwards and its new value.
    turns: HashMap<String, (Turn, BTreeMap<String, Option<String>>)>,
    /// Every name that each ifindex has had.
    link_names: HashMap<String, BTreeSet<String>>,
    /// By process name, each IPv6 address that it added, with the ifindex of its link.
    ipv6_additions: HashMap<String, Vec<(String, String)>>,
    /// How many names were checked, and how many of those against `ip`'s own output.
    pub names: [usize; 2],
}

/// A claim that a fact was set to a value, or removed.
type Claim = (String, Option<String>);

impl Record {
    pub fn add(&mut self, name: String, turn: Turn, [before, after]: [&Facts; 2]) {
        let differs = |fact: &&String| before.get(*fact) != after.get(*fact);
        let facts = before.keys().chain(after.keys()).filter(differs);
        let new_value = |fact: &String| match fact.starts_with("route ") {
            true => (after.get(fact) > before.get(fact)).then(String::new),
            false => after.get(fact).cloned(),
        };
        let changes = facts.map(|fact| (fact.clone(), new_value(fact))).collect();
        for (fact, index) in after {
            if let Some(link) = fact.strip_prefix("ifindex ") {
                self.link_names.entry(index.clone()).or_default().insert(link.to_owned());
            } else if let ["address", link, cidr] = fact.split(' ').collect::<Vec<_>>()[..]
                && cidr.contains(':')
                && !before.contains_key(fact)
            {
                let addition = (after[&format!("ifindex {link}")].clone(), cidr.to_owned());
                self.ipv6_additions.entry(name.clone()).or_default().push(addition);
            }
        }
        self.turns.insert(name, (turn, changes));
    }

    pub fn check_entry(&mut self, entry: &Value) {
        let (object, device, value) =
            (text(&entry["object"]), text(&entry["device"]), text(&entry["value"]));
        let present = |value: &str| (entry["action"] != "removed").then(|| value.to_owned());
        let mut claims: Vec<Claim> = match (object, value.split_once(' ')) {
            ("gap" | "baseline", _) => return,
            _ if let Some(claims) = claims_by_key(&entry["key"], value, &entry["values"]) => claims,
            ("link", Some((property, value))) => {
                vec![(format!("link {device} {property}"), present(value))]
            }
            ("link", None) => vec![(format!("link {device}"), present(value))],
            ("address", _) => vec![(format!("address {device} {value}"), present(""))],
            _ => vec![(format!("{object} {value}"), present(""))],
        };
        if entry["key"]["type"] == "route" && entry["old"].is_string() {
            claims.push((format!("route {}", text(&entry["old"])), None));
        }
        // An IPv6 address counts once it is usable, which can be long after, and so does a path from it.
        let comes_later = match object {
            "address" => entry["action"] == "added" && value.contains(':'),
            "path" => value.rsplit_once(" src ").is_some_and(|(_, source)| source.contains(':')),
            _ => false,
        };
        self.check(entry, &claims, (!comes_later).then(|| text(&entry["time"]).parse().unwrap()));
    }

    pub fn check_finding(&mut self, finding: &Value) {
        let subject = text(&finding["subject"]);
        if let Some(changes) = finding["values"]["harm"]["changes"].as_array() {
            let claims =
                changes.iter().filter_map(|change| claims_by_key(&change[0], subject, &change[1]));
            let claims = claims.flatten().chain([("path of any kind".into(), None)]);
            return self.check(finding, &claims.collect::<Vec<_>>(), None);
        }
        let claims = match finding["kind"] == "port_detached" {
            true => Some(vec![(format!("link {subject}"), None)]),
            false => claims_by_key(&finding["key"], subject, &finding["values"]["drift"]),
        };
        if let Some(claims) = claims {
            return self.check(finding, &claims, None);
        }
        let (object, _) = text(&finding["kind"]).split_once('_').unwrap();
        let fact = format!("{object} {}", text(&finding["subject"]));
        let new = finding["values"]["drift"]["new"].as_str();
        let new = if finding["kind"] == "address_duplicate" { Some("") } else { new };
        let mut claims = vec![(fact, new.map(String::from))];
        if finding["kind"] == "route_changed" {
            claims.push((
                format!("route {}", text(&finding["message"]).split('`').nth(1).unwrap()),
                None,
            ));
        }
        self.check(finding, &claims, None);
    }

    /// Whether the process added the address under an earlier name of its link. A link can be
    /// renamed while its new IPv6 address is not yet usable.
    fn added_before_renaming(&self, process: &str, (fact, value): &Claim) -> bool {
        let mut additions = self.ipv6_additions.get(process).into_iter().flatten();
        value.is_some()
            && additions.any(|(index, cidr)| {
                self.link_names[index].iter().any(|link| *fact == format!("address {link} {cidr}"))
            })
    }

    /// Checks that the process which `report` names made one of the claimed changes.
    fn check(&mut self, report: &Value, claims: &[Claim], time: Option<Timestamp>) {
        let actor = &report["actor"];
        if actor["kind"] != "process" {
            return;
        }
        let Some((turn, changes)) = self.turns.get(text(&actor["comm"])) else {
            panic!("a bystander is named: {report:#}");
        };
        let is_its_pid = actor["pid"].is_null() || turn.pids.iter().any(|pid| actor["pid"] == *pid);
        let is_its_time = time.is_none_or(|time| {
            (turn.began - CLOCK_SLACK..turn.ended + CLOCK_SLACK).contains(&time)
        });
        let is_kernels = |(fact, value): &Claim| {
            fact.ends_with(" carrier")
                || (value.is_none() && fact.starts_with(&format!("address {EXPIRING_LINK} ")))
        };
        let was_seen = claims.iter().any(|(fact, value)| changes.get(fact) == Some(value))
            || self.added_before_renaming(text(&actor["comm"]), &claims[0]);
        let may_be_unseen =
            claims.iter().any(|(fact, _)| may_have_undone(turn, fact, report["transient"] == true));
        assert!(
            is_its_pid
                && is_its_time
                && !claims.iter().any(is_kernels)
                && (was_seen || may_be_unseen),
            "a wrong name: {report:#}\nfrom {} to {}, {:?} ran {:#?}\nand changed {changes:#?}",
            turn.began,
            turn.ended,
            turn.pids,
            turn.commands,
        );
        self.names = [self.names[0] + 1, self.names[1] + usize::from(was_seen)];
    }
}

/// Returns the claims for a fact outside the fingerprint. Whoever made a link or a route also gave
/// it its details.
fn claims_by_key(key: &Value, words: &str, values: &Value) -> Option<Vec<Claim>> {
    let (device, new) = (text(&key["device"]), values["new"].as_str().map(String::from));
    Some(match text(&key["type"]) {
        // `paths.rs` holds these names against `ip route get`.
        "path" => vec![("path of any kind".into(), None)],
        "section" if key["section"] == "settings" => {
            vec![(format!("link {}", text(&key["name"])), new)]
        }
        "section" => vec![(format!("sysctl {}", text(&key["name"])), new)],
        "subnet_route" => vec![(format!("subnet {words}"), new.filter(String::is_empty))],
        "setting" => {
            let own = (format!("setting {device} {}", text(&key["setting"])), new);
            vec![own, (format!("link {device}"), Some("macvlan".into()))]
        }
        "route_options" => {
            let route = words.split(" mtu ").next().unwrap();
            vec![(format!("options {route}"), new), (format!("route {route}"), Some(String::new()))]
        }
        _ => return None,
    })
}

/// Whether the turn could have changed `fact` and changed it back, which `ip` would not show
/// afterwards. That takes a command that bears on the fact. A single command can do it only in
/// passing, as when a link goes down before it is deleted, or to an address that expires at once.
fn may_have_undone(turn: &Turn, fact: &str, is_transient: bool) -> bool {
    let (object, rest) = fact.split_once(' ').unwrap();
    let word = |number: usize| rest.split(' ').nth(number).unwrap_or_default();
    let bears_on_it = |command: &String| match (object, command.split(' ').next().unwrap()) {
        ("rule", "rule") => {
            command.contains(&format!("pref {}", word(1 + usize::from(word(0) == "ipv6"))))
        }
        ("address", "addr") => command.contains(&format!("dev {}", word(0))),
        ("link" | "address" | "setting", "link") | ("path", "rule") => true,
        ("route" | "options" | "subnet" | "path", "link" | "addr" | "route" | "nexthop") => true,
        _ => false,
    };
    // A route to a blackhole nexthop reads as a blackhole route, so one can replace the other unseen.
    let hides_alone =
        is_transient || object == "path" || word(0) == EXPIRING_LINK || word(0) == "blackhole";
    (hides_alone || turn.commands.len() > 1) && turn.commands.iter().any(bears_on_it)
}
