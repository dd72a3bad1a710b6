//! Everything that talks to the kernel.

pub(crate) mod clock;
pub(crate) mod dump;
pub mod ebpf;
pub(crate) mod event_status;
pub mod events;
pub(crate) mod file_watch;
pub(crate) mod locked_memory;
pub(crate) mod machine;
pub(crate) mod modules;
pub mod netlink;
pub(crate) mod own_process;
pub mod sys;
pub(crate) mod users;

#[doc(hidden)]
pub use crate::released::kernel::{host, reader};
