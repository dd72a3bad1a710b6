//! What the daemon offers to others.

pub mod web;
