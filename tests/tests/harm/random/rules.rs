//! Makes a script that replaces a node's firewall, routes, rules and sysctls with random ones.

use fastrand::Rng;

use super::{PLANS, PORTS, Plan, pick};

const LINKS: [&str; 5] = ["wan0", "wan1", "docker0", "cali5", "lo"];
/// Each built-in chain: its table, its name, and its type and priority in nft.
const CHAINS: [(&str, &str, &str, i32); 13] = [
    ("raw", "PREROUTING", "filter", -300),
    ("raw", "OUTPUT", "filter", -300),
    ("mangle", "PREROUTING", "filter", -150),
    ("mangle", "OUTPUT", "route", -150),
    ("mangle", "POSTROUTING", "filter", -150),
    ("nat", "PREROUTING", "nat", -100),
    ("nat", "OUTPUT", "nat", -100),
    ("nat", "POSTROUTING", "nat", 100),
    ("filter", "INPUT", "filter", 0),
    ("filter", "FORWARD", "filter", 0),
    ("filter", "OUTPUT", "filter", 0),
    ("filter", "one", "", 0),
    ("filter", "two", "", 0),
];

/// A part of a rule in the words of iptables, and in those of nft.
type Words = [String; 2];

fn both(iptables: impl Into<String>, nft: impl Into<String>) -> Words {
    [iptables.into(), nft.into()]
}

struct Maker<'a> {
    random: &'a mut Rng,
    plan: &'static Plan,
    /// `ip` or `ip6`.
    family: &'static str,
}

