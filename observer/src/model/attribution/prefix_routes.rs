//! Pairs an IPv6 address with the route to its prefix, so that both get the same actor. One system
//! call announces both, in either order, but the route's message looks as if no process had asked
//! for it.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use jiff::{SignedDuration, Timestamp};

use crate::model::event::{Event, Verb};
use crate::model::network::AddressId;
use crate::model::network::route::Route;

/// Two messages of one process that are this close count as one system call.
const SAME_CALL: SignedDuration = SignedDuration::from_millis(100);
/// Nothing reports that a process has exited, so all are forgotten when there are this many.
const MAX_PROCESSES: usize = 4096;

/// One of the two events that such a system call causes.
#[derive(Clone)]
pub(super) enum Half {
    Address(AddressId, Verb),
    /// An added address that only the notifier hook saw, which learns neither link nor prefix.
    Unannounced(Ipv6Addr),
    Route(Route, Verb),
}

/// The last half that each process caused, with its time.
#[derive(Default)]
pub(super) struct PrefixRoutes(HashMap<u32, (Timestamp, Half)>);

impl PrefixRoutes {
    /// Records a half. Returns the process's previous half and its time, if the two belong
    /// together.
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
