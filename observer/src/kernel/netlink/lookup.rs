//! Route look-ups, as `ip route get` makes them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::Result;
use ipnet::IpNet;
use rtnetlink::packet_route::AddressFamily;
use rtnetlink::packet_route::route::{RouteAttribute, RouteFlags, RouteMessage};

use super::constants::{GET, RTM_NEWROUTE};
use super::route::{decode_exit, decode_match};
use super::socket::{Connection, emit};
use crate::model::network::LinkId;
use crate::model::network::prefixes::needs_link;
use crate::model::network::route::Route;
use crate::model::paths::survey::Lookup;

/// Room for a route with the most hops that the kernel allows in an answer.
pub const MAX_ANSWER_BYTES: usize = 16 * 1024;

pub struct KernelLookup(Connection);

impl KernelLookup {
    pub fn open() -> Result<Self> {
        Connection::open(MAX_ANSWER_BYTES).map(Self)
    }

    fn ask(&mut self, to: IpAddr, from: Option<IpAddr>, flags: RouteFlags) -> io::Result<&[u8]> {
        let (mut message, length) = (RouteMessage::default(), IpNet::from(to).prefix_len());
        let header = &mut message.header;
        header.address_family =
            if to.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        (header.destination_prefix_length, header.flags) = (length, flags);
        header.source_prefix_length = from.map_or(0, |_| length);
        message.attributes.push(RouteAttribute::Destination(to.into()));
        message.attributes.extend(from.map(|from| RouteAttribute::Source(from.into())));
        self.0.ask(RTM_NEWROUTE + GET, &emit(&message))
    }

    /// The link and the source address that the kernel would choose for a packet to `to`.
    pub fn exit(&mut self, to: IpAddr) -> Option<(LinkId, Option<IpAddr>)> {
        decode_exit(self.ask(to, None, RouteFlags::empty()).ok()?)
    }
}

impl Lookup for KernelLookup {
    type Error = io::Error;

    fn route(&mut self, to: IpAddr, from: Option<IpAddr>) -> io::Result<Option<Route>> {
        // Without `LookupTable`, IPv4 reports every table as `main`. IPv6 refuses that flag.
        let table = if to.is_ipv4() { RouteFlags::LookupTable } else { RouteFlags::empty() };
        match self.ask(to, from, RouteFlags::FibMatch | table) {
            Ok(answer) => decode_match(answer).map_err(|_| io::ErrorKind::InvalidData.into()),
            Err(error) => match error.raw_os_error() {
                // These errors mean, in order: no route; an `unreachable`, `prohibit`, `blackhole`
                // or `throw` route; and (the last two) a kernel without IPv6.
                Some(
                    libc::ENETUNREACH
                    | libc::EHOSTUNREACH
                    | libc::EACCES
                    | libc::EINVAL
                    | libc::EAGAIN
                    | libc::EOPNOTSUPP
                    | libc::EAFNOSUPPORT,
                ) => Ok(None),
                _ => Err(error),
            },
        }
    }

    fn source(&mut self, to: IpAddr) -> Option<IpAddr> {
        let unspecified =
            if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        Some(self.exit(to)?.1.filter(|source| !needs_link(*source)).unwrap_or(unspecified))
    }
}
