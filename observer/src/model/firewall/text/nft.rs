//! Writes a rule as nft does.

use super::extensions;
use super::nft_operands::Protocols;
use super::nft_values::{self, Form, IPV4, IPV6, PORT, Type, identifier, on_wire, string};
use super::words::{Names, bit_names, joined, name_of, opaque, prefix_length, when};
use crate::model::firewall::rule::{
    Element, ElementValue, LINK_HEADER, Limit, Log, META_IIFTYPE, META_L4PROTO, META_NFPROTO,
    META_PROTOCOL, NETWORK_HEADER, Nat, NatKind, NewElement, Operand, Relation, Rule,
    SET_ANONYMOUS, SET_INTERVAL, Set, Statement, TRANSPORT_HEADER, Verdict,
};
use crate::model::firewall::subject::Family;

/// The kinds of stateful object, by the kernel's number.
pub(super) const OBJECT_KINDS: &[(u64, &str)] = &[
    (1, "counter"),
    (2, "quota"),
    (3, "ct helper"),
    (4, "limit"),
    (7, "ct timeout"),
    (8, "secmark"),
    (9, "ct expectation"),
    (10, "synproxy"),
];
const LOG_LEVELS: [&str; 9] =
    ["emerg", "alert", "crit", "err", "warn", "notice", "info", "debug", "audit"];
const LOG_FLAGS: &[(u64, &str)] = &[
    (1, "flags tcp sequence"),
    (2, "flags tcp options"),
    (4, "flags ip options"),
    (8, "flags skuid"),
    (32, "flags ether"),
];
const ALL_LOG_FLAGS: u32 = 0x2f;
const ICMP_CODES: &[(u64, &str)] = &[
    (0, "net-unreachable"),
    (1, "host-unreachable"),
    (2, "prot-unreachable"),
    (3, "port-unreachable"),
    (9, "net-prohibited"),
    (10, "host-prohibited"),
    (13, "admin-prohibited"),
];
const ICMPV6_CODES: &[(u64, &str)] = &[
    (0, "no-route"),
    (1, "admin-prohibited"),
    (3, "addr-unreachable"),
    (4, "port-unreachable"),
    (5, "policy-fail"),
    (6, "reject-route"),
];
const ICMPX_CODES: &[(u64, &str)] =
    &[(0, "no-route"), (1, "port-unreachable"), (2, "host-unreachable"), (3, "admin-prohibited")];

pub(super) fn rule(family: Family, rule: &Rule, names: Names) -> String {
    let mut writer = Writer::new(family, names);
    // The text of each statement, with the header whose protocol it tests as nft would by itself.
    let mut texts: Vec<(String, Option<u32>)> = Vec::new();
    for statement in &rule.statements {
        let (text, used) = (writer.statement(statement), writer.headers_used(statement));
        // nft puts such a test before the first use of a header, so its users leave it out.
        while texts
            .pop_if(|(_, tested)| tested.is_some_and(|header| used.contains(&header)))
            .is_some()
        {}
        texts.push((text, writer.learn_from(statement)));
    }
    joined(texts.into_iter().map(|(text, _)| text).chain(rule.comment.as_deref().map(comment)))
}

pub(super) fn comment(text: &[u8]) -> String {
    format!("comment {}", string(text))
}

pub(super) fn duration(milliseconds: u64) -> String {
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| milliseconds.is_multiple_of(*size)).unwrap_or((1, "ms"));
    format!("{}{unit}", milliseconds / size)
}

fn size(bytes: u64) -> String {
    let mut units = [(1 << 20, "mbytes"), (1 << 10, "kbytes")].into_iter();
    let (size, unit) = units.find(|(size, _)| bytes.is_multiple_of(*size)).unwrap_or((1, "bytes"));
    format!("{} {unit}", bytes / size)
}

fn verdict(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Accept => "accept".into(),
        Verdict::Drop => "drop".into(),
        Verdict::Queue => "queue".into(),
        Verdict::Continue => "continue".into(),
        Verdict::Return => "return".into(),
        Verdict::Jump(chain) => format!("jump {}", identifier(chain)),
        Verdict::Goto(chain) => format!("goto {}", identifier(chain)),
    }
}

