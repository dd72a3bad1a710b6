//! Socket filters that keep the events of a BGP table and of busy neighbours away from plain netlink
//! subscriptions. They are in classic BPF, which needs no privilege.

use std::net::IpAddr;

use libc::{
    BPF_ABS, BPF_B, BPF_H, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_MISC, BPF_RET, BPF_TAX,
    BPF_TXA, BPF_W, sock_filter,
};

use super::constants::{
    AF_BRIDGE, AF_INET, AF_INET6, DELETE, HEADER_BYTES, RTM_NEWNEIGH, RTM_NEWROUTE,
};
use crate::model::network::link::Mac;
use crate::model::network::protocols::{
    RTPROT_BOOT, RTPROT_DHCP, RTPROT_KERNEL, RTPROT_RA, RTPROT_STATIC,
};

// These are the offsets of fields in a route message: one in `nlmsghdr`, and three in `rtmsg`.
const MESSAGE_TYPE: u32 = 4;
const PREFIX_LENGTH: u32 = HEADER_BYTES as u32 + 1;
const PROTOCOL: u32 = HEADER_BYTES as u32 + 5;
const ROUTE_TYPE: u32 = HEADER_BYTES as u32 + 7;

// These are the offsets in a neighbour's message. Its attributes start with the address and the MAC.
const PORT: u32 = 12;
const FAMILY: u32 = HEADER_BYTES as u32;
const STATE: u32 = HEADER_BYTES as u32 + 8;
const ADDRESS: u32 = HEADER_BYTES as u32 + 16;

const DROP: sock_filter = instruction(BPF_RET, 0, [0, 0]);
const KEEP: sock_filter = instruction(BPF_RET, u32::MAX, [0, 0]);

/// The filter of the daemon's main subscription.
pub fn for_events(keeps_all_routes: bool) -> Vec<sock_filter> {
    [NEIGHBOURS_THAT_WERE_SET, if keeps_all_routes { &[KEEP] } else { NO_DAEMON_ROUTES }].concat()
}

/// Keeps only the messages about these neighbours, and of one that has a MAC only those with another or none. The kernel
/// limits a filter's size, so only the last four bytes of each address and MAC are compared.
pub fn for_neighbours(neighbours: &[(IpAddr, Option<Mac>)]) -> Vec<sock_filter> {
    let mut program: Vec<sock_filter> = vec![
        instruction(BPF_LD | BPF_B | BPF_ABS, FAMILY, [0, 0]),
        instruction(BPF_JMP | BPF_JEQ, AF_INET as u32, [6, 0]),
        instruction(BPF_JMP | BPF_JEQ, AF_INET6 as u32, [1, 0]),
        DROP,
    ];
    // Each family loads the end of the MAC into X, and the end of the address into A.
    let load = |length: u32| {
        [
            instruction(BPF_LD | BPF_W | BPF_ABS, ADDRESS + length + 6, [0, 0]),
            instruction(BPF_MISC | BPF_TAX, 0, [0, 0]),
            instruction(BPF_LD | BPF_W | BPF_ABS, ADDRESS + length - 4, [0, 0]),
        ]
    };
    program.extend(load(16).into_iter().chain([instruction(BPF_JMP, 3, [0, 0])]).chain(load(4)));
    // Two links can have gateways of one address, and the first match decides.
    let (known, unknown): (Vec<_>, Vec<_>) = neighbours.iter().partition(|(_, mac)| mac.is_some());
    for (address, mac) in unknown.into_iter().chain(known) {
        let end = match address {
            IpAddr::V4(address) => address.to_bits(),
            IpAddr::V6(address) => address.to_bits() as u32,
        };
        let verdict: &[sock_filter] = match mac {
            Some([_, _, end @ ..]) => &[
                instruction(BPF_MISC | BPF_TXA, 0, [0, 0]),
                instruction(BPF_JMP | BPF_JEQ, u32::from_be_bytes(end), [0, 1]),
                DROP,
                KEEP,
            ],
            None => &[KEEP],
        };
        program.push(instruction(BPF_JMP | BPF_JEQ, end, [0, verdict.len() as u8]));
        program.extend(verdict);
    }
    program.push(DROP);
    program
}

/// Keeps a neighbour's message only if it answers a request or its entry is permanent. Any other kind of
/// message goes on to the instructions that follow.
const NEIGHBOURS_THAT_WERE_SET: &[sock_filter] = &[
    instruction(BPF_LD | BPF_H | BPF_ABS, MESSAGE_TYPE, [0, 0]),
    instruction(BPF_JMP | BPF_JEQ, RTM_NEWNEIGH.to_be() as u32, [1, 0]),
    instruction(BPF_JMP | BPF_JEQ, (RTM_NEWNEIGH + DELETE).to_be() as u32, [0, 8]),
    instruction(BPF_LD | BPF_B | BPF_ABS, FAMILY, [0, 0]),
    instruction(BPF_JMP | BPF_JEQ, AF_BRIDGE as u32, [4, 0]),
    instruction(BPF_LD | BPF_W | BPF_ABS, PORT, [0, 0]),
    instruction(BPF_JMP | BPF_JEQ, 0, [0, 3]),
    instruction(BPF_LD | BPF_H | BPF_ABS, STATE, [0, 0]),
    instruction(BPF_JMP | BPF_JSET, libc::NUD_PERMANENT.to_be() as u32, [1, 0]),
    DROP,
    KEEP,
];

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
const NO_DAEMON_ROUTES: &[sock_filter] = &[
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
