//! One rule, as a list of statements. A rule of iptables-legacy gets the form that iptables-nft
//! would give it, so that both back ends share everything that follows.
//!
//! The numbers in here are the kernel's, from `nf_tables.h`.

use std::sync::Arc;

use crate::model::network::name::Name;

/// A value in the byte order in which the kernel compares it.
pub type Bytes = Vec<u8>;

pub const LINK_HEADER: u32 = 0;
pub const NETWORK_HEADER: u32 = 1;
pub const TRANSPORT_HEADER: u32 = 2;

pub const META_PROTOCOL: u32 = 1;
pub const META_MARK: u32 = 3;
pub const META_IIFNAME: u32 = 6;
pub const META_OIFNAME: u32 = 7;
pub const META_IIFTYPE: u32 = 8;
pub const META_NFTRACE: u32 = 12;
pub const META_NFPROTO: u32 = 15;
pub const META_L4PROTO: u32 = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub statements: Vec<Statement>,
    pub comment: Option<Bytes>,
    /// The number by which nft deletes the rule. It changes whenever the rule is loaded again.
    pub handle: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Compare {
        left: Operand,
        relation: Relation,
        right: Bytes,
    },
    Range {
        left: Operand,
        is_negated: bool,
        first: Bytes,
        last: Bytes,
    },
    Lookup {
        key: Operand,
        is_negated: bool,
        set: Arc<Set>,
    },
    VerdictMap {
        key: Operand,
        set: Arc<Set>,
    },
    Verdict(Verdict),
    /// A jump or a goto to a chain that has no name, and exists only for this rule.
    Inline {
        is_goto: bool,
        rules: Vec<Rule>,
    },
    Assign {
        target: Operand,
        value: Operand,
    },
    Nat(Box<Nat>),
    Reject {
        kind: u32,
        code: u8,
    },
    Counter,
    Last,
    NoTrack,
    Limit(Limit),
    Quota {
        bytes: u64,
        is_over: bool,
    },
    ConnectionCount {
        count: u32,
        is_over: bool,
    },
    Log(Log),
    Queue {
        first: u16,
        count: u16,
        flags: u16,
    },
    /// Adds the packet's key to a set, renews it there or deletes it.
    UpdateSet {
        operation: u32,
        set: Arc<Set>,
        element: Box<NewElement>,
    },
    UseObject {
        kind: u32,
        name: Name,
    },
    Offload {
        flowtable: Name,
    },
    Extension(Extension),
    Unknown(Unknown),
}

/// Something that a rule reads from a packet or works out.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Constant(Bytes),
    Payload {
        header: u32,
        offset: u32,
        length: u32,
    },
    /// A field of an IPv6 extension header or of an option, or only whether that is present.
    HeaderOption {
        protocol: u32,
        kind: u8,
        offset: u32,
        length: u32,
        is_presence: bool,
    },
    Meta(u32),
    Conntrack {
        key: u32,
        direction: Option<u8>,
    },
    Route(u32),
    Socket(u32),
    Fib {
        result: u32,
        flags: u32,
    },
    Number {
        is_random: bool,
        modulus: u32,
        offset: u32,
    },
    /// `(of & mask) ^ xor`.
    Masked {
        of: Box<Operand>,
        mask: Bytes,
        xor: Bytes,
    },
    /// The operand in the other byte order.
    Swapped(Box<Operand>),
    Concat(Vec<Operand>),
    Mapped {
        key: Box<Operand>,
        set: Arc<Set>,
    },
    Unknown(Unknown),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Accept,
    Drop,
    Queue,
    Continue,
    Return,
    Jump(Name),
    Goto(Name),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NatKind {
    Source,
    Destination,
    Masquerade,
    Redirect,
    TransparentProxy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Nat {
    pub kind: NatKind,
    pub family: Option<u8>,
    /// The new address, or the first and the last of a range. A map can give the port with it.
    pub addresses: Vec<Operand>,
    pub ports: Vec<Operand>,
    pub flags: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub rate: u64,
    pub seconds: u64,
    pub burst: u32,
    pub counts_bytes: bool,
    pub is_over: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub prefix: Option<Bytes>,
    pub level: Option<u32>,
    pub group: Option<u16>,
    pub snap_length: u32,
    pub threshold: u16,
    pub flags: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewElement {
    pub key: Operand,
    pub value: Option<Operand>,
    pub timeout_ms: u64,
    /// The statements that each element gets a copy of, such as a limit.
    pub statements: Vec<Statement>,
}

/// A match or a target of iptables. `data` is a C struct, whose form depends on the name and the
/// revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Extension {
    pub is_target: bool,
    pub name: Name,
    pub revision: u8,
    pub data: Bytes,
}

/// Reads the fields of the struct, by their offsets on a 64-bit machine.
impl Extension {
    pub fn bytes(&self, at: usize, length: usize) -> Option<&[u8]> {
        self.data.get(at..at + length)
    }

    pub fn array<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.bytes(at, N)?.try_into().ok()
    }

    pub fn byte(&self, at: usize) -> Option<u64> {
        self.data.get(at).copied().map(u64::from)
    }

    pub fn short(&self, at: usize) -> Option<u64> {
        self.array(at).map(u16::from_ne_bytes).map(u64::from)
    }

    pub fn int(&self, at: usize) -> Option<u64> {
        self.array(at).map(u32::from_ne_bytes).map(u64::from)
    }

    pub fn port(&self, at: usize) -> Option<u16> {
        self.array(at).map(u16::from_be_bytes)
    }

    pub fn is_zero(&self, at: usize, length: usize) -> bool {
        self.data.iter().skip(at).take(length).all(|byte| *byte == 0)
    }

    /// Reads the struct of a target that translates addresses of this length.
    pub fn nat_range(&self, address_bytes: usize) -> Option<NatRange<'_>> {
        // The first revision for IPv4 has a struct of its own, with shorter addresses.
        let is_short = self.revision == 0 && address_bytes == 4;
        let (flags, first, last, port) = if is_short { (4, 8, 12, 16) } else { (0, 4, 20, 36) };
        Some(NatRange {
            flags: self.int(flags)?,
            addresses: [self.bytes(first, address_bytes)?, self.bytes(last, address_bytes)?],
            ports: (self.port(port)?, self.port(port + 2)?),
        })
    }
}

