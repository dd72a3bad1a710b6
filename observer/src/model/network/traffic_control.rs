//! A link's queues and filters, as `tc` sets them. Baselines store the resulting texts, so they must never change.

use std::collections::BTreeSet;
use std::fmt;

use super::LinkId;
use super::control::{Control, SEPARATOR};
use super::name::Name;
use super::section::SectionValue;
use crate::model::facts::fingerprint::short_digest;
use crate::model::owners;
use crate::model::words::words;

/// The most filters of one link that are read.
pub const MAX_FILTERS: usize = 1000;
/// The most filters that a fact's text lists. More are only counted and hashed.
const MAX_LISTED_FILTERS: usize = 32;
/// The kernel numbers the qdiscs that were given no handle from here.
const FIRST_AUTOMATIC_HANDLE: u16 = 0x8000;

/// A qdisc that somebody has added. Those that the kernel attaches by itself are left out.
#[derive(Clone, Debug, PartialEq)]
pub struct Qdisc {
    pub link: LinkId,
    pub handle: u16,
    pub place: Place,
    pub kind: Name,
    /// The options that netdrift knows, in the words of `tc`.
    pub options: Vec<String>,
    /// Whether `options` is all that it takes to make the same qdisc again.
    pub is_complete: bool,
    pub loss: Loss,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Root,
    /// Below a class of another qdisc.
    Child,
    /// `ingress` or `clsact`, which queue nothing and only hold filters.
    Hooks {
        has_egress: bool,
    },
}

/// Which packets a qdisc is set up to lose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    None,
    Some,
    All,
}

words! {
    /// Where a filter is attached, in the words of `tc`.
    Hook { Ingress = "ingress", Egress = "egress", Root = "root" }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub hook: Hook,
    pub chain: u32,
    pub priority: u16,
    pub kind: Name,
    /// The name of its eBPF program, or a digest of what it matches.
    pub selector: Name,
    pub actions: Vec<String>,
}

impl Filter {
    /// Whether it can do more to a packet than choose its class.
    pub fn may_drop(&self) -> bool {
        !self.actions.is_empty() || self.kind.as_str() == "bpf"
    }
}

impl fmt::Display for Qdisc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        self.options.iter().try_for_each(|option| write!(f, " {option}"))
    }
}

/// A known program's filter is written with that program's name alone, since the rest changes with its releases.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hook, chain, priority, kind, selector, actions } = self;
        if let Some(owner) = owners::loader_of(selector) {
            return write!(f, "{hook} {owner}");
        }
        let chain = if *chain == 0 { String::new() } else { format!(" chain {chain}") };
        write!(f, "{hook}{chain} pref {priority} {kind} {selector}")?;
        actions.iter().try_for_each(|action| write!(f, " action {action}"))
    }
}

/// The value of a link's `qdisc` fact. Its detail is the arguments that make the same queue again, if any can.
pub fn qdisc_value(qdiscs: &[Qdisc]) -> SectionValue {
    let root = qdiscs.iter().find(|qdisc| qdisc.place == Place::Root);
    let children = qdiscs.iter().filter(|qdisc| qdisc.place == Place::Child);
    let children: BTreeSet<String> = children.map(|child| format!(", with {child}")).collect();
    let arguments =
        root.filter(|root| root.is_complete && children.is_empty()).map(|root| match root.handle {
            FIRST_AUTOMATIC_HANDLE.. => root.to_string(),
            handle => format!("handle {handle:x}: {root}"),
        });
    let default = || Control::Qdisc.default_text().unwrap_or_default().to_owned();
    let text: String =
        [root.map_or_else(default, Qdisc::to_string)].into_iter().chain(children).collect();
    SectionValue { detail: arguments.map(Name::from_escaped), ..text_value(text) }
}

/// The value of a link's `filters` fact.
pub fn filters_value(filters: &[Filter]) -> SectionValue {
    let lines: BTreeSet<String> = filters.iter().map(Filter::to_string).collect();
    text_value(match lines.len() {
        0 => Control::Filters.default_text().unwrap_or_default().to_owned(),
        _ if filters.len() >= MAX_FILTERS => format!("{MAX_FILTERS} or more"),
        1..=MAX_LISTED_FILTERS => Vec::from_iter(lines).join(SEPARATOR),
        count => format!("{count} filters #{}", &short_digest(lines)[..8]),
    })
}

fn text_value(text: String) -> SectionValue {
    SectionValue { text: Name::from_escaped(text), ..SectionValue::default() }
}
