//! rtnetlink: sockets, and decoding of just the attributes that netdrift needs.
//!
//! The crate's own message types are not used for decoding. They refuse a whole link for a name
//! that is not UTF-8 or an attribute that they do not know, and a missing link looks like a removal.

mod address;
mod attributes;
pub mod classic_filter;
mod constants;
pub mod ethtool;
mod link;
pub mod lookup;
mod message;
mod netconf;
mod route;
mod rule;
mod settings;
pub mod socket;

#[cfg(test)]
mod tests;

pub use self::constants::{
    AF_INET, AF_INET6, AF_UNSPEC, GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWNEXTHOP, RTM_NEWROUTE,
    RTM_NEWRULE,
};
pub use self::message::{content_of, decode, join_ends, messages};
pub use self::route::decode_exit;
pub use self::route::decode_match;
