//! Everything that talks to the kernel.

pub mod clock;
pub mod dump;
pub mod ebpf;
pub mod event_status;
pub mod events;
pub mod file_watch;
pub mod locked_memory;
pub mod machine;
pub mod modules;
pub mod netlink;
pub mod own_process;
pub mod sys;
pub mod users;
pub mod waker;
