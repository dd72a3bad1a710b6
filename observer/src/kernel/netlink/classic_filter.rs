//! Socket filters that keep a BGP table's events away from the plain netlink subscription. They are
//! in classic BPF, which needs no privilege.

use libc::{BPF_ABS, BPF_B, BPF_H, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, sock_filter};

use super::constants::{DELETE, HEADER_BYTES, RTM_NEWROUTE};
use crate::model::network::protocols::{
    RTPROT_BOOT, RTPROT_DHCP, RTPROT_KERNEL, RTPROT_RA, RTPROT_STATIC,
};

// These are the offsets of fields in a route message: one in `nlmsghdr`, and three in `rtmsg`.
const MESSAGE_TYPE: u32 = 4;
const PREFIX_LENGTH: u32 = HEADER_BYTES as u32 + 1;
const PROTOCOL: u32 = HEADER_BYTES as u32 + 5;
const ROUTE_TYPE: u32 = HEADER_BYTES as u32 + 7;

const DROP: sock_filter = instruction(BPF_RET, 0, [0, 0]);
const KEEP: sock_filter = instruction(BPF_RET, u32::MAX, [0, 0]);

pub const EVERYTHING: &[sock_filter] = &[KEEP];

/// Drops every route message except those for a default route, a /1 half of one, or a `local`
/// route. Messages about anything else are kept.
const DEFAULT_AND_LOCAL_ROUTES: &[sock_filter] = &[
    instruction(BPF_LD | BPF_H | BPF_ABS, MESSAGE_TYPE, [0, 0]),
    // Loads are big-endian.
    instruction(BPF_JMP | BPF_JEQ, RTM_NEWROUTE.to_be() as u32, [1, 0]),
    instruction(BPF_JMP | BPF_JEQ, (RTM_NEWROUTE + DELETE).to_be() as u32, [0, 5]),
    instruction(BPF_LD | BPF_B | BPF_ABS, PREFIX_LENGTH, [0, 0]),
    instruction(BPF_JMP | BPF_JGT, 1, [0, 3]),
    instruction(BPF_LD | BPF_B | BPF_ABS, ROUTE_TYPE, [0, 0]),
    instruction(BPF_JMP | BPF_JEQ, libc::RTN_LOCAL as u32, [1, 0]),
    DROP,
    KEEP,
];

/// Keeps every route that is not a routing daemon's, and applies `DEFAULT_AND_LOCAL_ROUTES` to the
/// rest.
pub const NO_DAEMON_ROUTES: &[sock_filter] = &[
    instruction(BPF_LD | BPF_B | BPF_ABS, PROTOCOL, [0, 0]),
    // A message that is not about a route is kept on either branch, whatever this byte holds.
    instruction(BPF_JMP | BPF_JEQ, RTPROT_KERNEL as u32, [12, 0]),
    instruction(BPF_JMP | BPF_JEQ, RTPROT_BOOT as u32, [11, 0]),
    instruction(BPF_JMP | BPF_JEQ, RTPROT_STATIC as u32, [10, 0]),
    instruction(BPF_JMP | BPF_JEQ, RTPROT_RA as u32, [9, 0]),
    instruction(BPF_JMP | BPF_JEQ, RTPROT_DHCP as u32, [8, 0]),
    DEFAULT_AND_LOCAL_ROUTES[0],
    DEFAULT_AND_LOCAL_ROUTES[1],
    DEFAULT_AND_LOCAL_ROUTES[2],
    DEFAULT_AND_LOCAL_ROUTES[3],
    DEFAULT_AND_LOCAL_ROUTES[4],
    DEFAULT_AND_LOCAL_ROUTES[5],
    DEFAULT_AND_LOCAL_ROUTES[6],
    DEFAULT_AND_LOCAL_ROUTES[7],
    KEEP,
];

/// Builds one instruction. A jump skips `jt` instructions if its test holds, and `jf` otherwise.
const fn instruction(code: u32, operand: u32, [jt, jf]: [u8; 2]) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k: operand }
}
