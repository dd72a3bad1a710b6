//! The records in the ring buffer, and the key of the map of watched routes.

use bytemuck::{Pod, Zeroable};

/// Enough to reach the unit or container from a cgroup that either made inside itself.
pub const CGROUP_LEVELS: usize = 4;
pub const CGROUP_NAME_BYTES: usize = 256;
/// How many ancestors are named, and how far up they are looked for: a repeated name counts once.
pub const ANCESTORS: usize = 4;
pub const ANCESTOR_LEVELS: usize = 10;
/// The kernel's login uid of a process that no login started.
pub const NO_LOGIN: u32 = u32::MAX;
/// A longer message is sent as its first and its last this many bytes.
pub const MESSAGE_END_BYTES: usize = 2560;

/// The first word of every record.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Kind {
    /// A `Header`, then a netlink message or its two ends.
    Message = 1,
    Hit = 2,
    Cgroup = 3,
    Ancestors = 4,
}

/// The time and the task, copied while the task still exists.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    pub kind: u32,
    /// Of the whole message.
    pub length: u32,
    /// Nanoseconds since boot.
    pub time: u64,
    pub cgroup: u64,
    /// The process in the initial PID namespace; 0 for a kernel thread.
    pub process: u32,
    /// In the daemon's PID namespace; 0 outside it.
    pub pid: u32,
    pub parent_pid: u32,
    pub uid: u32,
    pub comm: [u8; 16],
    pub parent_comm: [u8; 16],
    pub login_uid: u32,
    /// The id of an `AncestorsRecord`.
    pub ancestors: u32,
}

/// A process ran a notifier chain.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct HitRecord {
    pub header: Header,
    /// An IPv6 address that the process added and a worker will announce, or all zeros.
    pub unannounced: [u8; 16],
}

/// Sent ahead of a record whose cgroup differs from the last, to keep the others small.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CgroupRecord {
    pub kind: u32,
    pub levels: u32,
    pub id: u64,
    /// C strings, innermost first.
    pub names: [[u8; CGROUP_NAME_BYTES]; CGROUP_LEVELS],
}

/// Sent ahead of a record whose ancestors differ from the last, for the same reason.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct AncestorsRecord {
    pub kind: u32,
    /// A hash of the names.
    pub id: u32,
    /// C strings, the parent's first. Empty past the last.
    pub names: [[u64; 2]; ANCESTORS],
}

/// The address family, then the address.
pub type RouteKey = [u8; 20];
pub const ROUTE_KEY_HEAD_BITS: u32 = 32;

pub fn route_key(family: u8, address: [u8; 16]) -> RouteKey {
    let mut key: RouteKey = [0; 20];
    key[0] = family;
    key[4..].copy_from_slice(&address);
    key
}
