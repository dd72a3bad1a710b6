//! Tests of adoption and settling, for what a real kernel cannot show quickly: reboots, long reloads
//! and lost events.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::FirewallContext;
use super::facts::{self, Content};
use super::settling::{MAX_WAIT, QUIET, Settling};
use super::subject::{BackEnd, Subject};
use super::writers::{Window, Write};
use super::{adoption, text};
use crate::model::attribution::actor::{Actor, ActorDetails, Cause};
use crate::model::fixture::{at, link, node, process};
use crate::model::network::Network;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::section::{FIREWALL, Section};
use crate::model::pair::Pair;

const INPUT: &str = "ip filter INPUT";
const POSTROUTING: &str = "ip nat POSTROUTING";

/// Chains of iptables, each with the matches and targets of its rules.
type Chains<'a> = &'a [(&'a str, &'a [&'a str])];

fn content(chains: Chains) -> Content {
    let fact = |(name, rules): &(&str, &[&str])| {
        let subject = Subject::parse(&Name::from(*name)).unwrap();
        let chain = subject.short_name();
        let definition = match subject.is_built_in() {
            true => text::definitions::built_in_chain(chain, false),
            false => Name::from_escaped(format!("-N {chain}")),
        };
        let lines = rules.iter().map(|rule| Name::from_escaped(format!("-A {chain} {rule}")));
        (subject.to_name(), facts::value(&subject, Listing { definition, lines: lines.collect() }))
    };
    Content { facts: chains.iter().map(fact).collect(), ..Content::default() }
}

fn network(boot: &str, chains: Chains) -> Network {
    let (mut section, all) = (Section::default(), content(chains).facts);
    for back_end in BackEnd::ALL {
        let is_there = |name: &Name| Subject::parse(name).unwrap().back_end() == *back_end;
        section.add_location(
            back_end.as_str(),
            all.clone().into_iter().filter(|(name, _)| is_there(name)),
        );
    }
    Network {
        sections: [(FIREWALL.into(), section)].into(),
        firewall: Arc::new(FirewallContext { boot: boot.into(), ..FirewallContext::default() }),
        ..node(&[link(2, "docker0", "bridge")], &[])
    }
}

/// The facts that still differ once the baseline has adopted what it may.
fn drift(baseline: &Network, present: &Network) -> Vec<String> {
    let mut accepted = Cow::Borrowed(baseline);
    adoption::adopt(&mut accepted, present);
    let [old, new] =
        [&*accepted, present].map(|network| &network.sections[&Name::from(FIREWALL)].facts);
    let names: std::collections::BTreeSet<&Name> = old.keys().chain(new.keys()).collect();
    names.into_iter().filter(|name| old.get(*name) != new.get(*name)).map(Name::to_string).collect()
}

#[test]
fn a_skeleton_joins_the_baseline_and_a_rule_beside_it_does_not() {
    let baseline = network("a", &[(INPUT, &["-i lo -j ACCEPT"])]);
    let with = |rules: &[&str]| network("a", &[(INPUT, rules), ("ip filter ts-input", &[])]);
    assert_eq!(drift(&baseline, &with(&["-j ts-input", "-i lo -j ACCEPT"])), [""; 0]);
    assert_eq!(drift(&baseline, &with(&["-j ts-input", "-j DROP", "-i lo -j ACCEPT"])), [INPUT]);
}

#[test]
fn a_jump_that_is_moved_or_narrowed_is_drift() {
    let with = |rules: &[&str]| network("a", &[(INPUT, rules), ("ip filter ts-input", &[])]);
    let baseline = with(&["-j ts-input", "-j DROP"]);
    assert_eq!(drift(&baseline, &with(&["-j DROP", "-j ts-input"])), [INPUT]);
    assert_eq!(drift(&baseline, &with(&["-i lo -j ts-input", "-j DROP"])), [INPUT]);
}

#[test]
fn after_a_reboot_only_a_skeleton_that_comes_with_a_workload_may_be_absent() {
    for (chain, lost_after_reboot) in [("CNI-HOSTPORT-MASQ", 0), ("KUBE-POSTROUTING", 2)] {
        let (jump, chain) = (format!("-j {chain}"), format!("ip nat {chain}"));
        let baseline = network("a", &[(POSTROUTING, &[&jump]), (&chain, &[])]);
        assert_eq!(drift(&baseline, &network("a", &[])).len(), 2, "{chain}");
        assert_eq!(drift(&baseline, &network("b", &[])).len(), lost_after_reboot, "{chain}");
    }
}

#[test]
fn a_jail_is_lost_only_if_another_process_is_known_to_have_removed_it() {
    let baseline = network("a", &[(INPUT, &["-j f2b-sshd"]), ("ip filter f2b-sshd", &[])]);
    let jail_is_lost = |actor: Actor| {
        let mut present = network("a", &[]);
        let cause = |name: &str| (name.into(), Cause { time: at(1), actor: actor.clone() });
        present.sections.get_mut(&FIREWALL.into()).unwrap().causes =
            [INPUT, "ip filter f2b-sshd"].map(cause).into_iter().collect();
        !drift(&baseline, &present).is_empty()
    };
    assert!(jail_is_lost(process("iptables")));
    assert!(!jail_is_lost(Actor::from(ActorDetails {
        parent: Some("fail2ban-server".into()),
        ..process("iptables").details()
    })));
    assert!(!jail_is_lost(Actor::unknown()));
}

#[test]
fn a_bridges_nat_may_go_only_with_its_bridge() {
    let nat = |bridge: &str| format!("{POSTROUTING} for {bridge}");
    let (kept, gone) = (nat("docker0"), nat("br-0123456789ab"));
    let baseline = network("a", &[(&kept, &["-j MASQUERADE"]), (&gone, &["-j MASQUERADE"])]);
    assert_eq!(drift(&baseline, &network("a", &[])), [kept]);
}

#[test]
fn a_skeleton_in_a_second_back_end_is_drift() {
    let own: (&str, &[&str]) = (INPUT, &["-j DROP"]);
    let chains =
        [own, ("legacy ip filter INPUT", &["-j ts-input"]), ("legacy ip filter ts-input", &[])];
    assert_eq!(drift(&network("a", &[own]), &network("a", &chains)).len(), 2);
    assert_eq!(drift(&network("a", &[]), &network("a", &chains[1..])), [""; 0]);
}

#[test]
fn a_baseline_that_has_lost_its_rules_takes_those_of_the_present() {
    let mut baseline = network("a", &[(INPUT, &["-j ACCEPT"])]);
    baseline.sections.get_mut(&FIREWALL.into()).unwrap().facts.edit(|fact| {
        let mut fact = fact.clone();
        fact.value.listing = None;
        Some(fact)
    });
    for rule in ["-j ACCEPT", "-j DROP"] {
        assert_eq!(drift(&baseline, &network("a", &[(INPUT, &[rule])])), [""; 0]);
    }
}

/// Plays writes to `INPUT` and the reads that follow them, one second apart.
struct Play {
    settling: Settling,
    start: Instant,
    second: i64,
}

impl Play {
    fn starting_with(rules: &[&str]) -> Self {
        let mut play = Self { settling: Settling::default(), start: Instant::now(), second: 0 };
        play.read(Ok(content(&[(INPUT, rules)])));
        play.settling.settle();
        play
    }

    fn now(&self) -> Instant {
        self.start + Duration::from_secs(self.second as u64)
    }

    fn read(&mut self, result: Result<Content, String>) {
        self.second += 1;
        let window =
            Window { times: Pair::new(at(self.second - 1), at(self.second)), generations: None };
        self.settling.observe(BackEnd::Nftables, Some(result), (window, &[]), self.now());
    }

    fn write(&mut self, login: u32, rules: &[&str]) {
        self.write_in_turn(&[login], rules);
    }

    /// These logins write one after the other, and only then is `INPUT` read.
    fn write_in_turn(&mut self, logins: &[u32], rules: &[&str]) {
        for (turn, login) in (1..).zip(logins) {
            let time = at(self.second) + Duration::from_millis(100 * turn);
            let write = Write { back_end: BackEnd::Nftables, began: time, generation: None };
            let actor = process("iptables").with_login(Some(*login));
            self.settling.writers.note_write(write, Cause { time, actor });
        }
        self.read(Ok(content(&[(INPUT, rules)])));
    }

    fn blamed_login(mut self) -> Option<u32> {
        self.settling.settle();
        self.settling.settled().causes[&Name::from(INPUT)].actor.login_uid
    }
}

#[test]
fn changes_settle_after_a_quiet_time_and_cannot_be_held_back_for_ever() {
    let mut play = Play::starting_with(&[]);
    assert_eq!(play.settling.due(), None);
    play.write(1, &["-j DROP"]);
    let first = play.now();
    assert_eq!(play.settling.due(), Some(first + QUIET));
    for port in 1..30 {
        play.write(1, &[&format!("--dport {port} -j DROP")]);
    }
    assert_eq!(play.settling.due(), Some(first + MAX_WAIT));
}

#[test]
fn a_reload_that_ends_with_the_same_rules_leaves_only_a_blip() {
    let mut play = Play::starting_with(&["-j a", "-j b"]);
    let before = play.settling.settled();
    for rules in [&[][..], &["-j a"], &["-j a", "-j b"]] {
        play.write(1, rules);
        assert_eq!(play.settling.settled().back_ends, before.back_ends);
    }
    play.settling.settle();
    let after = play.settling.settled();
    assert_eq!((&after.back_ends, after.blips.len()), (&before.back_ends, 2));
}

#[test]
fn only_whoever_made_all_that_lasts_is_blamed() {
    let blamed = |second_write: &[&str]| {
        let mut play = Play::starting_with(&["-j a", "-j b"]);
        play.write(1, &[]);
        play.write(2, second_write);
        play.blamed_login()
    };
    assert_eq!(blamed(&["-j a"]), Some(1));
    assert_eq!(blamed(&["-j a", "-j b", "-j c"]), Some(2));
    assert_eq!(blamed(&["-j c"]), None);
}

#[test]
fn a_reload_is_not_blamed_if_another_can_have_flushed_what_it_put_back() {
    for (logins, blamed) in
        [(&[1, 2][..], None), (&[2, 1], Some(1)), (&[2], Some(1)), (&[1], Some(1))]
    {
        let mut play = Play::starting_with(&["-j DROP"]);
        play.write(1, &[]);
        play.write_in_turn(logins, &[]);
        assert_eq!(play.blamed_login(), blamed, "{logins:?}");
    }
}

#[test]
fn nobody_is_blamed_after_lost_events_or_a_failed_read() {
    let mut play = Play::starting_with(&[]);
    play.settling.writers.note_loss(at(play.second));
    play.write(1, &["-j DROP"]);
    assert_eq!(play.blamed_login(), None);

    let mut play = Play::starting_with(&[]);
    play.read(Err("too large".into()));
    play.write(1, &["-j DROP"]);
    assert_eq!(play.blamed_login(), None);
}
