//! Who made each change.

pub(crate) mod actor;
pub(crate) mod cause;
pub(crate) mod event;
pub(crate) mod relevance;
pub(crate) mod replay;
pub(crate) mod resolver;
pub(crate) mod timeline;
pub(crate) mod tracker;

#[doc(hidden)]
pub use self::resolver::ActorResolver as Attribution;
