//! Netlink sockets, and decoders for just the attributes that netdrift needs.
//!
//! `socket` sends requests and receives datagrams. `message` splits a datagram, and hands each
//! message to the decoder for its kind: `link`, `address`, `route` or `rule`. `notification` makes an event of any message. `lookup`
//! asks which route a packet would take, `objects` for single links, `neighbour` for the neighbour table,
//! `traffic_control` for queues and filters, `sock_diag` for sockets, and `ethtool` for a link's speed and offloads. `link_attributes`
//! and `route_attributes` hold the tables from which `arguments` makes the words for the undo.
//!
//! The `rtnetlink` crate's message types are not used for decoding. They refuse a whole link for a
//! name that is not UTF-8 or an attribute that they do not know, and a missing link would look like
//! a removal.

mod address;
mod arguments;
pub(super) mod attributes;
pub mod classic_filter;
mod constants;
pub mod ethtool;
mod link;
mod link_attributes;
pub mod lookup;
mod message;
pub mod neighbour;
mod netconf;
mod notification;
pub mod objects;
mod route;
mod route_attributes;
mod rule;
mod settings;
pub mod sock_diag;
pub mod socket;
pub mod traffic_control;

#[cfg(test)]
mod tests;

pub use self::constants::{
    AF_INET, AF_INET6, AF_UNSPEC, GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWNEXTHOP, RTM_NEWROUTE,
    RTM_NEWRULE,
};
pub use self::message::{decode, join_ends, messages};
pub use self::notification::content_of;
pub use self::route::{decode_match, decode_pick};
