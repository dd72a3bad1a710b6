//! When to read the kernel, what to read, and whether to trust a read.
//!
//! `debounce` schedules reads, `batching` limits wake-ups, and `notifier_calls` notices changes
//! that sent no message. `touched` says what to read again of a large table, and `slot_check`
//! verifies single routes. `pieces`, `unexplained_loss` and `incomplete` deal with dumps that may
//! have skipped entries. `change_window` dates the change that a read found.

pub mod batching;
pub mod change_window;
pub mod debounce;
pub mod harm_checks;
pub mod incomplete;
pub mod notifier_calls;
pub mod pieces;
pub mod slot_check;
pub mod touched;
pub mod unexplained_loss;
