//! What the kernel alone takes to list its links or routes.

use std::time::Instant;

use anyhow::Result;
use netdrift_tests::Node;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};

use super::meter::{median, ms};

const RTM_GETLINK: u16 = 18;
const RTM_GETROUTE: u16 = 26;

pub fn of_links_ms(node: &Node) -> Result<f64> {
    Ok(median((0..21).map(|_| node.enter(|| dump(RTM_GETLINK))).collect::<Result<_>>()?))
}

pub fn of_routes_ms(node: &Node) -> Result<f64> {
    Ok(median((0..7).map(|_| node.enter(|| dump(RTM_GETROUTE))).collect::<Result<_>>()?))
}

/// Asks for everything of one kind, and only looks for the end of the answer.
fn dump(request_type: u16) -> Result<f64> {
    const REQUEST_AND_DUMP: u16 = 0x301;
    const NLMSG_DONE: u16 = 3;
    const DONE_BYTES: usize = 20;
    let request = [
        &32_u32.to_ne_bytes()[..],
        &request_type.to_ne_bytes(),
        &REQUEST_AND_DUMP.to_ne_bytes(),
        &[0; 24],
    ]
    .concat();
    let (socket, mut buffer) =
        (net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?, vec![0_u8; 32 << 10]);
    let start = Instant::now();
    net::send(&socket, &request, SendFlags::empty())?;
    loop {
        let (length, _) = net::recv(&socket, &mut buffer[..], RecvFlags::empty())?;
        let last = &buffer[length.saturating_sub(DONE_BYTES)..length];
        if last.starts_with(
            &[&(DONE_BYTES as u32).to_ne_bytes()[..], &NLMSG_DONE.to_ne_bytes()].concat(),
        ) {
            return Ok(ms(start.elapsed()));
        }
    }
}
