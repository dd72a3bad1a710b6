//! Follows one new connection through every layer of the node, and says whether it passes.
//!
//! `trip` leads the first packet, the reply and the packets after them through routing, links and
//! sockets, about which it asks a `host`. `exits` judges the far side of a link, and `neighbours` adds
//! ARP and neighbour discovery. At each hook, `hooks` and `chains` run the firewall's `rules` on the
//! `packet`, with `operands` for nftables and `extensions` for iptables. What is not known of a packet,
//! such as its source port, is a range of `value`s. At a match that cannot be decided both branches are
//! followed, and the `outcome` is unknown only if they end differently.
//!
//! `connection` says what to follow, and `culprits` compares two firewalls to find the chains that
//! changed its verdict. No packet is sent.

mod below_routes;
mod chains;
pub mod connection;
pub mod culprits;
mod exits;
mod extensions;
mod hooks;
pub mod host;
mod neighbours;
mod operands;
pub mod outcome;
mod packet;
pub mod rules;
pub mod trip;
mod value;
mod walker;

pub use self::walker::Walker;
