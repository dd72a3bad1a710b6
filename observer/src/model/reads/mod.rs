//! When to read the kernel, and whether to believe a read.

pub mod batching;
pub mod change_window;
pub mod debounce;
pub mod incomplete;
pub mod notifier_calls;
pub mod pieces;
pub mod slot_check;
pub mod touched;
pub mod unexplained_loss;
