//! Random rulesets are changed at random, and the undo has to bring back what the programs printed.

use std::collections::BTreeSet;

use netdrift_tests::{Node, Run, length, seeded};

use super::rules::{IP6TABLES, IPTABLES, NFT, declare, restore, start_behind_rules};
use super::{findings_now, printed, undo};

const PROGRAMS: [(&str, &str); 4] = [
    ("iptables-nft", IPTABLES),
    ("iptables-legacy", IPTABLES),
    ("ip6tables-nft", IP6TABLES),
    ("ip6tables-legacy", IP6TABLES),
];

fn pick<'a>(random: &mut fastrand::Rng, text: &'a str) -> &'a str {
    random.choice(text.lines().collect::<Vec<&str>>()).unwrap()
}

/// A command for the shell. The kernel refuses some, such as deleting a chain that is in use.
fn change(random: &mut fastrand::Rng) -> String {
    let (program, rules) = random.choice(PROGRAMS).unwrap();
    let [table, chain, rule] = pick(random, rules).splitn(3, ' ').collect::<Vec<&str>>()[..] else {
        unreachable!()
    };
    let (iptables, rule) = (format!("{program} -t {table}"), rule.replace('$', "\\$"));
    let native: Vec<&str> = pick(random, NFT).splitn(4, ' ').collect();
    let (nft_table, nft_chain, nft_rule) =
        (native[..2].join(" "), native[..3].join(" "), native[3]);
    let (number, other) = (random.usize(1..4), random.u8(..4));
    let handle = format!(
        "$(nft -a list chain {nft_chain} | sed -n '3,$s/.*# handle //p' | sed -n {number}p)"
    );
    match random.usize(..27) {
        0 | 1 => format!("{iptables} -A {chain} {rule}"),
        2 | 3 => format!("{iptables} -I {chain} {number} {rule}"),
        4 => format!("{iptables} -R {chain} {number} {rule}"),
        5 | 6 => format!("{iptables} -D {chain} {number}"),
        7 => format!("{iptables} -F {chain}"),
        8 => format!("{iptables} -F; {iptables} -X"),
        9 => format!("{program} -P FORWARD {}", ["ACCEPT", "DROP"][number % 2]),
        10 => format!(
            "{iptables} -N own{other}; {iptables} -A own{other} -j RETURN; {iptables} -I {chain} -j own{other}"
        ),
        11 => format!("{program} -E side moved"),
        12 | 13 => format!("nft 'add rule {nft_chain} {nft_rule}'"),
        14 => format!("nft 'insert rule {nft_chain} index {number} {nft_rule}'"),
        15 | 16 => format!("nft delete rule {nft_chain} handle {handle}"),
        17 => format!("nft {} chain {nft_chain}", ["flush", "delete"][number % 2]),
        18 => format!("nft {} table {nft_table}", ["flush", "delete"][number % 2]),
        19 => {
            format!("nft 'add chain {nft_chain} {{ policy {}; }}'", ["accept", "drop"][number % 2])
        }
        20 => format!("nft 'add table {nft_table} {{ flags dormant; }}'"),
        21 => format!(
            "nft 'add table ip t{other}; add chain ip t{other} c {{ type filter hook forward priority {number}; policy drop; }}'"
        ),
        22 => format!(
            "nft 'add element inet wall office {{ 10.{number}.{other}.0/24 }}; add element inet wall by_port {{ {number}{other}0 : goto side }}'"
        ),
        23 => format!(
            "nft flush {}",
            pick(
                random,
                "set inet wall office\nset inet wall services\nmap inet wall by_port\nruleset"
            )
        ),
        24 => format!(
            "nft 'add set {nft_table} s{other} {{ type inet_service; elements = {{ {number} }}; }}; add counter {nft_table} n{other}'"
        ),
        25 => format!("ipset add office 10.{number}.{other}.0/24; ipset del pairs 10.0.0.1,udp:53"),
        _ => format!(
            "ipset flush {}; ipset create new{other} hash:ip",
            pick(random, "office\nports\nall\nlinks")
        ),
    }
}

/// What the programs print, with each table, chain and set as one block. The kernel lists those in the
/// order of their making, which changes nothing and is not undone. Nor is a table's comment, which
/// no command can change.
fn blocks(node: &Node) -> BTreeSet<String> {
    let (mut blocks, mut table) = (BTreeSet::new(), String::new());
    let mut block = String::new();
    for line in printed(node).lines().filter(|line| {
        !line.is_empty() && *line != "}" && !line.starts_with('#') && !line.starts_with("\tcomment")
    }) {
        let starts_table = line.starts_with("table ") || line.starts_with('*');
        if starts_table || (line.ends_with('{') && !line.starts_with("\t\t")) {
            blocks.insert(std::mem::take(&mut block));
            table = if starts_table { line.to_owned() } else { table };
            block = format!("{table}\n");
        }
        block += &format!("{line}\n");
    }
    blocks.insert(block);
    blocks
}

#[test]
fn random_changes_are_found_and_undone() {
    let (mut random, mut undone) = (seeded(), 0);
    for _ in 0..length(2, 4) {
        let node = Node::with_uplinks();
        declare(&node);
        let rules = NFT.lines().filter(|_| random.bool()).map(|rule| format!("add rule {rule}\n"));
        node.command("nft").args(["-f", "-"]).input(rules.collect::<String>()).succeed();
        for (program, rules) in PROGRAMS {
            let rules: Vec<&str> = rules.lines().filter(|_| random.bool()).collect();
            restore(&node, program, rules.into_iter());
        }
        let (daemon, before) = (start_behind_rules(&node), blocks(&node));
        for _ in 0..length(5, 10) {
            let changes: String =
                (0..random.usize(1..12)).map(|_| change(&mut random) + "\n").collect();
            node.command("sh").args(["-c", &changes]).outcome();
            let (differs, findings) = (blocks(&node) != before, findings_now(&daemon));
            let script = undo(&daemon);
            let after = blocks(&node);
            let (lost, extra) = (&before - &after, &after - &before);
            assert!(
                after == before,
                "{changes}\n{findings:#?}\n{script}\nlost: {lost:#?}\nextra: {extra:#?}"
            );
            assert_eq!(findings_now(&daemon), [""; 0], "{changes}\n{script}");
            assert_eq!(differs, !findings.is_empty(), "{changes}");
            undone += findings.len();
        }
    }
    assert!(undone > 20);
}