pub(super) struct Writer<'a> {
    family: Family,
    protocols: Protocols,
    names: Names<'a>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(family: Family, names: Names<'a>) -> Self {
        let network =
            Some(family).filter(|family| matches!(family, Family::Ip | Family::Ip6 | Family::Arp));
        Self { family, protocols: Protocols { network, ..Protocols::default() }, names }
    }

    /// Notes what a statement shows about the packet's protocols. If it is the very test that nft
    /// adds for a header, returns that header.
    fn learn_from(&mut self, statement: &Statement) -> Option<u32> {
        let Statement::Compare { left, relation: Relation::Equal, right } = statement else {
            return None;
        };
        let by_ether_type =
            [([8, 0], Family::Ip), ([0x86, 0xdd], Family::Ip6), ([8, 6], Family::Arp)];
        let by_ether_type = by_ether_type.into_iter().find(|(number, _)| right == number);
        match (left, self.protocols.network) {
            (Operand::Payload { header: LINK_HEADER, offset: 12, .. }, _)
                if *right == [0x81, 0] =>
            {
                self.protocols.has_vlan = true;
                None
            }
            (Operand::Meta(META_NFPROTO), None) => {
                self.protocols.network = Family::from_number(*right.first()?);
                (self.family == Family::Inet).then_some(NETWORK_HEADER)
            }
            (
                Operand::Meta(META_PROTOCOL)
                | Operand::Payload { header: LINK_HEADER, offset: 12, .. },
                None,
            ) => {
                self.protocols.network = Some(by_ether_type?.1);
                (self.family != Family::Inet && matches!(left, Operand::Meta(_)))
                    .then_some(NETWORK_HEADER)
            }
            (Operand::Meta(META_L4PROTO), _) if self.protocols.transport.is_none() => {
                self.protocols.transport = right.first().copied();
                Some(TRANSPORT_HEADER)
            }
            (
                Operand::Payload { header: NETWORK_HEADER, offset: 9, length: 1 },
                Some(Family::Ip),
            )
            | (
                Operand::Payload { header: NETWORK_HEADER, offset: 6, length: 1 },
                Some(Family::Ip6),
            ) => {
                self.protocols.transport = right.first().copied();
                None
            }
            (Operand::Meta(META_IIFTYPE), _) if *right == 1_u16.to_ne_bytes() => {
                (self.family != Family::Bridge).then_some(LINK_HEADER)
            }
            _ => None,
        }
    }

    /// The headers whose protocols nft tests by itself before this statement.
    fn headers_used(&self, statement: &Statement) -> Vec<u32> {
        let headers = |operand: &Operand| -> &[u32] {
            let name = match operand {
                Operand::Payload { header, offset, .. } => {
                    self.protocols.field(*header, *offset).map(|(name, _)| name)
                }
                Operand::Masked { .. } => {
                    self.protocols.bit_field(operand).map(|(name, _)| name.into())
                }
                Operand::HeaderOption { protocol: 0, .. } => Some("ip6".into()),
                _ => None,
            };
            match (name.as_deref().and_then(|name| name.split(' ').next()), self.protocols.network)
            {
                (Some("ether"), _) => &[LINK_HEADER],
                (Some("ip" | "ip6" | "arp"), _) => &[NETWORK_HEADER],
                (Some("tcp" | "udp" | "sctp"), _) => &[TRANSPORT_HEADER],
                (Some("icmp"), Some(Family::Ip)) | (Some("icmpv6"), Some(Family::Ip6)) => {
                    &[NETWORK_HEADER, TRANSPORT_HEADER]
                }
                _ => &[],
            }
        };
        statement.operands().into_iter().flat_map(headers).copied().collect()
    }

    pub(super) fn statement(&self, statement: &Statement) -> String {
        let not = |is_negated: &bool| if *is_negated { "!= " } else { "" };
        let over = |is_over: &bool| if *is_over { "over " } else { "" };
        match statement {
            Statement::Compare { left, relation, right } => self.comparison(left, *relation, right),
            Statement::Range { left, is_negated, first, last } => {
                let (left, types) = self.operand(left);
                format!(
                    "{left} {}{}",
                    not(is_negated),
                    nft_values::parts(&types, first, last, self.names)
                )
            }
            Statement::Lookup { key, is_negated, set } => {
                let (key, types) = self.operand(key);
                format!("{key} {}{}", not(is_negated), self.set(set, &types, &[]))
            }
            Statement::VerdictMap { key, set } => {
                let (key, types) = self.operand(key);
                format!("{key} vmap {}", self.set(set, &types, &[]))
            }
            Statement::Verdict(decision) => verdict(decision),
            Statement::Inline { is_goto, rules } => {
                let rules = rules.iter().map(|inner| rule(self.family, inner, self.names) + ";");
                format!("{} {{ {} }}", if *is_goto { "goto" } else { "jump" }, joined(rules))
            }
            Statement::Assign { target, value } => {
                let (target, types) = self.operand(target);
                let text = format!("{target} set {}", self.value(value, &types));
                // nft would not mend the checksum after a write to a field with no name.
                if target.starts_with('@') { opaque(&text, &text) } else { text }
            }
            Statement::Nat(nat) => self.nat(nat),
            Statement::Reject { kind, code } => self.reject(*kind, *code),
            Statement::Counter => "counter".into(),
            Statement::Last => "last".into(),
            Statement::NoTrack => "notrack".into(),
            Statement::Limit(Limit { rate, seconds, burst, counts_bytes, is_over }) => {
                let units = [
                    (1, "second"),
                    (60, "minute"),
                    (3600, "hour"),
                    (86_400, "day"),
                    (604_800, "week"),
                ];
                let unit = name_of(*seconds, &units)
                    .map_or(opaque("unit", seconds.to_be_bytes()), str::to_owned);
                let (rate, burst) = match counts_bytes {
                    true => (
                        size(*rate),
                        when(*burst != 0, format!(" burst {}", size((*burst).into()))),
                    ),
                    false => (
                        rate.to_string(),
                        when(![0, 5].contains(burst), format!(" burst {burst} packets")),
                    ),
                };
                format!("limit rate {}{rate}/{unit}{burst}", over(is_over))
            }
            Statement::Quota { bytes, is_over } => {
                format!("quota {}{}", over(is_over), size(*bytes))
            }
            Statement::ConnectionCount { count, is_over } => {
                format!("ct count {}{count}", over(is_over))
            }
            Statement::Log(settings) => log(settings),
            Statement::Queue { first, count, flags } => {
                let flags = flags_of(u32::from(*flags), &[(1, "bypass"), (2, "fanout")], ",");
                let last =
                    when(*count > 1, format!("-{}", u32::from(*first) + u32::from(*count) - 1));
                joined([format!("queue num {first}{last}"), flags])
            }
            Statement::UpdateSet { operation, set, element } => {
                self.update(*operation, set, element)
            }
            Statement::UseObject { kind, name } => match name_of((*kind).into(), OBJECT_KINDS) {
                Some(kind) if kind.starts_with("ct ") => {
                    format!("{kind} set {}", string(name.as_bytes()))
                }
                Some("secmark") | None => opaque(&format!("objref {name}"), kind.to_be_bytes()),
                Some(kind) => format!("{kind} name {}", string(name.as_bytes())),
            },
            Statement::Offload { flowtable } => format!("flow add @{}", identifier(flowtable)),
            Statement::Extension(extension) => {
                let text = extensions::text(self.family, extension, self.names);
                opaque(&format!("xt {text}"), &text)
            }
            Statement::Unknown(unknown) => opaque(&unknown.name, &unknown.content),
        }
    }

    /// Writes an operand, and returns the types of its parts. They are not known for every operand.
    fn operand(&self, operand: &Operand) -> (String, Vec<Type>) {
        if let Some((name, kind)) = self.protocols.name(operand) {
            return (name, vec![kind]);
        }
        let numbered = |name: &str, numbers: &[u32]| {
            let content: Vec<u8> = numbers.iter().flat_map(|number| number.to_be_bytes()).collect();
            (opaque(name, content), Vec::new())
        };
        match operand {
            Operand::Masked { of, mask, xor } => {
                let (text, types) = self.operand(of);
                let set: Vec<u8> = xor.iter().zip(mask).map(|(xor, mask)| xor & !mask).collect();
                let flipped: Vec<u8> = xor.iter().zip(mask).map(|(xor, mask)| xor & mask).collect();
                let kept: Vec<u8> = set.iter().zip(mask).map(|(set, mask)| set | mask).collect();
                let step = |sign: &str, bytes: &[u8], idle: u8| {
                    let value = nft_values::parts(&types, bytes, bytes, self.names);
                    let value = if value.contains('|') { format!("({value})") } else { value };
                    when(bytes.iter().any(|byte| *byte != idle), format!("{sign} {value}"))
                };
                (
                    joined([
                        text,
                        step("&", &kept, 0xff),
                        step("^", &flipped, 0),
                        step("|", &set, 0),
                    ]),
                    types,
                )
            }
            Operand::Swapped(of) => {
                let (text, types) = self.operand(of);
                (text, types.into_iter().map(Type::swapped).collect())
            }
            Operand::Concat(parts) => {
                let (texts, types): (Vec<String>, Vec<Vec<Type>>) =
                    parts.iter().map(|part| self.operand(part)).unzip();
                let is_known = types.iter().all(|types| types.len() == 1);
                (texts.join(" . "), if is_known { types.concat() } else { Vec::new() })
            }
            Operand::Mapped { .. } | Operand::Constant(_) => (self.value(operand, &[]), Vec::new()),
            Operand::Unknown(unknown) => (opaque(&unknown.name, &unknown.content), Vec::new()),
            Operand::Payload { header, offset, length } => {
                numbered("payload", &[*header, *offset, *length])
            }
            Operand::HeaderOption { protocol, kind, offset, length, is_presence } => numbered(
                "exthdr",
                &[*protocol, (*kind).into(), *offset, *length, (*is_presence).into()],
            ),
            Operand::Meta(key) => numbered("meta", &[*key]),
            Operand::Conntrack { key, direction } => {
                numbered("ct", &[*key, direction.map_or(2, u32::from)])
            }
            Operand::Route(key) => numbered("rt", &[*key]),
            Operand::Socket(key) => numbered("socket", &[*key]),
            Operand::Fib { result, flags } => numbered("fib", &[*result, *flags]),
            Operand::Number { modulus, offset, .. } => numbered("numgen", &[*modulus, *offset]),
        }
    }

    /// Writes an operand whose place says which types it has.
    fn value(&self, operand: &Operand, types: &[Type]) -> String {
        match operand {
            Operand::Constant(bytes) => nft_values::parts(types, bytes, bytes, self.names),
            Operand::Mapped { key, set } => {
                let (key, key_types) = self.operand(key);
                let declared = set.value_type.and_then(nft_values::declared);
                let declared: Vec<Type> =
                    declared.into_iter().flatten().map(|(_, kind)| kind).collect();
                format!(
                    "{key} map {}",
                    self.set(set, &key_types, if declared.is_empty() { types } else { &declared })
                )
            }
            _ => self.operand(operand).0,
        }
    }

    /// Writes a named set by its name, and an anonymous one by its elements.
    fn set(&self, set: &Set, key_types: &[Type], value_types: &[Type]) -> String {
        match &set.elements {
            _ if set.flags & SET_ANONYMOUS == 0 => format!("@{}", identifier(&set.name)),
            Some(elements) => {
                let elements = elements
                    .iter()
                    .map(|element| self.element(set, element, key_types, value_types));
                format!("{{ {} }}", elements.collect::<Vec<String>>().join(", "))
            }
            None => opaque("large set", []),
        }
    }

    pub(super) fn element(
        &self,
        set: &Set,
        element: &Element,
        key_types: &[Type],
        value_types: &[Type],
    ) -> String {
        let Element { first, last, value, comment: remark } = element;
        // The kernel orders ranges by their bytes, so nft stores them in the network's order.
        let in_order = |kind: &Type| Type {
            is_native: kind.is_native && set.flags & SET_INTERVAL == 0,
            ..*kind
        };
        let key_types: Vec<Type> = key_types.iter().map(in_order).collect();
        let key = match first.is_empty() {
            true => "*".into(),
            false => {
                nft_values::parts(&key_types, first, last.as_ref().unwrap_or(first), self.names)
            }
        };
        let value = value.as_ref().map(|value| match value {
            ElementValue::Data(bytes) => {
                format!(": {}", nft_values::parts(value_types, bytes, bytes, self.names))
            }
            ElementValue::Verdict(decision) => format!(": {}", verdict(decision)),
            ElementValue::Object(name) => format!(": {}", string(name.as_bytes())),
        });
        joined([key].into_iter().chain(remark.as_deref().map(comment)).chain(value))
    }

    fn comparison(&self, left: &Operand, relation: Relation, right: &[u8]) -> String {
        let sign = ["", "!= ", "< ", "<= ", "> ", ">= "][relation as usize];
        let is_equality = matches!(relation, Relation::Equal | Relation::NotEqual);
        let is_zero = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0);
        let (plain, mask) = match left {
            Operand::Masked { of, mask, xor } if is_zero(xor) => (&**of, Some(mask)),
            _ => (left, None),
        };
        if let Some((field, shift)) = self.protocols.bit_field(left).filter(|_| is_equality)
            && let Some(number) =
                PORT.number(right).filter(|number| number.trailing_zeros() >= shift)
        {
            return format!("{field} {sign}{}", number >> shift);
        }
        if let Operand::Payload { header, offset, length } = *plain
            && let Some((field, kind)) =
                self.protocols.field(header, offset).filter(|_| is_equality)
        {
            // nft compares neighbouring fields at once.
            if let Some((own, rest)) = right.split_at_checked(kind.length)
                && let Some(next) = offset.checked_add(kind.length as u32)
                && self.protocols.field(header, next).is_some()
                && (relation == Relation::Equal && mask.is_none() && !rest.is_empty())
            {
                let part = |offset: u32, bytes: &[u8]| {
                    self.comparison(
                        &Operand::Payload { header, offset, length: bytes.len() as u32 },
                        relation,
                        bytes,
                    )
                };
                return format!("{} {}", part(offset, own), part(next, rest));
            }
            // A prefix of whole bytes is compared without a mask.
            let bits = mask.map_or(Some(length.saturating_mul(8)), |mask| prefix_length(mask));
            if let Some(bits) =
                bits.filter(|bits| kind.form == Form::Address && (*bits as usize) < kind.length * 8)
                && right.len() <= kind.length
            {
                let address = [right, &[0; 16][..kind.length - right.len()]].concat();
                return format!("{field} {sign}{}/{bits}", kind.text(&address, self.names));
            }
        }
        if let (Some(mask), Some((name, kind @ Type { form: Form::Flags(_), .. }))) =
            (mask, self.protocols.name(plain))
            && relation == Relation::NotEqual
            && is_zero(right)
        {
            return format!("{name} {}", kind.text(mask, self.names).replace(" | ", ","));
        }
        let (text, mut types) = self.operand(left);
        if types.is_empty() {
            types.push(on_wire(Form::Hex, right.len()));
        }
        // Without a sign, nft would test flags for any one of them.
        let needs_sign =
            matches!(left, Operand::Masked { .. }) || matches!(types[0].form, Form::Flags(_));
        let sign = if sign.is_empty() && needs_sign { "== " } else { sign };
        format!("{text} {sign}{}", nft_values::parts(&types, right, right, self.names))
    }

    fn nat(&self, Nat { kind, family, addresses, ports, flags }: &Nat) -> String {
        let verb = ["snat", "dnat", "masquerade", "redirect", "tproxy"][*kind as usize];
        let family = family.and_then(Family::from_number).filter(|family| *family != Family::Inet);
        let is_ipv6 = family.unwrap_or(self.family) == Family::Ip6;
        let address =
            |operand: &Operand| match self.value(operand, &[if is_ipv6 { IPV6 } else { IPV4 }]) {
                text if is_ipv6 && !ports.is_empty() && matches!(operand, Operand::Constant(_)) => {
                    format!("[{text}]")
                }
                text => text,
            };
        let addresses = addresses.iter().map(address).collect::<Vec<String>>().join("-");
        let ports =
            ports.iter().map(|port| self.value(port, &[PORT])).collect::<Vec<String>>().join("-");
        let place = format!("{addresses}{}{ports}", when(!ports.is_empty(), ":"));
        let needs_family = (self.family == Family::Inet || addresses.contains(" map "))
            && !matches!(kind, NatKind::Masquerade | NatKind::Redirect);
        joined([
            verb.into(),
            family.filter(|_| needs_family).map(|family| family.to_string()).unwrap_or_default(),
            when(!place.is_empty(), format!("to {place}")),
            // The two lowest flags only say that an address or a port is given.
            flags_of(flags & !3, &[(4, "random"), (16, "fully-random"), (8, "persistent")], ","),
        ])
    }

    fn reject(&self, kind: u32, code: u8) -> String {
        let (protocol, codes) = match (kind, self.protocols.network) {
            (1, _) => return "reject with tcp reset".into(),
            (2, _) => ("icmpx", ICMPX_CODES),
            (0, Some(Family::Ip)) => ("icmp", ICMP_CODES),
            (0, Some(Family::Ip6)) => ("icmpv6", ICMPV6_CODES),
            _ => return opaque("reject", [kind as u8, code]),
        };
        match name_of(code.into(), codes) {
            Some("port-unreachable") if (kind == 2) == self.protocols.network.is_none() => {
                "reject".into()
            }
            Some(name) => format!("reject with {protocol} type {name}"),
            None => format!("reject with {protocol} type {code}"),
        }
    }

    fn update(&self, operation: u32, set: &Set, element: &NewElement) -> String {
        let NewElement { key, value, timeout_ms, statements } = element;
        let declared = set.value_type.and_then(nft_values::declared).unwrap_or_default();
        let value_types: Vec<Type> = declared.into_iter().map(|(_, kind)| kind).collect();
        let element = joined(
            [
                self.operand(key).0,
                when(*timeout_ms != 0, format!("timeout {}", duration(*timeout_ms))),
            ]
            .into_iter()
            .chain(statements.iter().map(|statement| self.statement(statement)))
            .chain(value.iter().map(|value| format!(": {}", self.value(value, &value_types)))),
        );
        let name = identifier(&set.name);
        match ["add", "update", "delete"].get(operation as usize) {
            _ if set.flags & SET_ANONYMOUS != 0 => {
                format!("meter {name} size {} {{ {element} }}", set.max_size)
            }
            Some(verb) => format!("{verb} @{name} {{ {element} }}"),
            None => opaque(&format!("dynset {name} {element}"), operation.to_be_bytes()),
        }
    }
}

fn flags_of(bits: u32, names: &[(u64, &'static str)], separator: &str) -> String {
    bit_names(bits.into(), names)
        .map_or(opaque("flags", bits.to_be_bytes()), |names| names.join(separator))
}

fn log(Log { prefix, level, group, snap_length, threshold, flags }: &Log) -> String {
    let level = level.filter(|level| *level != 4).and_then(|level| LOG_LEVELS.get(level as usize));
    joined([
        "log".into(),
        prefix.as_deref().map(|prefix| format!("prefix {}", string(prefix))).unwrap_or_default(),
        group.map(|group| format!("group {group}")).unwrap_or_default(),
        when(*snap_length != 0, format!("snaplen {snap_length}")),
        when(*threshold != 0, format!("queue-threshold {threshold}")),
        level.map(|level| format!("level {level}")).unwrap_or_default(),
        if *flags == ALL_LOG_FLAGS { "flags all".into() } else { flags_of(*flags, LOG_FLAGS, " ") },
    ])
}
