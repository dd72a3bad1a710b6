//! The numbers by which a route, a rule or an address says what added it.

pub const RTPROT_KERNEL: u8 = 2;
/// The protocol that `ip` gives a route unless it is told another.
pub const RTPROT_BOOT: u8 = 3;
pub const RTPROT_STATIC: u8 = 4;
pub const RTPROT_RA: u8 = 9;
pub const RTPROT_DHCP: u8 = 16;
/// keepalived gives this protocol to its rules too, and from version 2.3 on to its addresses.
pub const RTPROT_KEEPALIVED: u8 = 18;
