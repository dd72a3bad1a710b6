//! The packet that a path is looked up for. Policy rules can select by protocol, port and user, so
//! these are fixed, and the answer is the same whoever asks.

use std::net::{IpAddr, Ipv4Addr};

use super::path::{Destination, PathKey, Service};
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::walk::host::{RouteQuery, SOURCE_PORT, Transport};

/// The user who sends every packet, which is root.
const USER: u32 = 0;

impl Service {
    /// A name server is tried on DNS, and everything else on HTTPS.
    pub fn of(destination: Destination, network: &Network) -> Self {
        match destination {
            Destination::Address(address) if network.name_servers().any(|ip| ip == address) => {
                Self::Dns
            }
            _ => Self::Https,
        }
    }

    fn protocol_and_port(self) -> (Transport, u16) {
        match self {
            Self::Https => (Transport::Tcp, 443),
            Self::Dns => (Transport::Udp, 53),
        }
    }

    /// Whether a packet of this service matches the selectors among the rule's options.
    pub fn matches_options(self, rule: &Rule) -> bool {
        let (protocol, port) = self.protocol_and_port();
        rule.options.iter().all(|(word, value)| match word.as_str() {
            "ipproto" => is_in(protocol.number().into(), value),
            "sport" => is_in(SOURCE_PORT.into(), value),
            "dport" => is_in(port.into(), value),
            "uidrange" => is_in(USER, value),
            "fwmark" | "tos" | "dscp" | "flowlabel" | "tun_id" => selects_zero(value),
            _ => true,
        })
    }
}

/// The first packet of a connection from this node. It has no mark, and is bound to no link.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub to: IpAddr,
    /// The source address, or `None` to leave it to the kernel.
    pub from: Option<IpAddr>,
    pub service: Service,
}

impl Packet {
    pub fn to(to: IpAddr) -> Self {
        Self { to, from: None, service: Service::Https }
    }

    /// The packet for a path of `network` that is looked up at `probe`.
    pub fn for_path(key: PathKey, probe: IpAddr, network: &Network) -> Self {
        Self { to: probe, from: key.from, service: Service::of(key.destination, network) }
    }

    /// Whether the rule's selectors match this packet.
    pub fn matches(&self, rule: &Rule) -> bool {
        self.matches_when_bound(rule, None)
    }

    /// Like `matches`, for the packet of a socket that may be bound to the link `output`.
    pub fn matches_when_bound(&self, rule: &Rule, output: Option<&Name>) -> bool {
        // With no source, IPv4 compares 0.0.0.0 with the selector, and IPv6 matches none.
        let from = self.from.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let selects = rule.to.is_none_or(|selector| selector.contains(&self.to))
            && rule.from.is_none_or(|selector| selector.contains(&from))
            && rule.input.as_deref().is_none_or(|device| device == "lo")
            && rule.output.as_ref().is_none_or(|device| Some(device) == output)
            && rule.attributes.0.first().is_none_or(|attributes| !attributes.l3mdev)
            && rule.action != RuleAction::LookupVrf
            && self.service.matches_options(rule);
        rule.ipv6 == self.to.is_ipv6() && selects != rule.inverted
    }
}

impl From<Packet> for RouteQuery {
    fn from(Packet { to, from, service }: Packet) -> Self {
        let (transport, port) = service.protocol_and_port();
        Self { from, transport, port, user: USER, ..Self::to(to) }
    }
}

/// Whether the rule selects by protocol, port or user.
pub fn tells_packets_apart(rule: &Rule) -> bool {
    ["ipproto", "sport", "dport", "uidrange"].iter().any(|word| rule.options.contains_key(*word))
}

/// Whether the number is in a rule's range, which is written as `LOW-HIGH` or as one number.
fn is_in(number: u32, range: &str) -> bool {
    let (low, high) = range.split_once('-').unwrap_or((range, range));
    matches!((low.parse(), high.parse()), (Ok(low), Ok(high)) if (low..=high).contains(&number))
}

/// Whether a rule's `VALUE` or `VALUE/MASK` matches a field that is zero.
fn selects_zero(selector: &str) -> bool {
    let mut numbers = selector
        .split('/')
        .map(|number| u64::from_str_radix(number.trim_start_matches("0x"), 16).unwrap_or(u64::MAX));
    numbers.next().unwrap_or(0) & numbers.next().unwrap_or(u64::MAX) == 0
}
