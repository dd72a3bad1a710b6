//! Under load and faults, the daemon names no wrong actor, reports no false change, and loses
//! nothing.

mod access;
mod blame;
mod clock;
mod costly_events;
mod history;
mod lost_events;
mod random_damage;
mod reloads;
mod state;
mod text;
