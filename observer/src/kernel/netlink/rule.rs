//! Decodes `RTM_NEWRULE` and `RTM_DELRULE`.

use std::collections::BTreeMap;

use super::arguments::{big_endian, number};
use super::attributes::{Decoded, Payload, array_at, ip, prefix, u16_at, u32_at};
use super::constants::{AF_INET, AF_INET6};
use crate::model::network::attributes::{RuleAttributes, Unkeyed};
use crate::model::network::name::Name;
use crate::model::network::rule::{Rule, RuleAction};

const FRA_DST: u16 = 1;
const FRA_SRC: u16 = 2;
const FRA_IIFNAME: u16 = 3;
const FRA_GOTO: u16 = 4;
const FRA_PRIORITY: u16 = 6;
const FRA_FWMARK: u16 = 10;
const FRA_FLOW: u16 = 11;
const FRA_TUN_ID: u16 = 12;
const FRA_SUPPRESS_IFGROUP: u16 = 13;
const FRA_SUPPRESS_PREFIXLEN: u16 = 14;
const FRA_TABLE: u16 = 15;
const FRA_FWMASK: u16 = 16;
const FRA_OIFNAME: u16 = 17;
const FRA_PAD: u16 = 18;
const FRA_L3MDEV: u16 = 19;
const FRA_UID_RANGE: u16 = 20;
const FRA_PROTOCOL: u16 = 21;
const FRA_IP_PROTO: u16 = 22;
const FRA_SPORT_RANGE: u16 = 23;
const FRA_DPORT_RANGE: u16 = 24;
const FRA_DSCP: u16 = 25;
const FRA_FLOWLABEL: u16 = 26;
const FRA_FLOWLABEL_MASK: u16 = 27;
const FRA_SPORT_MASK: u16 = 28;
const FRA_DPORT_MASK: u16 = 29;
const FRA_DSCP_MASK: u16 = 30;
const FIB_RULE_INVERT: u32 = 2;

const FR_ACT_TO_TBL: u8 = 1;
const FR_ACT_GOTO: u8 = 2;
const FR_ACT_NOP: u8 = 3;
const FR_ACT_BLACKHOLE: u8 = 6;
const FR_ACT_UNREACHABLE: u8 = 7;
const FR_ACT_PROHIBIT: u8 = 8;

