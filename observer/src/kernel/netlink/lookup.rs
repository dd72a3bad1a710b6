//! Route look-ups, as `ip route get` makes them.

use std::io;

use anyhow::Result;
use ipnet::IpNet;
use rtnetlink::packet_core::DefaultNla;
use rtnetlink::packet_route::AddressFamily;
use rtnetlink::packet_route::route::{RouteAttribute, RouteFlags, RouteMessage};

use super::constants::{GET, RTM_NEWROUTE};
use super::route::{decode_match, decode_pick};
use super::socket::{Connection, emit};
use crate::model::network::route::Route;
use crate::model::paths::packet::{Packet, SOURCE_PORT, USER};
use crate::model::paths::survey::{Lookup, Pick};

const RTA_IP_PROTO: u16 = 27;
const RTA_SPORT: u16 = 28;
const RTA_DPORT: u16 = 29;

/// Room for a route with the most hops that the kernel allows in an answer.
pub const MAX_ANSWER_BYTES: usize = 16 * 1024;

pub struct KernelLookup(Connection);

impl KernelLookup {
    pub fn open() -> Result<Self> {
        Connection::open(MAX_ANSWER_BYTES).map(Self)
    }

    fn ask(
        &mut self,
        Packet { to, from, service }: Packet,
        flags: RouteFlags,
    ) -> io::Result<&[u8]> {
        let (mut message, length) = (RouteMessage::default(), IpNet::from(to).prefix_len());
        let header = &mut message.header;
        // Without `LookupTable`, IPv4 reports every table as `main`. IPv6 refuses that flag.
        (header.address_family, header.flags) = match to.is_ipv4() {
            true => (AddressFamily::Inet, flags | RouteFlags::LookupTable),
            false => (AddressFamily::Inet6, flags),
        };
        header.destination_prefix_length = length;
        header.source_prefix_length = from.map_or(0, |_| length);
        let (protocol, port) = service.protocol_and_port();
        let raw = |kind, value: &[u8]| RouteAttribute::Other(DefaultNla::new(kind, value.into()));
        message.attributes = vec![
            RouteAttribute::Destination(to.into()),
            RouteAttribute::Uid(USER),
            raw(RTA_IP_PROTO, &[protocol]),
            raw(RTA_SPORT, &SOURCE_PORT.to_be_bytes()),
            raw(RTA_DPORT, &port.to_be_bytes()),
        ];
        message.attributes.extend(from.map(|from| RouteAttribute::Source(from.into())));
        self.0.ask(RTM_NEWROUTE + GET, &emit(&message))
    }
}

impl Lookup for KernelLookup {
    type Error = io::Error;

    fn route(&mut self, packet: Packet) -> io::Result<Option<Route>> {
        match self.ask(packet, RouteFlags::FibMatch) {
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

    fn pick(&mut self, packet: Packet) -> Option<Pick> {
        decode_pick(self.ask(packet, RouteFlags::empty()).ok()?)
    }
}
