//! How rules are read and written. The files in `rules/` have one rule for each match, target and
//! statement that netdrift knows.

use std::collections::BTreeSet;

use netdrift_tests::{Daemon, Node, Run, Value, golden, text};

use super::{differing, findings_now, printed, undo};

pub const IPTABLES: &str = include_str!("rules/iptables.txt");
pub const IP6TABLES: &str = include_str!("rules/ip6tables.txt");
pub const NFT: &str = include_str!("rules/nft.txt");

/// Loads the sets and the chains that the rules need.
pub fn declare(node: &Node) {
    node.command("ipset").arg("restore").input(include_str!("rules/ipsets.txt")).succeed();
    node.command("nft").args(["-f", "-"]).input(include_str!("rules/declarations.nft")).succeed();
}

/// Loads lines that each have a table, a chain and a rule, with this `iptables`.
pub fn restore<'a>(node: &Node, program: &str, lines: impl Iterator<Item = &'a str> + Clone) {
    let table = |name: &str| {
        let rules =
            lines.clone().filter_map(|line| Some(format!("-A {}\n", line.strip_prefix(name)?)));
        format!(
            "*{name}\n{}{}COMMIT\n",
            if name == "filter" { ":side -\n" } else { "" },
            rules.collect::<String>()
        )
    };
    node.command(format!("{program}-restore"))
        .input(["filter", "nat", "mangle", "raw"].map(table).concat())
        .succeed();
}

/// Starts a daemon and waits for its control socket, since the rules may block HTTP.
pub fn start_behind_rules(node: &Node) -> Daemon {
    let daemon = Daemon::on(node).spawn();
    netdrift_tests::eventually("the daemon", || daemon.cli("status").outcome().code == Some(0));
    daemon
}

fn node_with_every_rule() -> Node {
    let node = Node::with_uplinks();
    declare(&node);
    let rules: String = NFT.lines().map(|rule| format!("add rule {rule}\n")).collect();
    node.command("nft").args(["-f", "-"]).input(rules).succeed();
    for back_end in ["nft", "legacy"] {
        restore(&node, &format!("iptables-{back_end}"), IPTABLES.lines());
        restore(&node, &format!("ip6tables-{back_end}"), IP6TABLES.lines());
    }
    node
}

fn section(node: &Node) -> Value {
    let section = node.snapshot()["sections"]["firewall"].take();
    assert_eq!(section["error"], Value::Null);
    section
}

/// Each line of a chain or a set, with the subject that it belongs to.
fn lines(section: &Value) -> Vec<(&str, &str)> {
    let listings = section["listings"].as_object().unwrap().iter();
    let lines = listings.flat_map(|(subject, listing)| {
        listing["lines"].as_array().unwrap().iter().map(|line| (subject.as_str(), text(line)))
    });
    lines.collect()
}

#[test]
fn rules_are_shown_as_iptables_save_prints_them_and_as_they_were_given_to_nft() {
    let node = node_with_every_rule();
    let section = section(&node);
    let lines = lines(&section);
    for (start, program) in [
        ("ip ", "iptables-nft"),
        ("ip6 ", "ip6tables-nft"),
        ("legacy ip ", "iptables-legacy"),
        ("legacy ip6 ", "ip6tables-legacy"),
    ] {
        let saved = node.command(format!("{program}-save")).succeed().stdout;
        let saved: BTreeSet<&str> = saved.lines().filter(|line| line.starts_with("-A")).collect();
        let shown = lines
            .iter()
            .filter(|(subject, line)| subject.starts_with(start) && line.starts_with('-'));
        assert!(saved.len() >= IP6TABLES.lines().count());
        assert_eq!(shown.map(|(_, line)| *line).collect::<BTreeSet<&str>>(), saved, "{program}");
    }
    let shown: BTreeSet<String> =
        lines.iter().map(|(subject, line)| format!("{subject} {line}")).collect();
    assert_eq!(
        NFT.lines().filter(|rule| !shown.contains(*rule)).collect::<Vec<&str>>(),
        [""; 0],
        "{shown:#?}"
    );
}

/// A change of this text is drift on every node that has such a rule, so it needs a migration.
#[test]
fn the_same_rules_have_the_same_fingerprint_on_every_kernel() {
    let section = section(&node_with_every_rule());
    let facts = section["facts"].as_object().unwrap().iter();
    let facts: String =
        facts.map(|(subject, value)| format!("{subject}: {}\n", text(value))).collect();
    let actual = format!("{}\n{facts}", text(&section["fingerprint"]));
    match netdrift_tests::vm::inside() {
        true => {
            assert_eq!(actual, include_str!("rules/fingerprints.txt"), "{:#?}", lines(&section))
        }
        false => golden::assert_matches("tests/tests/firewall/rules/fingerprints.txt", &actual),
    }
}

