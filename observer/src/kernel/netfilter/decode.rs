//! Decodes nftables's messages about tables, chains, sets and objects. The numbers are those of each
//! message's attributes in `nf_tables.h`.

use anyhow::{Context, Result};

use super::expressions::{self, per_element, stateful, value, verdict};
use super::message::Attributes;
use crate::model::firewall::rule::{Bytes, Element, ElementValue, SET_INTERVAL, Set, Statement};
use crate::model::firewall::ruleset::{Chain, Hook, Object, ObjectKind, Table};

const ELEMENT_ENDS_RANGE: u32 = 1;
const TABLE_DORMANT: u32 = 1;
const TABLE_OWNED: u32 = 2;

/// Returns `None` for a family that netdrift does not know.
pub(super) fn table(family: u8, message: &Attributes) -> Option<Table> {
    let flags = message.u32(2)?;
    Some(Table {
        is_dormant: flags & TABLE_DORMANT != 0,
        is_locked: flags & TABLE_OWNED != 0,
        comment: message.comment(6),
        ..Table::new(message.table(family)?)
    })
}

/// The kernel names a lone device both by itself and in a list, or only in one of the two.
fn devices(hook: &Attributes, single: Option<u16>, list: u16) -> Result<Vec<Bytes>> {
    let listed = hook.nested(list)?.0.into_iter().map(|(_, name)| name);
    let mut names: Vec<Bytes> = single
        .and_then(|kind| hook.bytes(kind))
        .into_iter()
        .chain(listed)
        .map(<[u8]>::to_vec)
        .collect();
    names.dedup();
    Ok(names)
}

/// Returns a chain with no rules, and the handle that says when it was made.
pub(super) fn chain(message: &Attributes) -> Result<(u64, Chain)> {
    let hook = message.nested(4)?;
    let hook = match hook.u32(1).zip(hook.u32(2)) {
        Some((number, priority)) => Some(Hook {
            kind: message.name(7).unwrap_or_default(),
            number,
            priority: priority.cast_signed(),
            devices: devices(&hook, Some(3), 4)?,
            drops: message.u32(5) == Some(0),
        }),
        None => None,
    };
    let name = message.name(3).context("a chain has no name")?;
    Ok((
        message.u64(2).unwrap_or(0),
        Chain { name, hook, comment: message.comment(12), rules: Vec::new() },
    ))
}

/// Returns a set whose elements are not read yet.
pub(super) fn set(message: &Attributes) -> Result<Set> {
    const MERGES_RANGES: u8 = 2;
    const COMMENT: u8 = 7;
    Ok(Set {
        name: message.name(2).context("a set has no name")?,
        flags: message.u32(3).unwrap_or(0),
        key_type: message.u32(4).unwrap_or(0),
        key_length: message.u32(5).unwrap_or(0),
        value_type: message.u32(6),
        object_kind: message.u32(15),
        timeout_ms: message.u64(11).unwrap_or(0),
        max_size: message.nested(9)?.u32(1).unwrap_or(0),
        merges_ranges: message
            .user_data(13, MERGES_RANGES)
            .is_some_and(|flag| flag.iter().any(|byte| *byte != 0)),
        statements: per_element(message, 17, 18)?,
        comment: message.user_data(13, COMMENT).map(<[u8]>::to_vec),
        elements: None,
    })
}

/// An element as the kernel has it. A range of one field is two such elements.
pub(super) struct Bound {
    element: Element,
    /// Whether the key is the first one after a range.
    pub(super) ends_range: bool,
    pub(super) expires: bool,
}

pub(super) fn bounds(message: &Attributes) -> Result<Vec<Bound>> {
    let bound = |item: Attributes| {
        let data = value(&item, 2).map(ElementValue::Data);
        let data = data
            .or(verdict(&item.nested(2)?).map(ElementValue::Verdict))
            .or(item.name(9).map(ElementValue::Object));
        Ok(Bound {
            element: Element {
                first: value(&item, 1).unwrap_or_default(),
                last: value(&item, 10),
                value: data,
                comment: item.comment(6),
            },
            ends_range: item.u32(3).is_some_and(|flags| flags & ELEMENT_ENDS_RANGE != 0),
            expires: item.u64(5).is_some(),
        })
    };
    message.list(3)?.into_iter().map(bound).collect()
}

/// Sorts the elements, and joins the two ends of each range.
pub(super) fn elements(set: &Set, mut bounds: Vec<Bound>) -> Vec<Element> {
    let order = |bound: &Bound| {
        (
            bound.element.first.is_empty(),
            bound.element.first.clone(),
            !bound.ends_range,
            bound.element.last.clone(),
        )
    };
    bounds.sort_by_cached_key(order);
    let (mut bounds, mut elements) = (bounds.into_iter().peekable(), Vec::new());
    while let Some(Bound { mut element, ends_range, .. }) = bounds.next() {
        if set.flags & SET_INTERVAL != 0 && !ends_range && element.last.is_none() {
            // A range that reaches the highest key has no end.
            let end = bounds.next_if(|next| next.ends_range).map(|end| end.element.first);
            element.last = Some(key_before(end.unwrap_or(vec![0; element.first.len()])));
        }
        elements.extend((!ends_range).then_some(element));
    }
    elements
}

fn key_before(mut key: Bytes) -> Bytes {
    for byte in key.iter_mut().rev() {
        *byte = byte.wrapping_sub(1);
        if *byte != u8::MAX {
            break;
        }
    }
    key
}

pub(super) fn object(message: &Attributes) -> Result<Object> {
    let (kind, data) = (message.u32(3).context("an object has no kind")?, message.nested(4)?);
    let name =
        [(1, "counter"), (2, "quota"), (4, "limit")].into_iter().find(|(known, _)| *known == kind);
    let helper = || {
        Some(ObjectKind::Helper {
            name: data.bytes(1)?.to_vec(),
            family: data.u16(2)? as u8,
            protocol: data.u8(3)?,
        })
    };
    let kind = (kind == 3).then(helper).flatten().unwrap_or_else(|| {
        let settings = name.and_then(|(_, name)| stateful(name, &data));
        ObjectKind::Stateful(
            kind,
            settings.unwrap_or_else(|| Statement::Unknown(expressions::unknown("settings", &data))),
        )
    });
    Ok(Object {
        name: message.name(2).context("an object has no name")?,
        kind,
        comment: message.comment(8),
    })
}

pub(super) fn flowtable(message: &Attributes) -> Result<Object> {
    let hook = message.nested(3)?;
    let (priority, flags) = (hook.u32(2).unwrap_or(0).cast_signed(), message.u32(7).unwrap_or(0));
    let kind = ObjectKind::Flowtable { priority, devices: devices(&hook, None, 3)?, flags };
    Ok(Object { name: message.name(2).context("a flowtable has no name")?, kind, comment: None })
}
