//! Pairs an IPv6 address with the route to its prefix. One system call announces both, in either
//! order, and the route as if nobody had asked for it.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use jiff::{SignedDuration, Timestamp};

use crate::model::event::{Event, Verb};
use crate::model::network::AddressId;
use crate::model::network::route::Route;

const SAME_CALL: SignedDuration = SignedDuration::from_millis(100);
const MAX_PROCESSES: usize = 4096;

#[derive(Clone)]
pub(super) enum Half {
    Address(AddressId, Verb),
    /// An address that was added. The notifier hook learns neither its link nor its prefix.
    Unannounced(Ipv6Addr),
    Route(Route, Verb),
}

/// The last half that each process was seen in.
#[derive(Default)]
pub(super) struct PrefixRoutes(HashMap<u32, (Timestamp, Half)>);

impl PrefixRoutes {
    /// Returns the earlier half and its time, if this one completes it.
    pub(super) fn pair(&mut self, event: &Event, half: Half) -> Option<(Timestamp, Half)> {
        if !event.task.is_process() {
            return None;
        }
        if self.0.len() >= MAX_PROCESSES {
            self.0.clear();
        }
        let (time, earlier) = self.0.insert(event.process, (event.time, half.clone()))?;
        let belong_together = match (&earlier, &half) {
            (Half::Route(route, verb), other) | (other, Half::Route(route, verb)) => {
                is_prefix_route(route, *verb == Verb::Delete, other)
            }
            _ => false,
        };
        (belong_together && event.is_within(SAME_CALL, time)).then_some((time, earlier))
    }
}

fn is_prefix_route(route: &Route, deleted: bool, address: &Half) -> bool {
    let ([hop], destination) = (&route.hops[..], route.slot.destination) else {
        return false;
    };
    let fits = match address {
        Half::Address(id, verb) => {
            (*verb == Verb::Delete) == deleted
                && id.link == hop.link
                && id.cidr.trunc() == destination
        }
        Half::Unannounced(ip) => !deleted && destination.contains(&std::net::IpAddr::V6(*ip)),
        Half::Route(..) => false,
    };
    fits && hop.gateway.is_none() && !route.slot.is_default()
}