impl Maker<'_> {
    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn negation(&mut self) -> (&'static str, &'static str) {
        if self.one_in(5) { ("! ", "!= ") } else { ("", "") }
    }

    fn address(&mut self) -> &'static str {
        let Plan { own, gateways, far, workloads, prefixes } = self.plan;
        pick(self.random, &[&own[..], gateways, far, workloads, prefixes, prefixes].concat())
    }

    fn ports(&mut self) -> Words {
        let (protocol, port, (not, unequal)) =
            (pick(self.random, &["tcp", "tcp", "udp"]), pick(self.random, &PORTS), self.negation());
        match self.random.u8(..8) {
            0 => both(format!("-p {protocol}"), format!("meta l4proto {protocol}")),
            1 => both(
                format!("-p {protocol} {not}--sport {port}"),
                format!("{protocol} sport {unequal}{port}"),
            ),
            2 => both(
                format!("-p {protocol} -m multiport {not}--dports 80,8000:8999"),
                format!("{protocol} dport {unequal}{{ 80, 8000-8999 }}"),
            ),
            3 => both(
                format!("-p {protocol} {not}--sport 1024:65535"),
                format!("{protocol} sport {unequal}1024-65535"),
            ),
            4 => both(
                format!("-p tcp {not}--syn"),
                format!(
                    "tcp flags & (fin|syn|rst|ack) {}syn",
                    if not.is_empty() { "== " } else { unequal }
                ),
            ),
            _ => both(
                format!("-p {protocol} {not}--dport {port}"),
                format!("{protocol} dport {unequal}{port}"),
            ),
        }
    }

    /// Each kind of match can be in a rule only once.
    fn matching(&mut self, kind: u8, chain: &str) -> Option<Words> {
        let ((not, unequal), family, address) = (self.negation(), self.family, self.address());
        let link = if self.one_in(5) { "wan*" } else { pick(self.random, &LINKS) };
        Some(match kind {
            0 => both(format!("{not}-s {address}"), format!("{family} saddr {unequal}{address}")),
            1 => both(format!("{not}-d {address}"), format!("{family} daddr {unequal}{address}")),
            2 if !["OUTPUT", "POSTROUTING"].contains(&chain) => both(
                format!("{not}-i {}", link.replace('*', "+")),
                format!("iifname {unequal}\"{link}\""),
            ),
            3 if !["INPUT", "PREROUTING"].contains(&chain) => both(
                format!("{not}-o {}", link.replace('*', "+")),
                format!("oifname {unequal}\"{link}\""),
            ),
            4 => {
                let states = pick(
                    self.random,
                    &["new", "established,related", "invalid", "untracked", "new,established"],
                );
                both(
                    format!("-m conntrack --ctstate {}", states.to_uppercase()),
                    format!("ct state {states}"),
                )
            }
            5 => match self.random.u8(..9) {
                0 => both(
                    format!("-m mark {not}--mark 1/3"),
                    format!("meta mark & 3 {}1", if not.is_empty() { "== " } else { unequal }),
                ),
                1 => both(format!("-m connmark {not}--mark 2"), format!("ct mark {unequal}2")),
                2 => both(
                    format!("-m addrtype {not}--dst-type LOCAL"),
                    format!("fib daddr type {unequal}local"),
                ),
                3 => both(
                    format!("-m set {not}--match-set {family} src"),
                    format!("{family} saddr {unequal}@{family}s"),
                ),
                4 => both("-m conntrack --ctstate DNAT", "ct status dnat"),
                5 => both(
                    format!("-m conntrack --ctorigdst {address}"),
                    format!("{family} daddr . th dport {{ {address} . 80-443 }}"),
                ),
                6 if chain == "OUTPUT" => both("-m owner --uid-owner 1000", "meta skuid 1000"),
                7 if self.one_in(3) => both("-m limit --limit 1000/s", "limit rate 1000/second"),
                _ => both("-m comment --comment note", "counter"),
            },
            _ => return None,
        })
    }

    fn target(&mut self, table: &str, chain: &str) -> Words {
        let (plan, family, number) = (self.plan, self.family, self.random.u8(1..=3));
        let with_port = |address: &str, port: u16| {
            if family == "ip" { format!("{address}:{port}") } else { format!("[{address}]:{port}") }
        };
        match (table, self.random.u8(..10)) {
            ("nat", 0) => both("-j ACCEPT", "accept"),
            ("nat", 1..=3) if chain == "POSTROUTING" => {
                let source = pick(self.random, &plan.own[..2]);
                both(format!("-j SNAT --to-source {source}"), format!("snat {family} to {source}"))
            }
            ("nat", _) if chain == "POSTROUTING" => both("-j MASQUERADE", "masquerade"),
            ("nat", 1 | 2) => both("-j REDIRECT --to-ports 80", "redirect to :80"),
            ("nat", _) => {
                // One router plays all far machines, so it cannot be sent its own packet back.
                let far = if chain == "OUTPUT" { plan.far } else { plan.workloads };
                let to = with_port(
                    pick(self.random, &[plan.workloads, far, plan.workloads].concat()),
                    pick(self.random, &PORTS),
                );
                both(format!("-j DNAT --to-destination {to}"), format!("dnat {family} to {to}"))
            }
            ("raw", 0 | 1) => both("-j CT --notrack", "notrack"),
            ("mangle", 0..=3) => {
                both(format!("-j MARK --set-mark {number}"), format!("meta mark set {number}"))
            }
            ("mangle", 4 | 5) => {
                both(format!("-j CONNMARK --set-mark {number}"), format!("ct mark set {number}"))
            }
            ("mangle", 6) => both("-j CONNMARK --restore-mark", "meta mark set ct mark"),
            ("filter", 0 | 1) if chain != "two" => {
                let next = if chain == "one" { "two" } else { pick(self.random, &["one", "two"]) };
                let (flag, verb) =
                    pick(self.random, &[("-j", "jump"), ("-j", "jump"), ("-g", "goto")]);
                both(format!("{flag} {next}"), format!("{verb} filter_{next}"))
            }
            ("filter", 2) => both("-j REJECT", "reject"),
            (_, 3) => both("-j RETURN", "return"),
            ("filter", 4) if chain != "two" => {
                both("-j LOG", "th dport vmap { 80 : accept, 443 : jump filter_two, 8080 : drop }")
            }
            (_, 7 | 8) => both("-j DROP", "drop"),
            _ => both("-j ACCEPT", "accept"),
        }
    }

    fn rule(&mut self, table: &str, chain: &str) -> Words {
        // NAT to a port needs a protocol.
        let mut parts: Vec<Words> = Vec::new();
        if table == "nat" || self.random.bool() {
            parts.push(self.ports());
        }
        let mut kinds: Vec<u8> = (0..6).collect();
        self.random.shuffle(&mut kinds);
        let count = self.random.usize(1..=2);
        parts.extend(kinds.into_iter().filter_map(|kind| self.matching(kind, chain)).take(count));
        parts.push(self.target(table, chain));
        [0, 1].map(|syntax| {
            parts.iter().map(|words| words[syntax].as_str()).collect::<Vec<&str>>().join(" ")
        })
    }

    /// The rules of each chain, and whether its policy drops.
    fn chains(&mut self) -> Vec<(bool, Vec<Words>)> {
        let chain = |(table, name, kind, _): (&str, &str, &str, i32)| {
            let drops = table == "filter" && !kind.is_empty() && self.one_in(6);
            let count =
                if table == "filter" { self.random.usize(..5) } else { self.random.usize(..2) };
            let mut rules: Vec<Words> = (0..count).map(|_| self.rule(table, name)).collect();
            if drops && !self.one_in(4) {
                rules.insert(
                    0,
                    both(
                        "-m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT",
                        "ct state established,related accept",
                    ),
                );
            }
            (drops, rules)
        };
        CHAINS.into_iter().map(chain).collect()
    }

    fn iptables(&mut self, back_end: &str) -> String {
        let (chains, mut script) =
            (self.chains(), format!("{}tables-{back_end}-restore <<'END'\n", self.family));
        for table in ["raw", "mangle", "nat", "filter"] {
            let own = || CHAINS.iter().zip(&chains).filter(|((its, ..), _)| *its == table);
            script += &format!("*{table}\n");
            for ((_, name, kind, _), (drops, _)) in own() {
                script += &format!(
                    ":{name} {}\n",
                    if kind.is_empty() {
                        "-"
                    } else if *drops {
                        "DROP"
                    } else {
                        "ACCEPT"
                    }
                );
            }
            for ((_, name, ..), (_, rules)) in own() {
                script.extend(rules.iter().map(|[rule, _]| format!("-A {name} {rule}\n")));
            }
            script += "COMMIT\n";
        }
        script + "END\n"
    }

    fn nft(&mut self) -> String {
        let (family, far) = (self.family, self.plan.prefixes[0]);
        let (table_family, shift) =
            (pick(self.random, &["inet", family]), self.random.i32(-1..=1) * 5);
        let kind = if family == "ip" { "ipv4_addr" } else { "ipv6_addr" };
        let mut script = format!("nft -f - <<'END'\ntable {table_family} for_{family} {{\n");
        script += &format!(
            "set {family}s {{ type {kind}; flags interval; elements = {{ {far}, {} }}; }}\n",
            self.plan.workloads[0]
        );
        for ((table, name, kind, priority), (drops, rules)) in
            CHAINS.into_iter().zip(self.chains()).rev()
        {
            script += &format!("chain {table}_{name} {{\n");
            if !kind.is_empty() {
                let policy = if drops { "drop" } else { "accept" };
                script += &format!(
                    "type {kind} hook {} priority {}; policy {policy};\n",
                    name.to_lowercase(),
                    priority + shift
                );
            }
            script.extend(rules.into_iter().map(|[_, rule]| rule + "\n"));
            script += "}\n";
        }
        script + "}\nEND\n"
    }

    /// Routes and rules have the protocol 99, by which the next script finds them.
    fn routing(&mut self) -> String {
        let (plan, ip) = (self.plan, if self.family == "ip" { "ip -4" } else { "ip -6" });
        let mut script = format!(
            "{ip} route flush table all proto 99; for n in 1 2 3; do {ip} rule del pref $n 2> /dev/null || true; done
             {ip} route add default via {} table 100 proto 99\n",
            plan.gateways[1]
        );
        if self.random.bool() {
            let (prefix, via) =
                (pick(self.random, &[plan.prefixes[0], plan.far[1]]), plan.gateways);
            script += &match self.random.u8(..5) {
                0 => format!(
                    "{ip} route add {} {prefix} proto 99\n",
                    pick(self.random, &["blackhole", "unreachable", "prohibit"])
                ),
                1 => format!(
                    "{ip} route add {prefix} proto 99 nexthop via {} nexthop via {}\n",
                    via[0], via[1]
                ),
                _ => format!("{ip} route add {prefix} via {} proto 99\n", via[1]),
            };
        }
        for priority in 1..=self.random.u8(..=3) {
            let selector = match self.random.u8(..6) {
                0 => format!("from {}", self.address()),
                1 => format!("to {}", self.address()),
                2 => format!("iif {}", pick(self.random, &LINKS[..4])),
                3 => format!("ipproto tcp dport {}", pick(self.random, &PORTS)),
                _ => format!("fwmark {}", self.random.u8(1..=3)),
            };
            let action = pick(
                self.random,
                &["lookup 100", "lookup 100", "lookup 100", "lookup main", "prohibit", "blackhole"],
            );
            script += &format!("{ip} rule add pref {priority} {selector} {action}\n");
        }
        let forwards = u8::from(!self.one_in(10));
        script + &format!("echo {forwards} > /proc/sys/net/ipv{}/conf/all/forwarding\n", &ip[4..])
    }
}

