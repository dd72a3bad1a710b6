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
use crate::model::paths::packet::Packet;
use crate::model::paths::survey::{Lookup, Pick};
use crate::model::walk::host::{Refusal, RouteQuery, Routed};

const ROUTE_TYPE_OFFSET: usize = 7;
const RTN_LOCAL: u8 = 2;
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

    fn ask(&mut self, query: RouteQuery, flags: RouteFlags) -> io::Result<&[u8]> {
        let RouteQuery { to, from, transport, source_port, port, mark, user, input, output } =
            query;
        let (mut message, length) = (RouteMessage::default(), IpNet::from(to).prefix_len());
        let header = &mut message.header;
        // Without `LookupTable`, IPv4 reports every table as `main`. IPv6 refuses that flag.
        (header.address_family, header.flags) = match to.is_ipv4() {
            true => (AddressFamily::Inet, flags | RouteFlags::LookupTable),
            false => (AddressFamily::Inet6, flags),
        };
        header.destination_prefix_length = length;
        header.source_prefix_length = from.map_or(0, |_| length);
        let raw = |kind, value: &[u8]| RouteAttribute::Other(DefaultNla::new(kind, value.into()));
        message.attributes = vec![
            RouteAttribute::Destination(to.into()),
            RouteAttribute::Uid(user),
            raw(RTA_IP_PROTO, &[transport.number()]),
            raw(RTA_SPORT, &source_port.to_be_bytes()),
            raw(RTA_DPORT, &port.to_be_bytes()),
        ];
        message.attributes.extend(from.map(|from| RouteAttribute::Source(from.into())));
        message.attributes.extend((mark != 0).then_some(RouteAttribute::Mark(mark)));
        message.attributes.extend(
            input.map(RouteAttribute::Iif).into_iter().chain(output.map(RouteAttribute::Oif)),
        );
        self.0.ask(RTM_NEWROUTE + GET, &emit(&message))
    }

    /// Asks both for the kernel's pick and for the route behind it.
    pub fn routed(&mut self, query: RouteQuery) -> Result<Routed, Refusal> {
        let answer = self.ask(query, RouteFlags::empty()).map_err(|error| refusal(&error))?;
        let is_local = answer.get(ROUTE_TYPE_OFFSET) == Some(&RTN_LOCAL);
        let Pick { hop, source, .. } = decode_pick(answer).ok_or(Refusal::Failed)?;
        let route = (!is_local)
            .then(|| decode_match(self.ask(query, RouteFlags::FibMatch).ok()?).ok()?)
            .flatten();
        let others = route
            .iter()
            .flat_map(|route| &route.hops)
            .filter(|other| !other.dead && !other.is_same(&hop));
        let is_multipath =
            route.as_ref().is_some_and(|route| route.hops.len() > 1) && query.output.is_none();
        let hops = [hop].into_iter().chain(others.copied().filter(|_| is_multipath)).collect();
        Ok(Routed { slot: route.map(|route| route.slot), is_local, hops, source })
    }
}

fn refusal(error: &io::Error) -> Refusal {
    match error.raw_os_error() {
        // A `throw` route gives the second, and a kernel without IPv6 the last two.
        Some(libc::ENETUNREACH | libc::EAGAIN | libc::EOPNOTSUPP | libc::EAFNOSUPPORT) => {
            Refusal::NoRoute
        }
        Some(libc::EHOSTUNREACH) => Refusal::Unreachable,
        Some(libc::EACCES) => Refusal::Prohibited,
        // Older kernels have an error of its own for the reverse-path filter.
        Some(libc::EINVAL | libc::EXDEV) => Refusal::Discarded,
        _ => Refusal::Failed,
    }
}

impl Lookup for KernelLookup {
    type Error = io::Error;

    fn route(&mut self, packet: Packet) -> io::Result<Option<Route>> {
        match self.ask(packet.into(), RouteFlags::FibMatch) {
            Ok(answer) => decode_match(answer).map_err(|_| io::ErrorKind::InvalidData.into()),
            Err(error) if refusal(&error) == Refusal::Failed => Err(error),
            Err(_) => Ok(None),
        }
    }

    fn pick(&mut self, packet: Packet) -> Option<Pick> {
        decode_pick(self.ask(packet.into(), RouteFlags::empty()).ok()?)
    }
}
