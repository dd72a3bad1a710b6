//! Who made each change.

pub(crate) mod actor;
pub(crate) mod address_blips;
mod affected;
pub(crate) mod cause;
pub(crate) mod detached_ports;
pub(crate) mod event;
pub(crate) mod expected;
pub(crate) mod explanation;
mod index;
pub(crate) mod path_evidence;
mod path_filter;
pub(crate) mod pods;
mod prefix_routes;
pub(crate) mod relevance;
mod repeats;
pub(crate) mod replay;
pub(crate) mod resolver;
mod routing_steps;
pub(crate) mod timeline;
pub(crate) mod tracker;

#[doc(hidden)]
pub use self::resolver::ActorResolver as Attribution;
