//! rtnetlink: sockets, and decoding of just the attributes that netdrift needs.
//!
//! The crate's own message types are not used for decoding. They refuse a whole link for a name
//! that is not UTF-8 or an attribute that they do not know, and a missing link looks like a removal.

mod address;
mod attributes;
pub(crate) mod classic_filter;
mod constants;
pub(crate) mod ethtool;
mod link;
pub(crate) mod lookup;
mod message;
mod netconf;
mod route;
mod route_options;
mod rule;
mod settings;
pub mod socket;

#[cfg(test)]
mod tests;

pub use self::attributes::Undecodable;
pub use self::constants::{
    AF_INET, AF_INET6, AF_UNSPEC, GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWNEXTHOP, RTM_NEWROUTE,
    RTM_NEWRULE,
};
pub(crate) use self::message::content_of;
pub use self::message::{decode, join_ends, messages};
pub use self::route::decode_exit;
pub(crate) use self::route::decode_match;
#[doc(hidden)]
pub use crate::released::netlink::sieve;
