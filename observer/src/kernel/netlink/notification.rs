//! Turns a notification of any kind into the content of an event.

use ipnet::IpNet;
use rtnetlink::packet_core::NetlinkBuffer;

use super::attributes::Payload;
use super::constants::{DELETE, HEADER_BYTES, RTM_NEWLINK, RTM_NEWNEIGH};
use super::message::decode;
use super::traffic_control::{self, RTM_NEWQDISC, RTM_NEWTFILTER};
use super::{link, neighbour, netconf};
use crate::model::event::Content;
use crate::model::network::control::Control;

pub fn content_of(message: &[u8], watched_routes: &[IpNet]) -> Content {
    if let Some(content) = content_below_routes(message) {
        return content;
    }
    match decode(message, watched_routes) {
        Ok(Some(message)) => Content::Message(message),
        Ok(None) => netconf::decode_write(message).map_or(Content::Unrelated, Content::Sysctl),
        Err(_) => Content::Unreadable,
    }
}

/// Decodes a message about a neighbour, a qdisc, a filter or a link's features. Such a message only says who has acted,
/// so it is of use even if it was cut short.
fn content_below_routes(message: &[u8]) -> Option<Content> {
    let (header, rest) = message.split_at_checked(HEADER_BYTES)?;
    let header = NetlinkBuffer::new(header);
    let length = (header.length() as usize).checked_sub(HEADER_BYTES)?;
    let payload = Payload { bytes: rest.get(..length).unwrap_or(rest), truncated: true };
    let content = match header.message_type() & !DELETE {
        RTM_NEWNEIGH => neighbour::content(payload, header.message_type() & DELETE != 0),
        kind @ (RTM_NEWQDISC | RTM_NEWTFILTER) => traffic_control::content(kind, payload),
        RTM_NEWLINK => {
            Some(Content::Controls(link::with_new_features(payload)?, &[Control::Offloads]))
        }
        _ => return None,
    };
    Some(content.unwrap_or(Content::Unrelated))
}