pub(super) fn script(random: &mut Rng) -> String {
    let mut script = String::from("nft flush ruleset\n");
    script +=
        &format!("echo {} > /proc/sys/net/ipv4/conf/all/rp_filter\n", pick(random, &[0, 0, 1, 2]));
    for (plan, family) in PLANS.iter().zip(["ip", "ip6"]) {
        let (mut maker, far) = (Maker { random, plan, family }, plan.prefixes[0]);
        let kind = if family == "ip" { "inet" } else { "inet6" };
        script += &format!(
            "printf 'create {family} hash:net family {kind}\\nadd {family} {far}\\n' | ipset -exist restore\n"
        );
        script += &format!(
            "printf '*%s\\nCOMMIT\\n' raw mangle nat filter | {family}tables-legacy-restore\n"
        );
        script += &format!(
            "for chain in INPUT FORWARD OUTPUT; do {family}tables-legacy -P $chain ACCEPT; done\n"
        );
        script += &maker.routing();
        // Mostly one program writes the rules, and sometimes two do.
        let first = maker.random.u8(..3);
        for writer in [first, (first + 1) % 3].into_iter().take(1 + usize::from(maker.one_in(5))) {
            script += &match writer {
                0 => maker.nft(),
                1 => maker.iptables("nft"),
                _ => maker.iptables("legacy"),
            };
        }
    }
    script
}
