//! Writes firewall rules of the kind that kube-proxy does.

use std::ops::Range;

use netdrift_tests::{Node, Run, host, lines};

/// This many services make 51,000 rules in 18,000 chains.
pub const SERVICES: usize = 3000;
const ENDPOINTS: usize = 5;

/// Writes the rules of this many services with `iptables`, and the jumps that lead to them.
pub fn install(node: &Node, iptables: &str, services: usize) {
    restore(node, iptables, &sync(services, 0..services, 0));
    node.sh(&format!(
        "for chain in PREROUTING OUTPUT; do {iptables} -t nat -A $chain -j KUBE-SERVICES; done
         {iptables} -t nat -A POSTROUTING -j KUBE-POSTROUTING
         {iptables} -A INPUT -i lo -j ACCEPT"
    ));
}

pub fn restore(node: &Node, iptables: &str, rules: &str) {
    node.command(format!("{iptables}-restore")).arg("--noflush").input(rules).succeed();
}

/// The chains and the rules of one service. Its last endpoint is a new one in each `round`.
fn service(number: usize, round: usize) -> (String, String) {
    let comment = format!("-m comment --comment \"default/service-{number}:http\"");
    let (mut chains, mut rules) = (format!(":KUBE-SVC-{number:016} -\n"), String::new());
    rules += &format!(
        "-A KUBE-SVC-{number:016} ! -s 10.244.0.0/16 -d {} -p tcp {comment} -j KUBE-MARK-MASQ\n",
        host(number)
    );
    for endpoint in 0..ENDPOINTS {
        let chain =
            format!("KUBE-SEP-{number:08}{endpoint}{:07}", if endpoint == 0 { round } else { 0 });
        let address = host(0x80_0000 + number * ENDPOINTS + endpoint);
        chains += &format!(":{chain} -\n");
        rules += &format!(
            "-A KUBE-SVC-{number:016} {comment} -m statistic --mode random --probability 0.2 -j {chain}\n\
             -A {chain} -s {address} {comment} -j KUBE-MARK-MASQ\n\
             -A {chain} -p tcp {comment} -j DNAT --to-destination {address}:80\n"
        );
    }
    (chains, rules)
}

/// What kube-proxy hands to `iptables-restore --noflush`: its own chains for `total`
/// services, and the chains of these `services`.
pub fn sync(total: usize, services: Range<usize>, round: usize) -> String {
    let (chains, rules): (String, String) = services.map(|number| service(number, round)).unzip();
    let dispatch = lines(0..total, |number| {
        format!(
            "-A KUBE-SERVICES -d {} -p tcp -m comment --comment service-{number} --dport 80 -j KUBE-SVC-{number:016}",
            host(number)
        )
    });
    format!(
        "*nat\n:KUBE-SERVICES -\n:KUBE-MARK-MASQ -\n:KUBE-POSTROUTING -\n{chains}\
         -A KUBE-MARK-MASQ -j MARK --or-mark 0x4000\n\
         -A KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN\n\
         -A KUBE-POSTROUTING -j MASQUERADE --random-fully\n{dispatch}{rules}COMMIT\n"
    )
}
