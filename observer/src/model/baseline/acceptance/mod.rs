//! Accepting some of the drift, and leaving the rest open.

pub mod copy;
pub mod partial;
pub mod rules;
pub mod selection;
