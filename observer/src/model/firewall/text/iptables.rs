//! Writes a rule as `iptables-save` does.
//!
//! Versions of iptables-nft differ in what they leave to extensions and what they write as native
//! expressions. Both forms get the same text here.

use super::extensions::{self, Ports, not, subnet};
use super::words::{Names, joined, protocol, when, word};
use crate::model::firewall::rule::{
    Limit, Log, META_IIFNAME, META_L4PROTO, META_MARK, META_NFTRACE, META_OIFNAME, NETWORK_HEADER,
    Operand, Relation, Rule, Statement, TRANSPORT_HEADER, Verdict,
};
use crate::model::firewall::subject::Family;
use crate::model::network::name::{Name, unescape};

/// The mask of the fragment offset in an IPv4 header.
const FRAGMENT_OFFSET: [u8; 2] = [0x1f, 0xff];
/// Where a TCP header has its flags.
const TCP_FLAGS_OFFSET: u32 = 13;

/// The options that iptables prints first, in its order.
#[derive(Clone, Copy)]
enum Leading {
    Source,
    Destination,
    Input,
    Output,
    Protocol,
    Fragment,
}

#[derive(Default)]
struct Words {
    leading: [String; 6],
    matches: Vec<String>,
    protocol: Option<u8>,
    /// The ports and flags that native expressions test, with their place among the matches.
    ports: Option<(usize, Ports)>,
}

/// Returns `None` if iptables cannot have made the rule.
pub(super) fn rule(family: Family, chain: &Name, rule: &Rule, names: Names) -> Option<String> {
    // iptables gives every rule a counter, between its matches and its target.
    let counter = rule.statements.iter().position(|statement| *statement == Statement::Counter)?;
    let mut words = Words::default();
    for statement in &rule.statements[..counter] {
        words.add_match(family, statement, names)?;
    }
    if let Some((at, ports)) = &words.ports {
        let protocol =
            words.protocol.filter(|protocol| [6, 17].contains(protocol)).map(protocol)?;
        words.matches.insert(*at, joined([format!("-m {protocol}"), ports.to_string()]));
    }
    words.matches.extend(
        rule.comment
            .as_deref()
            .map(|text| format!("-m comment --comment {}", extensions::string(text))),
    );
    let target = match &rule.statements[counter + 1..] {
        [] => String::new(),
        [target] => self::target(family, target, names)?,
        _ => return None,
    };
    let start = format!("-A {}", word(&unescape(chain)));
    Some(joined([start].into_iter().chain(words.leading).chain(words.matches).chain([target])))
}

fn target(family: Family, statement: &Statement, names: Names) -> Option<String> {
    Some(match statement {
        Statement::Verdict(Verdict::Accept) => "-j ACCEPT".into(),
        Statement::Verdict(Verdict::Drop) => "-j DROP".into(),
        Statement::Verdict(Verdict::Queue) => "-j QUEUE".into(),
        Statement::Verdict(Verdict::Return) => "-j RETURN".into(),
        Statement::Verdict(Verdict::Jump(chain)) => format!("-j {}", word(&unescape(chain))),
        Statement::Verdict(Verdict::Goto(chain)) => format!("-g {}", word(&unescape(chain))),
        Statement::Extension(target) if target.is_target => extensions::text(family, target, names),
        Statement::Assign {
            target: Operand::Meta(META_NFTRACE),
            value: Operand::Constant(value),
        } if value.first() == Some(&1) => "-j TRACE".into(),
        Statement::Log(Log { group: Some(group), prefix, snap_length, threshold, .. }) => {
            let size = Some(*snap_length).filter(|size| *size != 0);
            let prefix = prefix.as_deref().unwrap_or_default();
            joined(["-j NFLOG".into(), extensions::nflog(prefix, *group, size, *threshold)])
        }
        _ => return None,
    })
}