/// Decodes a rule. Returns `None` for a family other than IPv4 and IPv6.
pub fn decode(payload: Payload) -> Decoded<Option<Rule>> {
    let (header, values) = payload.split::<12>()?;
    let [family, to_length, from_length, tos, short_table, _, _, action, ..] = *header;
    if family != AF_INET && family != AF_INET6 {
        return Ok(None);
    }
    let mut rule = Rule {
        ipv6: family == AF_INET6,
        priority: 0,
        inverted: u32_at(header, 8)? & FIB_RULE_INVERT != 0,
        from: None,
        to: None,
        input: None,
        output: None,
        options: BTreeMap::new(),
        action: RuleAction::Nop,
        attributes: Unkeyed::default(),
    };
    let (mut attributes, mut masks) = (RuleAttributes::default(), Vec::new());
    let (mut table, mut target, mut by_vrf, mut mark, mut mask) =
        (u32::from(short_table), 0, false, None, None);
    for attribute in values {
        match attribute? {
            (FRA_PRIORITY, value) => rule.priority = u32_at(value, 0)?,
            (FRA_SRC, value) => {
                rule.from = Some(prefix(family, Some(ip(family, value)?), from_length)?)
            }
            (FRA_DST, value) => {
                rule.to = Some(prefix(family, Some(ip(family, value)?), to_length)?)
            }
            (FRA_IIFNAME, value) => rule.input = Some(Name::from_c_bytes(value)),
            (FRA_OIFNAME, value) => rule.output = Some(Name::from_c_bytes(value)),
            (FRA_TABLE, value) => table = u32_at(value, 0)?,
            (FRA_GOTO, value) => target = u32_at(value, 0)?,
            (FRA_L3MDEV, value) => by_vrf = value.first().is_some_and(|flag| *flag != 0),
            (FRA_FWMARK, value) => mark = Some(u32_at(value, 0)?),
            (FRA_FWMASK, value) => mask = Some(u32_at(value, 0)?),
            (FRA_PROTOCOL, value) => [attributes.protocol] = array_at(value, 0)?,
            (FRA_SUPPRESS_PREFIXLEN | FRA_SUPPRESS_IFGROUP, [0xff, 0xff, 0xff, 0xff]) => {}
            (FRA_FLOWLABEL_MASK, value) => masks.push(("flowlabel", big_endian(value), 0xfffff)),
            (FRA_SPORT_MASK, value) => masks.push(("sport", number(value), 0xffff)),
            (FRA_DPORT_MASK, value) => masks.push(("dport", number(value), 0xffff)),
            (FRA_DSCP_MASK, value) => masks.push(("dscp", number(value), 0x3f)),
            (FRA_PAD, _) => {}
            (kind, value) => match decode_option(kind, value)? {
                Some((word, text)) => drop(rule.options.insert(word.to_owned(), text)),
                None => attributes.unknown = Some(kind),
            },
        }
    }
    let fwmark = match (mark, mask) {
        (None, None) => None,
        (mark, None | Some(u32::MAX)) => Some(format!("{:#x}", mark.unwrap_or(0))),
        (mark, Some(mask)) => Some(format!("{:#x}/{mask:#x}", mark.unwrap_or(0))),
    };
    rule.options.extend(fwmark.map(|text| ("fwmark".to_owned(), text)));
    rule.options.extend((tos != 0).then(|| ("tos".to_owned(), format!("{tos:#04x}"))));
    rule.action = match action {
        FR_ACT_TO_TBL if by_vrf => RuleAction::LookupVrf,
        FR_ACT_TO_TBL => RuleAction::Lookup(table),
        FR_ACT_GOTO => RuleAction::Goto(target),
        FR_ACT_NOP => RuleAction::Nop,
        FR_ACT_BLACKHOLE => RuleAction::Blackhole,
        FR_ACT_UNREACHABLE => RuleAction::Unreachable,
        FR_ACT_PROHIBIT => RuleAction::Prohibit,
        other => RuleAction::Other(other),
    };
    if action != FR_ACT_TO_TBL {
        (attributes.table, attributes.l3mdev) = (table, by_vrf);
    }
    // A mask with every bit set is the default.
    let masks = masks.into_iter().filter(|(_, mask, full)| mask != full);
    attributes.masks = masks.map(|(word, mask, _)| (word.into(), mask as u32)).collect();
    Ok(Some(Rule { attributes: Unkeyed([attributes].into()), ..rule }))
}

/// Decodes one of a rule's further options into its name and text. Baselines store both, so they
/// must never change.
fn decode_option(kind: u16, value: &[u8]) -> Decoded<Option<(&'static str, String)>> {
    let ports = || Ok(format!("{}-{}", u16_at(value, 0)?, u16_at(value, 2)?));
    Ok(Some(match kind {
        FRA_SUPPRESS_PREFIXLEN => ("suppress_prefixlength", u32_at(value, 0)?.to_string()),
        FRA_SUPPRESS_IFGROUP => ("suppress_ifgroup", u32_at(value, 0)?.to_string()),
        FRA_FLOW => ("realms", u32_at(value, 0)?.to_string()),
        FRA_TUN_ID => ("tun_id", u64::from_be_bytes(array_at(value, 0)?).to_string()),
        FRA_UID_RANGE => ("uidrange", format!("{}-{}", u32_at(value, 0)?, u32_at(value, 4)?)),
        FRA_IP_PROTO => ("ipproto", array_at::<1>(value, 0)?[0].to_string()),
        FRA_SPORT_RANGE => ("sport", ports()?),
        FRA_DPORT_RANGE => ("dport", ports()?),
        FRA_DSCP => ("dscp", array_at::<1>(value, 0)?[0].to_string()),
        FRA_FLOWLABEL => ("flowlabel", format!("{:#x}", u32::from_be_bytes(array_at(value, 0)?))),
        _ => return Ok(None),
    }))
}
