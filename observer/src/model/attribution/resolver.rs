//! Decides who is behind a message. In doubt it names nobody, as a wrong name is worse than none.

use std::collections::HashMap;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};

use super::actor::{Actor, ActorKind, Cause};
use super::prefix_routes::{Half, PrefixRoutes};
use crate::model::event::{Content, Event, Item, Message, Verb};
use crate::model::limits::Limit;
use crate::model::network::route::Route;
use crate::model::network::{Address, AddressState, LinkId, Network};

/// How long the process that added a `nodad` address is remembered. A kernel worker announces the
/// address within milliseconds, unless the machine is overloaded.
const ANNOUNCED_WITHIN: SignedDuration = SignedDuration::from_secs(30);

/// Switching IPv6 forwarding on drops the advertised routes in the same system call, which takes
/// less than this.
const PURGED_WITHIN: SignedDuration = SignedDuration::from_millis(500);

/// Remembers the events that name the process behind a later message.
#[derive(Default)]
pub struct ActorResolver {
    /// Who added each IPv6 address that a kernel worker has yet to announce as ready. The link is
    /// `None` if only the notifier hook saw the address, since the hook does not learn the link.
    adders: HashMap<(Option<LinkId>, IpAddr), Cause>,
    prefix_routes: PrefixRoutes,
    /// The process that last switched IPv6 forwarding on, and when.
    forwarding_on: Option<(u32, Timestamp)>,
}

impl ActorResolver {
    /// Returns who is behind a message. Call this before the message is applied to `network`.
    pub fn actor_of(&mut self, event: &Event, message: &Message, network: &Network) -> Actor {
        if event.task.kind == ActorKind::Unknown {
            return Actor::unknown();
        }
        match &message.item {
            Item::Address(address) if message.verb == Verb::Delete => {
                self.take_adder(address.id.link, address.ip(), event.time);
                if may_have_expired(address, message) {
                    Actor::kernel()
                } else {
                    event.task.clone()
                }
            }
            Item::Address(address) => self.actor_of_address(event, address, network),
            Item::Route(route) if route.slot.is_ipv6() && !message.requested => {
                self.actor_of_unrequested_route(event, message.verb, route, network)
            }
            _ => event.task.clone(),
        }
    }

    /// Returns who is behind an IPv6 route message that answers no request. Advertisements and
    /// expiry run in interrupts, so the running task is a bystander unless one of its earlier
    /// events explains the message.
    fn actor_of_unrequested_route(
        &mut self,
        event: &Event,
        verb: Verb,
        route: &Route,
        network: &Network,
    ) -> Actor {
        let mut known = network.routes_in(&route.slot).iter();
        let managed =
            route.kernel_managed || known.any(|known| known.kernel_managed && known.is_same(route));
        let purges = self.forwarding_on.is_some_and(|(process, time)| {
            process == event.process && event.is_within(PURGED_WITHIN, time)
        });
        if self.prefix_routes.pair(event, Half::Route(route.clone(), verb)).is_some()
            || (purges && managed && verb == Verb::Delete)
        {
            event.task.clone()
        } else if managed {
            Actor::kernel()
        } else {
            Actor::unknown()
        }
    }

    fn actor_of_address(&mut self, event: &Event, address: &Address, network: &Network) -> Actor {
        let (link, ip) = (address.id.link, address.ip());
        if ip.is_ipv4() {
            return event.task.clone();
        }
        if address.autoconfigured {
            return Actor::kernel();
        }
        if address.state != AddressState::Ready {
            if address.is_lasting() && !network.addresses.contains_key(&address.id) {
                self.remember_adder(Some(link), ip, event);
            }
            return Actor::unknown();
        }
        match self.take_adder(link, ip, event.time) {
            Some(adder) => adder,
            None if event.task.is_process() && !network.addresses.contains_key(&address.id) => {
                event.task.clone()
            }
            // A kernel worker announced the address, and the process that added it was not seen.
            None => Actor::unknown(),
        }
    }

    /// Notes that a process changed an IPv6 address. If the process announced the route to that
    /// prefix just before, returns the route and its message's time, so that its actor can be
    /// corrected.
    pub(super) fn earlier_prefix_route(&mut self, event: &Event) -> Option<(Route, Timestamp)> {
        let half = match &event.content {
            Content::Notifier { unannounced } => Half::Unannounced((*unannounced)?),
            Content::Message(message @ Message { item: Item::Address(address), verb, .. })
                if address.ip().is_ipv6()
                    && !address.autoconfigured
                    && !may_have_expired(address, message) =>
            {
                Half::Address(address.id, *verb)
            }
            _ => return None,
        };
        match self.prefix_routes.pair(event, half)? {
            (time, Half::Route(route, _)) => Some((route, time)),
            _ => None,
        }
    }

    pub(super) fn note_forwarding_on(&mut self, event: &Event) {
        self.forwarding_on = Some((event.process, event.time));
    }

    /// Notes that the event's process added an IPv6 address that is not ready yet.
    pub fn remember_adder(&mut self, link: Option<LinkId>, ip: IpAddr, event: &Event) {
        if !event.task.is_process() || Limit::Addresses.check(self.adders.len()).is_err() {
            return;
        }
        // If two processes add one address to two links, the announcements cannot be told apart.
        let contested = link.is_none()
            && self
                .recent_adder_without_link(ip, event.time)
                .is_some_and(|rival| rival.actor != event.task);
        let actor = if contested { Actor::unknown() } else { event.task.clone() };
        self.adders.insert((link, ip), Cause { time: event.time, actor });
    }

    /// Returns who added an IPv6 address that has not been announced as ready.
    pub fn adder(&self, link: LinkId, ip: IpAddr, now: Timestamp) -> Option<&Cause> {
        self.adders.get(&(Some(link), ip)).or_else(|| self.recent_adder_without_link(ip, now))
    }

    fn recent_adder_without_link(&self, ip: IpAddr, now: Timestamp) -> Option<&Cause> {
        self.adders
            .get(&(None, ip))
            .filter(|cause| now.duration_since(cause.time).abs() < ANNOUNCED_WITHIN)
    }

    fn take_adder(&mut self, link: LinkId, ip: IpAddr, now: Timestamp) -> Option<Actor> {
        let actor = self.adder(link, ip, now).map(|cause| cause.actor.clone());
        if self.adders.remove(&(Some(link), ip)).is_none() {
            self.adders.remove(&(None, ip));
        }
        actor
    }

    /// Forgets the adders whose link is gone, or whose announcement is overdue.
    pub fn prune(&mut self, network: &Network, now: Timestamp) {
        self.adders.retain(|(link, _), cause| match link {
            Some(link) => network.links.contains_key(link),
            None => now.duration_since(cause.time).abs() < ANNOUNCED_WITHIN,
        });
    }
}

/// Whether a deleted address may simply have expired. Any process that changes an IPv6 address also
/// clears out the addresses that are due. The kernel does that up to 20 ms early, and rounds the
/// remaining lifetime up to a second.
fn may_have_expired(address: &Address, message: &Message) -> bool {
    message.verb == Verb::Delete && !message.requested && matches!(address.valid_for, Some(0 | 1))
}
