//! The numbers of the rtnetlink protocol that several decoders need.

pub const RTM_NEWLINK: u16 = 16;
pub const RTM_NEWADDR: u16 = 20;
pub const RTM_NEWROUTE: u16 = 24;
pub const RTM_NEWNEIGH: u16 = 28;
pub const RTM_NEWRULE: u16 = 32;
pub const RTM_NEWNEXTHOP: u16 = 104;
/// Each kind of object has the message types new, delete and get, in that order. So adding `DELETE`
/// or `GET` to an `RTM_NEW*` type gives the other two.
pub const DELETE: u16 = 1;
pub const GET: u16 = 2;

pub const AF_UNSPEC: u8 = 0;
pub const AF_INET: u8 = 2;
pub const AF_BRIDGE: u8 = 7;
pub const AF_INET6: u8 = 10;

/// The size of `nlmsghdr`, which starts every message.
pub const HEADER_BYTES: usize = 16;

pub(super) const RTM_NEWNETCONF: u16 = 80;
