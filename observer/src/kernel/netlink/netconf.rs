//! `RTM_NEWNETCONF`.

use rtnetlink::packet_core::NetlinkBuffer;

use super::attributes::{Payload, u32_at};
use super::constants::AF_INET6;

const RTM_NEWNETCONF: u16 = 80;
const NETCONFA_IFINDEX: u16 = 1;
const NETCONFA_FORWARDING: u16 = 2;
/// The setting that new links start with, which no existing link follows.
const NETCONFA_IFINDEX_DEFAULT: u32 = -2_i32 as u32;

/// A write announces its one setting. A new link announces all of them, and switches nothing.
pub(super) fn switches_ipv6_forwarding_on(message: &[u8]) -> bool {
    let switched = || {
        let message = NetlinkBuffer::new_checked(message).ok()?;
        let payload = Payload { bytes: message.payload(), truncated: false };
        let ([family, ..], values) = payload.split::<4>().ok()?;
        if (message.message_type(), *family) != (RTM_NEWNETCONF, AF_INET6) {
            return None;
        }
        match values.flatten().collect::<Vec<_>>()[..] {
            [(NETCONFA_IFINDEX, link), (NETCONFA_FORWARDING, value)] => Some(
                u32_at(link, 0).ok()? != NETCONFA_IFINDEX_DEFAULT && u32_at(value, 0).ok()? != 0,
            ),
            _ => None,
        }
    };
    switched().unwrap_or(false)
}
