//! Turns the expressions of an nftables rule into statements.
//!
//! The kernel runs a rule as a small program. Some expressions load a value into a register, and
//! others use it. Following the registers gives each statement its operands.

use std::sync::Arc;

use anyhow::Result;

use super::message::Attributes;
use crate::model::firewall::rule::{
    Bytes, Extension, Limit, Log, Nat, NatKind, NewElement, Operand, Relation, Rule, Set,
    Statement, Unknown, Verdict,
};
use crate::model::network::name::Name;

/// The kernel gives a chain that exists only inside one rule a name that starts like this.
pub const INLINE_CHAIN: &str = "__chain";
const VERDICT_REGISTER: u32 = 0;
/// The most steps that one operand may be made of. Each is a level of recursion when it is written.
const MAX_STEPS: usize = 64;

/// Fetches what a rule refers to by name.
pub trait References {
    fn set(&mut self, name: &Name) -> Result<Option<Arc<Set>>>;
    fn inline_rules(&mut self, chain: &Name) -> Result<Vec<Rule>>;
}

/// Decodes an attribute that holds a value or a verdict.
pub(super) fn verdict(data: &Attributes) -> Option<Verdict> {
    let verdict = data.nested(2).ok()?;
    Some(match verdict.u32(1)?.cast_signed() {
        0 => Verdict::Drop,
        1 => Verdict::Accept,
        3 => Verdict::Queue,
        -1 => Verdict::Continue,
        -3 => Verdict::Jump(verdict.name(2)?),
        -4 => Verdict::Goto(verdict.name(2)?),
        -5 => Verdict::Return,
        _ => return None,
    })
}

pub(super) fn value(attributes: &Attributes, kind: u16) -> Option<Bytes> {
    attributes.nested(kind).ok()?.bytes(1).map(<[u8]>::to_vec)
}

/// The content of an expression in a form that does not depend on the order of its attributes.
pub(super) fn unknown(name: &str, data: &Attributes) -> Unknown {
    let mut all = data.0.clone();
    // Padding is an attribute with no value, and the kernel numbers the names of anonymous sets.
    all.retain(|(_, value)| !value.is_empty() && !value.starts_with(b"__"));
    all.sort_by_key(|(kind, _)| *kind);
    let content = all.iter().flat_map(|(kind, value)| [&kind.to_be_bytes()[..], value].concat());
    Unknown { name: name.into(), content: content.collect() }
}

/// Decodes an expression that uses no register. Sets and stateful objects have such expressions too.
/// What they have counted so far is left out.
pub(super) fn stateful(name: &str, data: &Attributes) -> Option<Statement> {
    let is_over = |kind: u16| data.u32(kind).is_some_and(|flags| flags & 1 != 0);
    Some(match name {
        "counter" => Statement::Counter,
        "last" => Statement::Last,
        "limit" => Statement::Limit(Limit {
            rate: data.u64(1)?,
            seconds: data.u64(2)?,
            burst: data.u32(3)?,
            counts_bytes: data.u32(4)? == 1,
            is_over: is_over(5),
        }),
        "quota" => Statement::Quota { bytes: data.u64(1)?, is_over: is_over(2) },
        "connlimit" => Statement::ConnectionCount { count: data.u32(1)?, is_over: is_over(2) },
        _ => return None,
    })
}

/// Decodes the expressions that a set gives to each element. One stands by itself, and several are
/// in a list.
pub(super) fn per_element(owner: &Attributes, single: u16, list: u16) -> Result<Vec<Statement>> {
    let single = owner.bytes(single).map(Attributes::parse).transpose()?;
    let decode = |expression: Attributes| {
        let (name, data) = (expression.name(1).unwrap_or_default(), expression.nested(2)?);
        Ok(stateful(&name, &data).unwrap_or_else(|| Statement::Unknown(unknown(&name, &data))))
    };
    single.into_iter().chain(owner.list(list)?).map(decode).collect()
}

