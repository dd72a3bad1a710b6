//! Under load and faults: no wrong name, no false or missed change, and nothing lost.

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