impl Words {
    fn add_match(&mut self, family: Family, statement: &Statement, names: Names) -> Option<()> {
        match statement {
            Statement::Extension(extension) if !extension.is_target => {
                self.matches.push(extensions::text(family, extension, names))
            }
            Statement::Limit(Limit {
                rate,
                seconds,
                burst,
                counts_bytes: false,
                is_over: false,
            }) => {
                let period = seconds.checked_mul(extensions::LIMIT_SCALE)?.checked_div(*rate)?;
                self.matches.push(format!("-m limit {}", extensions::limit(period, *burst)?))
            }
            Statement::Range { left, is_negated, first, last } => {
                let Operand::Payload { header: TRANSPORT_HEADER, offset, .. } = left else {
                    return None;
                };
                self.add_ports(*offset, first, last, *is_negated)?
            }
            Statement::Compare {
                left,
                relation: relation @ (Relation::Equal | Relation::NotEqual),
                right,
            } => {
                let is_negated = *relation == Relation::NotEqual;
                match left {
                    Operand::Masked { of, mask, xor } if xor.iter().all(|byte| *byte == 0) => {
                        self.add_comparison(family, of, mask, right, is_negated)?
                    }
                    _ => self.add_comparison(
                        family,
                        left,
                        &vec![0xff; right.len()],
                        right,
                        is_negated,
                    )?,
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn add_comparison(
        &mut self,
        family: Family,
        left: &Operand,
        mask: &[u8],
        value: &[u8],
        is_negated: bool,
    ) -> Option<()> {
        let is_masked = mask.iter().any(|byte| *byte != 0xff);
        let (source, length, protocol_at) =
            if family == Family::Ip { (12, 4, 9) } else { (8, 16, 6) };
        let (option, text) = match *left {
            Operand::Payload { header: NETWORK_HEADER, offset, .. } if offset == source => {
                (Leading::Source, format!("-s {}", subnet(value, mask, length)?))
            }
            Operand::Payload { header: NETWORK_HEADER, offset, .. }
                if offset == source + length as u32 =>
            {
                (Leading::Destination, format!("-d {}", subnet(value, mask, length)?))
            }
            Operand::Payload { header: NETWORK_HEADER, offset: 6, .. }
                if mask == FRAGMENT_OFFSET && value == [0, 0] =>
            {
                return self.lead(Leading::Fragment, "-f", !is_negated);
            }
            Operand::Payload { header: TRANSPORT_HEADER, offset: TCP_FLAGS_OFFSET, length: 1 } => {
                let flags = (*mask.first()?, *value.first()?, is_negated);
                return self.ports().flags.replace(flags).is_none().then_some(());
            }
            Operand::Meta(META_MARK) => {
                let [mark, mask] =
                    [value, mask].map(|bytes| bytes.try_into().map(u32::from_ne_bytes));
                let text = extensions::mark(mark.ok()?, mask.ok()?, is_negated);
                self.matches.push(format!("-m mark {text}"));
                return Some(());
            }
            _ if is_masked => return None,
            // One comparison can hold both ports.
            Operand::Payload { header: TRANSPORT_HEADER, offset: 0, length: 4 } if !is_negated => {
                let (source, destination) = value.split_at_checked(2)?;
                self.add_ports(0, source, source, false)?;
                return self.add_ports(2, destination, destination, false);
            }
            Operand::Payload { header: TRANSPORT_HEADER, offset, .. } => {
                return self.add_ports(offset, value, value, is_negated);
            }
            Operand::Meta(META_IIFNAME) => (Leading::Input, format!("-i {}", link(value))),
            Operand::Meta(META_OIFNAME) => (Leading::Output, format!("-o {}", link(value))),
            _ if *left == Operand::Meta(META_L4PROTO)
                || (family == Family::Ip
                    && *left
                        == Operand::Payload {
                            header: NETWORK_HEADER,
                            offset: protocol_at,
                            length: 1,
                        }) =>
            {
                self.protocol = value.first().copied().filter(|_| !is_negated);
                (Leading::Protocol, format!("-p {}", protocol(*value.first()?)))
            }
            _ => return None,
        };
        self.lead(option, &text, is_negated)
    }

    /// Sets a leading option. iptables allows each only once.
    fn lead(&mut self, option: Leading, text: &str, is_negated: bool) -> Option<()> {
        let text = format!("{}{text}", not(is_negated));
        std::mem::replace(&mut self.leading[option as usize], text).is_empty().then_some(())
    }

    fn ports(&mut self) -> &mut Ports {
        &mut self.ports.get_or_insert((self.matches.len(), Ports::default())).1
    }

    fn add_ports(
        &mut self,
        offset: u32,
        first: &[u8],
        last: &[u8],
        is_negated: bool,
    ) -> Option<()> {
        let [first, last] = [first, last].map(|port| port.try_into().map(u16::from_be_bytes));
        let side = [0, 2].iter().position(|known| *known == offset)?;
        let range = (first.ok()?, last.ok()?, is_negated);
        self.ports().ranges[side].replace(range).is_none().then_some(())
    }
}

/// A name that is compared without its terminator matches every name that starts with it.
fn link(name: &[u8]) -> String {
    word(&[name, when(!name.contains(&0), "+").as_bytes()].concat())
}
