//! Who made each change.

pub(crate) mod actor;
mod affected;
pub(crate) mod cause;
pub(crate) mod event;
mod index;
mod prefix_routes;
pub(crate) mod relevance;
mod repeats;
pub(crate) mod replay;
pub(crate) mod resolver;
pub(crate) mod timeline;
pub(crate) mod tracker;

#[doc(hidden)]
pub use self::resolver::ActorResolver as Attribution;
