//! Everything that talks to the kernel.
//!
//! `events` delivers the kernel's notifications, through `ebpf` or a plain `netlink` socket.
//! `file_watch` and other wakers notice changes that rtnetlink does not announce. Any of these
//! leads to a read, for which `dump` fetches the links, addresses, routes and rules. `netfilter`
//! reads the firewall, and `live_host` answers the questions of a walk. The other modules answer small
//! questions about the machine and this process. All `unsafe` code is in `sys`.

pub mod budget;
pub mod cgroups;
pub mod clock;
pub mod conntrack;
pub mod dump;
pub mod ebpf;
pub mod event_status;
pub mod events;
pub mod file_watch;
pub mod live_host;
pub mod locked_memory;
pub mod machine;
pub mod modules;
pub mod netfilter;
pub mod netlink;
pub mod own_process;
pub mod pods;
pub mod sys;
pub mod timer;
pub mod users;
pub mod vrrp;
pub mod waker;
