//! Accepting some of the drift, and leaving the rest open.

mod copy;
pub(crate) mod partial;
pub(crate) mod rules;
pub(crate) mod selection;
