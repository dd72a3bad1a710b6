//! The model: what a network is, how two networks differ, and who made the difference.
//!
//! `network` holds one read of the node, and `facts` turns a read into keys and values that can be
//! compared. `baseline` compares those facts with the accepted ones, `paths` compares the kernel's
//! routing decisions, and `requirements` checks what the config declares. `walk` follows a connection
//! through every layer, and `harm` finds those that have stopped passing. What they find wrong
//! becomes `findings`. `attribution` follows events to name who made each change, `reads` decides
//! when to read the kernel again, and `undo` plans the commands that restore the baseline. `shared` has
//! the collections that let all of these work only on what has changed.
//!
//! Nothing here does I/O or reads a clock. The caller passes the time in.

pub mod attribution;
pub mod baseline;
pub mod event;
pub mod facts;
pub mod findings;
pub mod firewall;
pub mod harm;
pub mod history;
pub mod limits;
pub mod managed;
pub mod network;
pub mod owners;
pub mod pair;
pub mod paths;
pub mod reads;
pub mod requirements;
pub mod shape;
pub mod shared;
pub mod side_effects;
pub mod subset;
pub mod undo;
pub mod walk;
pub mod words;

#[cfg(test)]
pub mod fixture;
#[cfg(test)]
mod tests;