#[test]
fn after_everything_is_flushed_the_undo_brings_back_the_very_same_listing() {
    let node = node_with_every_rule();
    let (daemon, before) = (start_behind_rules(&node), printed(&node));
    node.sh("nft flush ruleset
        for program in iptables-legacy ip6tables-legacy; do for table in filter nat mangle raw; do
            $program -t $table -F; $program -t $table -X
        done; done");
    // The kernel lets go of a rule's ipset a moment after the rule has gone.
    netdrift_tests::eventually("the ipsets to go", || {
        node.command("sh").args(["-c", "ipset flush && ipset destroy"]).outcome().code == Some(0)
    });
    assert!(findings_now(&daemon).len() > 50);
    undo(&daemon);
    assert_eq!(printed(&node), before);
    assert_eq!(findings_now(&daemon), [""; 0]);
}

#[test]
fn an_expression_that_netdrift_does_not_know_is_compared_and_shown_by_name() {
    let node = Node::with_uplinks();
    node.sh("nft 'add table inet t; add chain inet t c; add rule inet t c jhash ip saddr mod 2 seed 1 { 0 } accept'
             iptables-nft -A INPUT -m u32 --u32 0=1 -j DROP");
    let daemon = Daemon::on(&node).start();

    // A rule beside it is undone without touching it.
    node.sh("nft insert rule inet t c drop; iptables-nft -I INPUT -m u32 --u32 0=2 -j DROP");
    assert_eq!(findings_now(&daemon).len(), 2);
    undo(&daemon);
    assert_eq!(findings_now(&daemon), [""; 0]);

    node.sh(
        "nft 'flush chain inet t c; add rule inet t c jhash ip saddr mod 2 seed 2 { 0 } accept'
             iptables-nft -R INPUT 1 -m u32 --u32 0=2 -j DROP",
    );
    assert_eq!(findings_now(&daemon).len(), 2);
    for (finding, name) in daemon.findings().iter().zip(["<hash #", "<-m u32 #"]) {
        let lines = differing(finding);
        assert!(lines.len() == 2 && lines.iter().all(|line| line.contains(name)), "{finding:#}");
        assert!(text(&finding["undo"][0]).contains("cannot write"), "{finding:#}");
    }
}

#[test]
fn what_traffic_and_time_change_is_no_drift() {
    let node = Node::with_uplinks();
    node.sh("ipset create seen hash:ip; ipset create recent hash:ip timeout 600
        iptables-nft -A INPUT -m quota --quota 100000 -m recent --set -m limit --limit 1/min -j SET --add-set seen src
        iptables-legacy -A INPUT -m statistic --mode nth --every 2 --packet 0 -m hashlimit --hashlimit-upto 1/min --hashlimit-name h
        nft 'table inet t {
            counter n {}; quota q { 1 mbytes; }
            set callers { type ipv4_addr; flags dynamic; }
            set banned { type ipv4_addr; flags interval,timeout; elements = { 10.0.0.0/24 }; }
            chain c { type filter hook input priority 0; counter counter name n quota name q quota 1 mbytes add @callers { ip saddr }; }
        }'");
    let daemon = Daemon::on(&node).start();
    node.enter(|| {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        for _ in 0..3 {
            socket.send_to(b"x", socket.local_addr().unwrap()).unwrap();
        }
    });
    node.sh("ipset test seen 127.0.0.1; nft list set inet t callers | grep 127.0.0.1
             ipset add recent 10.0.0.1; nft 'add element inet t banned { 10.0.1.0/24 timeout 1h }'
             iptables-nft -P OUTPUT ACCEPT; iptables-legacy -t nat -L");
    super::assert_always_quiet(&daemon);
}

#[test]
fn every_rule_that_is_added_can_be_deleted_by_the_undo() {
    let node = Node::with_uplinks();
    declare(&node);
    let programs = [("iptables", IPTABLES), ("ip6tables", IP6TABLES)];
    let load = |is_full: bool| {
        for ((program, rules), back_end) in
            programs.iter().flat_map(|it| [(it, "nft"), (it, "legacy")])
        {
            restore(&node, &format!("{program}-{back_end}"), rules.lines().filter(|_| is_full));
        }
    };
    load(false);
    let (daemon, before) = (start_behind_rules(&node), printed(&node));
    load(true);
    assert!(findings_now(&daemon).len() > 20);
    undo(&daemon);
    assert_eq!(printed(&node), before);
}
