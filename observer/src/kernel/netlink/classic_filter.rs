//! Keeps a BGP table away from the plain subscription, with classic BPF, which needs no privilege.

use libc::{BPF_ABS, BPF_B, BPF_H, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, sock_filter};

use super::constants::{
    DELETE, HEADER_BYTES, RTM_NEWROUTE, RTPROT_BOOT, RTPROT_DHCP, RTPROT_KERNEL, RTPROT_RA,
    RTPROT_STATIC,
};

const MESSAGE_TYPE: u32 = 4;
const PREFIX_LENGTH: u32 = HEADER_BYTES as u32 + 1;
const PROTOCOL: u32 = HEADER_BYTES as u32 + 5;
const ROUTE_TYPE: u32 = HEADER_BYTES as u32 + 7;
const KEEP: sock_filter = step(BPF_RET, u32::MAX, [0, 0]);

pub const EVERYTHING: &[sock_filter] = &[KEEP];

/// Of the routes, it keeps default ones, their halves and `local` ones.
pub const FEW_ROUTES: &[sock_filter] = &[
    step(BPF_LD | BPF_H | BPF_ABS, MESSAGE_TYPE, [0, 0]),
    // Loads are big-endian.
    step(BPF_JMP | BPF_JEQ, RTM_NEWROUTE.to_be() as u32, [1, 0]),
    step(BPF_JMP | BPF_JEQ, (RTM_NEWROUTE + DELETE).to_be() as u32, [0, 5]),
    step(BPF_LD | BPF_B | BPF_ABS, PREFIX_LENGTH, [0, 0]),
    step(BPF_JMP | BPF_JGT, 1, [0, 3]),
    step(BPF_LD | BPF_B | BPF_ABS, ROUTE_TYPE, [0, 0]),
    step(BPF_JMP | BPF_JEQ, libc::RTN_LOCAL as u32, [1, 0]),
    step(BPF_RET, 0, [0, 0]),
    KEEP,
];

/// As `FEW_ROUTES`, and all that are not a routing daemon's.
pub const NO_DAEMON_ROUTES: &[sock_filter] = &[
    step(BPF_LD | BPF_B | BPF_ABS, PROTOCOL, [0, 0]),
    // Any other message is kept, whatever it has in this place.
    step(BPF_JMP | BPF_JEQ, RTPROT_KERNEL as u32, [12, 0]),
    step(BPF_JMP | BPF_JEQ, RTPROT_BOOT as u32, [11, 0]),
    step(BPF_JMP | BPF_JEQ, RTPROT_STATIC as u32, [10, 0]),
    step(BPF_JMP | BPF_JEQ, RTPROT_RA as u32, [9, 0]),
    step(BPF_JMP | BPF_JEQ, RTPROT_DHCP as u32, [8, 0]),
    FEW_ROUTES[0],
    FEW_ROUTES[1],
    FEW_ROUTES[2],
    FEW_ROUTES[3],
    FEW_ROUTES[4],
    FEW_ROUTES[5],
    FEW_ROUTES[6],
    FEW_ROUTES[7],
    KEEP,
];

/// A test skips the first number of steps if it holds, and otherwise the second.
const fn step(code: u32, operand: u32, [jt, jf]: [u8; 2]) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k: operand }
}
