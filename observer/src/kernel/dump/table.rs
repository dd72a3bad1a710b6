//! The tables that the kernel can dump, and the requests for all or part of one.

use std::net::IpAddr;

use rtnetlink::packet_route::AddressFamily;
use rtnetlink::packet_route::address::AddressMessage;
use rtnetlink::packet_route::link::{LinkAttribute, LinkExtentMask, LinkMessage};
use rtnetlink::packet_route::route::{RouteAttribute, RouteMessage};

use crate::kernel::netlink::socket::emit;
use crate::kernel::netlink::{
    AF_INET6, AF_UNSPEC, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWNEXTHOP, RTM_NEWROUTE, RTM_NEWRULE,
};
use crate::model::limits::Limit;
use crate::model::network::LinkId;

/// One kind of object in one family. All routing tables of a family count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Table {
    /// The `RTM_NEW*` type of the table's messages.
    pub(super) kind: u16,
    pub(super) family: u8,
}

impl Table {
    pub(super) const LINKS: Self = Self { kind: RTM_NEWLINK, family: AF_UNSPEC };
    pub(super) const NEXTHOPS: Self = Self { kind: RTM_NEWNEXTHOP, family: AF_UNSPEC };

    pub(super) fn is_ipv6(self) -> bool {
        self.family == AF_INET6
    }

    pub(super) fn has_family_of(self, address: IpAddr) -> bool {
        address.is_ipv6() == self.is_ipv6()
    }

    pub(super) fn limit(self) -> Limit {
        match self.kind {
            RTM_NEWLINK => Limit::Links,
            RTM_NEWADDR => Limit::Addresses,
            RTM_NEWROUTE => Limit::Routes,
            RTM_NEWRULE => Limit::Rules,
            _ => Limit::Nexthops,
        }
    }

    pub(super) fn request_for_all(self) -> Vec<u8> {
        // The request is the kind's fixed header, with only its first byte, the family, set.
        let header_bytes: usize = match self.kind {
            RTM_NEWLINK => return link_request(0),
            RTM_NEWADDR | RTM_NEWNEXTHOP => 8,
            _ => 12,
        };
        (0..header_bytes).map(|at| if at == 0 { self.family } else { 0 }).collect()
    }

    pub(super) fn request_for_addresses_on(self, link: LinkId) -> Vec<u8> {
        let mut message = AddressMessage::default();
        (message.header.family, message.header.index) = (AddressFamily::from(self.family), link);
        emit(&message)
    }

    pub(super) fn request_for_routes_in(self, routing_table: u32) -> Vec<u8> {
        let mut message = RouteMessage::default();
        message.header.address_family = AddressFamily::from(self.family);
        message.attributes.push(RouteAttribute::Table(routing_table));
        emit(&message)
    }
}

/// The request for the link with this ifindex. A dump of all links uses the index 0.
pub(super) fn link_request(index: LinkId) -> Vec<u8> {
    let mut message = LinkMessage::default();
    message.header.index = index;
    // Without a mask, a dump ends at the first link too large for its buffer, and reports success.
    message.attributes.push(LinkAttribute::ExtMask(vec![LinkExtentMask::SkipStats]));
    emit(&message)
}
