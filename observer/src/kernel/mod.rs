//! Everything that talks to the kernel.

pub mod ebpf;
pub(crate) mod event_status;
pub mod events;
pub mod host;
pub mod netlink;
pub mod reader;
pub mod sys;
