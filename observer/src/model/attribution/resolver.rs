//! Decides who is behind a message. A wrong name is worse than none.

use std::collections::HashMap;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};

use super::actor::{Actor, ActorKind};
use super::cause::Cause;
use super::event::{Content, Event, Item, Message, Verb};
use crate::model::limits::Limit;
use crate::model::network::route::Route;
use crate::model::network::{Address, AddressState, LinkId, Network};

/// A worker announces a `nodad` address within milliseconds, unless the machine is overloaded.
const ANNOUNCED_WITHIN: SignedDuration = SignedDuration::from_secs(30);

/// The two halves of a change come from one system call.
const SAME_CALL: SignedDuration = SignedDuration::from_millis(100);
const MOST_HALVES: usize = 4096;

/// Remembers who added the IPv6 addresses that a kernel worker has yet to announce as ready.
#[derive(Default)]
pub struct ActorResolver {
    /// The notifier hook does not learn the link.
    adders: HashMap<(Option<LinkId>, IpAddr), Cause>,
    /// The last half of an IPv6 address change that each process was seen in.
    halves: HashMap<u32, (Timestamp, Half)>,
}

/// An IPv6 address and the route to its prefix are announced apart, in either order, and the
/// route as if nobody had asked for it.
enum Half {
    Address(IpAddr),
    Route(Route),
}

impl ActorResolver {
    /// Call it before the message is applied to `network`.
    pub fn actor_of(&mut self, event: &Event, message: &Message, network: &Network) -> Actor {
        if event.task.kind == ActorKind::Unknown {
            return Actor::unknown();
        }
        match &message.item {
            Item::Address(address) => self.actor_of_address(event, message.verb, address, network),
            // Advertisements and expiry run in interrupts, so the running task is a bystander.
            Item::Route(route) if route.slot.is_ipv6() && !message.requested => {
                let mut known = network.routes.get(&route.slot).into_iter().flatten();
                let managed = route.kernel_managed
                    || known.any(|known| known.kernel_managed && known.is_same(route));
                match self.swap_half(event, Half::Route(route.clone())) {
                    Some(Half::Address(ip)) if is_prefix_of(route, ip) => event.task.clone(),
                    _ if managed => Actor::kernel(),
                    _ => Actor::unknown(),
                }
            }
            _ => event.task.clone(),
        }
    }

    fn actor_of_address(
        &mut self,
        event: &Event,
        verb: Verb,
        address: &Address,
        network: &Network,
    ) -> Actor {
        let (link, ip) = (address.id.link, address.ip());
        if verb == Verb::Delete {
            self.take(link, ip, event.time);
            // Any process that changes an address also clears out those that have expired.
            return if address.valid_for == Some(0) { Actor::kernel() } else { event.task.clone() };
        }
        if ip.is_ipv4() {
            return event.task.clone();
        }
        if address.autoconfigured {
            return Actor::kernel();
        }
        if address.state != AddressState::Ready {
            if address.is_lasting() && !network.addresses.contains_key(&address.id) {
                self.remember(Some(link), ip, event);
            }
            return Actor::unknown();
        }
        match self.take(link, ip, event.time) {
            Some(adder) => adder,
            None if event.task.is_process() && !network.addresses.contains_key(&address.id) => {
                event.task.clone()
            }
            // A kernel worker announced it, and the process that added it was not seen.
            None => Actor::unknown(),
        }
    }

    /// Notes that a process changed an IPv6 address, and returns the prefix route that it
    /// announced just before, which now turns out to be its doing.
    pub fn claim_prefix_route(&mut self, event: &Event) -> Option<Route> {
        let ip: IpAddr = match &event.content {
            Content::Notifier { unannounced } => (*unannounced)?.into(),
            Content::Message(Message { item: Item::Address(address), .. })
                if address.ip().is_ipv6()
                    && !address.autoconfigured
                    && address.valid_for != Some(0) =>
            {
                address.ip()
            }
            _ => return None,
        };
        match self.swap_half(event, Half::Address(ip))? {
            Half::Route(route) if is_prefix_of(&route, ip) => Some(route),
            _ => None,
        }
    }

    fn swap_half(&mut self, event: &Event, half: Half) -> Option<Half> {
        if self.halves.len() >= MOST_HALVES {
            self.halves.clear();
        }
        let (time, earlier) = event
            .task
            .is_process()
            .then(|| self.halves.insert(event.process, (event.time, half)))??;
        (event.time.duration_since(time) < SAME_CALL).then_some(earlier)
    }

    pub fn remember(&mut self, link: Option<LinkId>, ip: IpAddr, event: &Event) {
        if !event.task.is_process() || Limit::Addresses.check(self.adders.len()).is_err() {
            return;
        }
        // Two processes add one address to two links: the announcements cannot be told apart.
        let contested = link.is_none()
            && self.fresh(ip, event.time).is_some_and(|rival| rival.actor != event.task);
        let actor = if contested { Actor::unknown() } else { event.task.clone() };
        self.adders.insert((link, ip), Cause { time: event.time, actor });
    }

    pub fn adder(&self, link: LinkId, ip: IpAddr, now: Timestamp) -> Option<&Cause> {
        self.adders.get(&(Some(link), ip)).or_else(|| self.fresh(ip, now))
    }

    fn fresh(&self, ip: IpAddr, now: Timestamp) -> Option<&Cause> {
        self.adders
            .get(&(None, ip))
            .filter(|cause| now.duration_since(cause.time) < ANNOUNCED_WITHIN)
    }

    fn take(&mut self, link: LinkId, ip: IpAddr, now: Timestamp) -> Option<Actor> {
        let actor = self.adder(link, ip, now).map(|cause| cause.actor.clone());
        if self.adders.remove(&(Some(link), ip)).is_none() {
            self.adders.remove(&(None, ip));
        }
        actor
    }

    pub fn prune(&mut self, network: &Network, now: Timestamp) {
        self.adders.retain(|(link, _), cause| match link {
            Some(link) => network.links.contains_key(link),
            None => now.duration_since(cause.time) < ANNOUNCED_WITHIN,
        });
    }
}

fn is_prefix_of(route: &Route, ip: IpAddr) -> bool {
    !route.slot.is_default()
        && route.slot.destination.contains(&ip)
        && route.hops.iter().all(|hop| hop.gateway.is_none())
}
