//! When to read the kernel, and whether to believe a read.

pub(crate) mod batching;
pub(crate) mod change_window;
pub(crate) mod debounce;
pub(crate) mod incomplete;
pub(crate) mod notifier_calls;
pub(crate) mod pieces;
pub(crate) mod slot_check;
pub(crate) mod touched;
pub(crate) mod unexplained_loss;
