//! Reads the firewall, through the confined child in `sys`.
//!
//! `channel` talks to that child. `nftables` fetches tables, chains and sets, which `decode` and
//! `expressions` make sense of. `legacy` reads the tables of iptables-legacy, and `ipset` the ipsets.
//! `commits` follows the events of nftables, and `message` has what all of netlink's answers share.

pub mod channel;
pub mod commits;
mod decode;
mod expressions;
pub mod ipset;
pub mod legacy;
pub mod live_rules;
pub mod message;
pub mod nftables;