/// The first and the last of the new addresses and ports. They count if `flags` has bit 1 and bit 2.
pub struct NatRange<'a> {
    pub flags: u64,
    pub addresses: [&'a [u8]; 2],
    pub ports: (u16, u16),
}

/// An expression that netdrift cannot decode. It is compared by its content and shown by its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    pub name: Name,
    pub content: Bytes,
}

pub const SET_ANONYMOUS: u32 = 0x1;
pub const SET_CONSTANT: u32 = 0x2;
pub const SET_INTERVAL: u32 = 0x4;
pub const SET_TIMEOUT: u32 = 0x10;
/// Rules fill a set with this flag, from the packets that they see.
pub const SET_DYNAMIC: u32 = 0x20;
/// The type of a map's values if they are verdicts.
pub const VERDICT_TYPE: u32 = 0xffff_ff00;

/// A set or a map of nftables. An anonymous one is a part of the rule that uses it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Set {
    pub name: Name,
    pub flags: u32,
    /// nft's number for the type of the keys, with six bits for each part of a concatenation.
    pub key_type: u32,
    pub key_length: u32,
    pub value_type: Option<u32>,
    /// The kind of the objects, if the map's values are names of objects.
    pub object_kind: Option<u32>,
    pub timeout_ms: u64,
    pub max_size: u32,
    pub merges_ranges: bool,
    /// The statements that each element gets a copy of, such as a counter.
    pub statements: Vec<Statement>,
    pub comment: Option<Bytes>,
    /// The elements that do not expire, in the order of their keys. It is `None` if they were not
    /// read.
    pub elements: Option<Vec<Element>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Element {
    /// The key, or the first of a range. It is empty for the element that matches everything else.
    pub first: Bytes,
    pub last: Option<Bytes>,
    pub value: Option<ElementValue>,
    pub comment: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ElementValue {
    Data(Bytes),
    Verdict(Verdict),
    Object(Name),
}

impl Statement {
    /// The statement's operands, and all that they are made of.
    pub fn operands(&self) -> Vec<&Operand> {
        let mut all: Vec<&Operand> = match self {
            Self::Compare { left, .. } | Self::Range { left, .. } => vec![left],
            Self::Lookup { key, .. } | Self::VerdictMap { key, .. } => vec![key],
            Self::Assign { target, value } => vec![target, value],
            Self::Nat(nat) => nat.addresses.iter().chain(&nat.ports).collect(),
            Self::UpdateSet { element, .. } => {
                [&element.key].into_iter().chain(&element.value).collect()
            }
            _ => Vec::new(),
        };
        let mut next: usize = 0;
        while let Some(operand) = all.get(next).copied() {
            match operand {
                Operand::Masked { of, .. }
                | Operand::Swapped(of)
                | Operand::Mapped { key: of, .. } => all.push(of),
                Operand::Concat(parts) => all.extend(parts),
                _ => {}
            }
            next += 1;
        }
        all
    }
}

impl Rule {
    /// The chain that the rule jumps or goes to.
    pub fn target(&self) -> Option<&Name> {
        match self.statements.last()? {
            Statement::Verdict(Verdict::Jump(chain) | Verdict::Goto(chain)) => Some(chain),
            _ => None,
        }
    }
}
