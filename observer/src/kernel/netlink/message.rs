//! Decodes whole messages, and hands each payload to the decoder for its kind.

use ipnet::IpNet;
use rtnetlink::packet_core::{NLM_F_APPEND, NLM_F_REPLACE, NetlinkBuffer};

use super::attributes::{self, Payload, Undecodable};
use super::constants::{
    DELETE, HEADER_BYTES, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWNEXTHOP, RTM_NEWROUTE, RTM_NEWRULE,
};
use super::{address, link, route, rule};
use crate::model::event::{Item, Message, Verb};

/// Decodes the message at the start of `bytes`, which may have been cut short. Returns `None` for a
/// message about something that netdrift does not follow.
pub fn decode(bytes: &[u8], watched_routes: &[IpNet]) -> Result<Option<Message>, Undecodable> {
    let header = NetlinkBuffer::new(bytes.get(..HEADER_BYTES).ok_or(Undecodable)?);
    let length = header.length() as usize;
    let truncated = length > bytes.len();
    let payload = Payload {
        bytes: bytes.get(HEADER_BYTES..length.min(bytes.len())).ok_or(Undecodable)?,
        truncated,
    };
    let deleted = header.message_type() & DELETE != 0;
    let item = match header.message_type() & !DELETE {
        RTM_NEWLINK => link::decode(payload)?.map(Item::Link),
        _ if truncated => return Err(Undecodable),
        RTM_NEWADDR => address::decode(payload)?.map(Item::Address),
        RTM_NEWROUTE => route::decode(payload, watched_routes)?.map(Item::Route),
        RTM_NEWRULE => rule::decode(payload)?.map(Item::Rule),
        RTM_NEWNEXTHOP => Some(route::decode_nexthop(payload)?),
        _ => None,
    };
    let verb = match header.flags() {
        _ if deleted => Verb::Delete,
        flags if flags & NLM_F_REPLACE != 0 => Verb::Replace,
        flags if flags & NLM_F_APPEND != 0 => Verb::Append,
        _ => Verb::New,
    };
    Ok(item.map(|item| Message { item, verb, requested: header.port_number() != 0, truncated }))
}

/// Rebuilds a message of `length` bytes from its head and tail, which are all that the eBPF filter
/// copies of a long message. If the two do not meet, the result lacks the attribute that spans the
/// gap, and so decodes as a message that was cut short.
pub fn join_ends(head: &[u8], tail: &[u8], length: usize) -> Vec<u8> {
    let tail_from = |at: usize| tail.get(tail.len().checked_sub(length.checked_sub(at)?)?..);
    if let Some(rest) = tail_from(head.len()) {
        return [head, rest].concat();
    }
    // Assume a link: no other kind of message that gets this long is of use in part.
    let mut at = HEADER_BYTES + link::HEADER_BYTES;
    while let Ok(size @ 4..) = attributes::u16_at(head, at) {
        let next = at + usize::from(size).next_multiple_of(4);
        if next > head.len() {
            return [&head[..at], tail_from(next).unwrap_or_default()].concat();
        }
        at = next;
    }
    head.to_vec()
}

/// Splits a datagram into its messages.
pub fn messages(
    mut bytes: &[u8],
) -> impl Iterator<Item = Result<NetlinkBuffer<&[u8]>, Undecodable>> {
    std::iter::from_fn(move || {
        let rest = std::mem::take(&mut bytes);
        if rest.is_empty() {
            return None;
        }
        let Ok(header) = NetlinkBuffer::new_checked(rest) else {
            return Some(Err(Undecodable));
        };
        let length = header.length() as usize;
        bytes = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(Ok(NetlinkBuffer::new(&rest[..length])))
    })
}