pub(super) fn rule(message: &Attributes, references: &mut dyn References) -> Result<Rule> {
    let mut machine = Machine::default();
    for expression in message.list(4)? {
        let (name, data) = (expression.name(1).unwrap_or_default(), expression.nested(2)?);
        let set = match data.name(1).filter(|_| ["lookup", "dynset"].contains(&name.as_str())) {
            Some(set) => references.set(&set)?,
            None => None,
        };
        machine.pending.push((name.clone(), data.clone()));
        if machine.inputs.len() + machine.pending.len() > MAX_STEPS
            || machine.run(&name, &data, set).is_none()
        {
            machine.give_up();
        }
    }
    if let Some(last) = machine.statements.last_mut()
        && let Statement::Verdict(verdict @ (Verdict::Jump(chain) | Verdict::Goto(chain))) = &*last
        && chain.starts_with(INLINE_CHAIN)
    {
        *last = Statement::Inline {
            is_goto: matches!(verdict, Verdict::Goto(_)),
            rules: references.inline_rules(chain)?,
        };
    }
    Ok(Rule {
        statements: machine.statements,
        comment: message.comment(7),
        handle: message.u64(3).unwrap_or(0),
    })
}

#[derive(Default)]
struct Machine<'a> {
    statements: Vec<Statement>,
    /// What has been loaded since the last statement, each with its offset in the registers.
    loaded: Vec<(u32, Operand)>,
    /// What the last statement that had operands was given. The next may use it again.
    used: Vec<(u32, Operand)>,
    /// The expressions since the last statement.
    pending: Vec<(Name, Attributes<'a>)>,
    /// The unknown expressions before those, whose results they have used.
    inputs: Vec<Unknown>,
}

/// The same memory has two names: four registers of 16 bytes from 1, and sixteen of 4 bytes from 8.
fn offset_of(register: u32) -> Option<u32> {
    match register {
        1..=4 => Some((register - 1) * 16),
        8..=23 => Some((register - 8) * 4),
        _ => None,
    }
}

impl Machine<'_> {
    fn load(&mut self, register: u32, operand: Operand) -> Option<()> {
        let offset = offset_of(register)?;
        self.loaded.retain(|(known, _)| *known != offset);
        self.loaded.push((offset, operand));
        Some(())
    }

    fn operand(&mut self, register: u32) -> Option<Operand> {
        let offset = offset_of(register)?;
        if let Some((_, operand)) =
            self.loaded.iter().chain(&self.used).find(|(known, _)| *known == offset)
        {
            return Some(operand.clone());
        }
        // An expression that is not known must have loaded the register.
        match self.statements.pop_if(|last| matches!(last, Statement::Unknown(_)))? {
            Statement::Unknown(unknown) => {
                self.inputs.insert(0, unknown.clone());
                self.load(register, Operand::Unknown(unknown.clone()))
                    .map(|()| Operand::Unknown(unknown))
            }
            _ => None,
        }
    }

    /// The key for a set, which can span several registers.
    fn key(&mut self, register: u32, set: &Set) -> Option<Operand> {
        let start = offset_of(register)?;
        let mut rest: Vec<(u32, Operand)> = self.loaded.clone();
        rest.retain(|(offset, _)| {
            (start + 1..start.saturating_add(set.key_length)).contains(offset)
        });
        rest.sort_by_key(|(offset, _)| *offset);
        let parts: Vec<Operand> = [self.operand(register)?]
            .into_iter()
            .chain(rest.into_iter().map(|(_, part)| part))
            .collect();
        self.loaded.retain(|(offset, _)| {
            !(start + 1..start.saturating_add(set.key_length)).contains(offset)
        });
        Some(if parts.len() == 1 { parts.into_iter().next()? } else { Operand::Concat(parts) })
    }

    fn finish(&mut self, statement: Statement) -> Option<()> {
        if !self.loaded.is_empty() {
            self.used = std::mem::take(&mut self.loaded);
        }
        self.pending.clear();
        self.inputs.clear();
        self.statements.push(statement);
        Some(())
    }

    /// Makes one unknown statement of the last expression and those that were its input.
    fn give_up(&mut self) {
        self.inputs.extend(self.pending.drain(..).map(|(name, data)| unknown(&name, &data)));
        let name = self.inputs.last().map(|last| last.name.clone()).unwrap_or_default();
        let content =
            self.inputs.drain(..).flat_map(|step| [step.name.as_bytes(), &step.content].concat());
        self.statements.push(Statement::Unknown(Unknown { name, content: content.collect() }));
        (self.loaded, self.used) = Default::default();
    }

    /// Follows an expression that reads `operand` into the register in its attribute `load`, or that
    /// writes it from the register in its attribute `store`.
    fn access(&mut self, operand: Operand, data: &Attributes, load: u16, store: u16) -> Option<()> {
        match data.u32(load) {
            Some(register) => self.load(register, operand),
            None => {
                let value = self.operand(data.u32(store)?)?;
                self.finish(Statement::Assign { target: operand, value })
            }
        }
    }

    /// Returns `None` for an expression that is not understood in full. The numbers are those of each
    /// expression's attributes in `nf_tables.h`.
    fn run(&mut self, name: &str, data: &Attributes, set: Option<Arc<Set>>) -> Option<()> {
        let statement = match name {
            "payload" => {
                let field = Operand::Payload {
                    header: data.u32(2)?,
                    offset: data.u32(3)?,
                    length: data.u32(4)?,
                };
                return self.access(field, data, 1, 5);
            }
            "exthdr" => {
                let (protocol, is_presence) = (data.u32(6).unwrap_or(0), data.u32(5) == Some(1));
                let field = Operand::HeaderOption {
                    protocol,
                    kind: data.u8(2)?,
                    offset: data.u32(3)?,
                    length: data.u32(4)?,
                    is_presence,
                };
                return self.access(field, data, 1, 7);
            }
            "meta" => return self.access(Operand::Meta(data.u32(2)?), data, 1, 3),
            "ct" => {
                return self.access(
                    Operand::Conntrack { key: data.u32(2)?, direction: data.u8(3) },
                    data,
                    1,
                    4,
                );
            }
            "rt" => return self.load(data.u32(1)?, Operand::Route(data.u32(2)?)),
            "socket" if data.u32(3).is_none() => {
                return self.load(data.u32(2)?, Operand::Socket(data.u32(1)?));
            }
            "fib" => {
                return self.load(
                    data.u32(1)?,
                    Operand::Fib { result: data.u32(2)?, flags: data.u32(3)? },
                );
            }
            "numgen" => {
                let number = Operand::Number {
                    is_random: data.u32(3)? == 1,
                    modulus: data.u32(2)?,
                    offset: data.u32(4)?,
                };
                return self.load(data.u32(1)?, number);
            }
            "bitwise" if data.u32(6).unwrap_or(0) == 0 => {
                let (mask, xor) = (value(data, 4)?, value(data, 5)?);
                let of = Box::new(self.operand(data.u32(1)?)?);
                return self.load(data.u32(2)?, Operand::Masked { of, mask, xor });
            }
            "byteorder" => {
                let of = Box::new(self.operand(data.u32(1)?)?);
                return self.load(data.u32(2)?, Operand::Swapped(of));
            }
            "immediate" if data.u32(1)? != VERDICT_REGISTER => {
                return self.load(data.u32(1)?, Operand::Constant(value(data, 2)?));
            }
            "immediate" => Statement::Verdict(verdict(&data.nested(2).ok()?)?),
            "cmp" => self.comparison(data)?,
            "range" => {
                let (is_negated, first, last) =
                    (data.u32(2)? == 1, value(data, 3)?, value(data, 4)?);
                Statement::Range { left: self.operand(data.u32(1)?)?, is_negated, first, last }
            }
            "lookup" => {
                let set = set?;
                let key = self.key(data.u32(2)?, &set)?;
                match data.u32(3) {
                    None => Statement::Lookup { key, is_negated: data.u32(5) == Some(1), set },
                    Some(VERDICT_REGISTER) => Statement::VerdictMap { key, set },
                    Some(register) => {
                        return self.load(register, Operand::Mapped { key: Box::new(key), set });
                    }
                }
            }
            "dynset" if data.u32(9).unwrap_or(0) & 1 == 0 => {
                let set = set?;
                let value = match data.u32(5) {
                    Some(register) => Some(self.operand(register)?),
                    None => None,
                };
                let (timeout_ms, statements) =
                    (data.u64(6).unwrap_or(0), per_element(data, 7, 10).ok()?);
                let element = NewElement {
                    key: self.key(data.u32(4)?, &set)?,
                    value,
                    timeout_ms,
                    statements,
                };
                Statement::UpdateSet { operation: data.u32(3)?, set, element: Box::new(element) }
            }
            "nat" => {
                let kind = if data.u32(1)? == 0 { NatKind::Source } else { NatKind::Destination };
                self.nat(kind, data, (Some(2), &[3, 4], &[5, 6], 7))?
            }
            "masq" => self.nat(NatKind::Masquerade, data, (None, &[], &[2, 3], 1))?,
            "redir" => self.nat(NatKind::Redirect, data, (None, &[], &[1, 2], 3))?,
            "tproxy" => self.nat(NatKind::TransparentProxy, data, (Some(1), &[2], &[3], 0))?,
            "reject" => Statement::Reject { kind: data.u32(1)?, code: data.u8(2).unwrap_or(0) },
            "notrack" => Statement::NoTrack,
            "log" => Statement::Log(Log {
                prefix: data.bytes(2).map(<[u8]>::to_vec),
                level: data.u32(5),
                group: data.u16(1),
                snap_length: data.u32(3).unwrap_or(0),
                threshold: data.u16(4).unwrap_or(0),
                flags: data.u32(6).unwrap_or(0),
            }),
            "queue" => {
                Statement::Queue { first: data.u16(1)?, count: data.u16(2)?, flags: data.u16(3)? }
            }
            "objref" => Statement::UseObject { kind: data.u32(1)?, name: data.name(2)? },
            "flow_offload" => Statement::Offload { flowtable: data.name(1)? },
            "match" | "target" => Statement::Extension(Extension {
                is_target: name == "target",
                name: data.name(1)?,
                revision: data.u32(2)?.try_into().ok()?,
                data: data.bytes(3)?.to_vec(),
            }),
            _ => stateful(name, data)?,
        };
        self.finish(statement)
    }

    fn comparison(&mut self, data: &Attributes) -> Option<Statement> {
        use Relation::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
        let relation =
            *[Equal, NotEqual, Less, AtMost, Greater, AtLeast].get(data.u32(2)? as usize)?;
        let (right, is_reused) = (value(data, 3)?, self.loaded.is_empty());
        let left = self.operand(data.u32(1)?)?;
        // Older versions of nft write a range as two comparisons of one register.
        let starts_range = |earlier: &mut Statement| {
            is_reused
                && relation == AtMost
                && matches!(earlier, Statement::Compare { left: same, relation: AtLeast, .. } if *same == left)
        };
        Some(match self.statements.pop_if(starts_range) {
            Some(Statement::Compare { right: first, .. }) => {
                Statement::Range { left, is_negated: false, first, last: right }
            }
            _ => Statement::Compare { left, relation, right },
        })
    }

    /// The tuple has the attributes for the family, the addresses, the ports and the flags.
    fn nat(
        &mut self,
        kind: NatKind,
        data: &Attributes,
        (family, addresses, ports, flags): (Option<u16>, &[u16], &[u16], u16),
    ) -> Option<Statement> {
        let registers = |kinds: &[u16]| -> Vec<u32> {
            let mut registers: Vec<u32> = kinds.iter().filter_map(|kind| data.u32(*kind)).collect();
            registers.dedup();
            registers
        };
        let (addresses, mut ports) = (registers(addresses), registers(ports));
        let addresses: Vec<Operand> =
            addresses.into_iter().map(|register| self.operand(register)).collect::<Option<_>>()?;
        // A map whose values have two parts gives the port with the address.
        if matches!(&addresses[..], [Operand::Mapped { set, .. }] if set.value_type.is_some_and(|kind| kind >= 64))
        {
            ports.clear();
        }
        let ports =
            ports.into_iter().map(|register| self.operand(register)).collect::<Option<_>>()?;
        let family = family.and_then(|kind| data.u32(kind)).map(|family| family as u8);
        Some(Statement::Nat(Box::new(Nat {
            kind,
            family,
            addresses,
            ports,
            flags: data.u32(flags).unwrap_or(0),
        })))
    }
}
