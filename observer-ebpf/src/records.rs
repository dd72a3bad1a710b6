//! The records in the ring buffer, and the keys of the maps that the daemon fills.

use bytemuck::{Pod, Zeroable};

/// How many cgroups are named, from the task's own upwards. A unit or a container can make cgroups
/// inside its own, so the innermost name is not enough to identify it.
pub const CGROUP_LEVELS: usize = 4;
/// The room for one cgroup's name, with its terminating zero.
pub const CGROUP_NAME_BYTES: usize = 256;
/// The largest number of a process's ancestors that are named.
pub const ANCESTORS: usize = 4;
/// How many generations are searched for those names. It is more than `ANCESTORS`, because a name
/// that repeats counts once.
pub const ANCESTOR_LEVELS: usize = 10;
/// The kernel's login uid of a process that no login started.
pub const NO_LOGIN: u32 = u32::MAX;
/// The longest netlink message that is sent whole. Of a longer one, this many bytes are sent from
/// its start and as many from its end.
pub const MESSAGE_END_BYTES: usize = 2560;

/// The type of a record, which is stored in its first four bytes.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Kind {
    /// A `Header`, then a netlink message or its two ends.
    Message = 1,
    /// A `HitRecord`.
    Hit = 2,
    /// A `CgroupRecord`.
    Cgroup = 3,
    /// An `AncestorsRecord`.
    Ancestors = 4,
    /// A `FirewallRecord`.
    Firewall = 5,
    /// A `SysctlRecord`.
    Sysctl = 6,
    /// An `ArpRecord`.
    Arp = 7,
}

/// When an event happened and which task caused it. This is copied in the kernel, because the task
/// may have exited by the time that the daemon reads the record.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    pub kind: u32,
    /// The length of the whole netlink message, even if only its ends follow. It is 0 for a hit.
    pub length: u32,
    /// The time in nanoseconds since boot.
    pub time: u64,
    /// The id of the `CgroupRecord` that names the task's cgroup.
    pub cgroup: u64,
    /// The process id in the initial PID namespace, or 0 for a kernel thread.
    pub process: u32,
    /// The process id in the daemon's PID namespace, or 0 if the process is not visible there.
    pub pid: u32,
    pub parent_pid: u32,
    pub uid: u32,
    pub comm: [u8; 16],
    pub parent_comm: [u8; 16],
    pub login_uid: u32,
    /// The id of the `AncestorsRecord` that names the task's ancestors.
    pub ancestors: u32,
}

/// A notifier hit: a process has made the kernel run one of the hooked notifier chains.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct HitRecord {
    pub header: Header,
    /// An IPv6 address that the process added, or all zeros. A kernel worker will send the netlink
    /// message about it, so only this record can name the process.
    pub unannounced: [u8; 16],
}

/// Where the kernel keeps what a `FirewallRecord` tells of.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Store {
    Nftables,
    Legacy,
    Ipset,
}

/// A process has written to the firewall, or tried to. The header has the time at which that ended.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct FirewallRecord {
    pub header: Header,
    /// When the write began, in nanoseconds since boot.
    pub began: u64,
    pub store: u32,
    /// The generation of nftables that the write made, or 0 if that is not known.
    pub generation: u32,
}

/// A process is about to write to a sysctl.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SysctlRecord {
    /// Its `length` is that of `value`.
    pub header: Header,
    /// The names in the file's path as C strings, from the file upwards. `/` repeats past the top.
    pub names: [[u8; 48]; 8],
    pub value: [u8; 128],
}

/// An IPv4 address of the node, on its link.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct OwnAddress {
    pub link: u32,
    pub address: [u8; 4],
}

/// Another machine has sent an ARP packet in the name of one of the node's addresses.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ArpRecord {
    pub kind: u32,
    pub claimed: OwnAddress,
    pub mac: [u8; 6],
    pub padding: [u8; 2],
}

/// One loaded eBPF program, as the iterator over all programs writes it.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct ProgramRecord {
    pub id: u32,
    pub tag: [u8; 8],
    pub name: [u8; 16],
}

/// The names of a cgroup and its parents. They are long, so they are sent only when a record's
/// cgroup differs from that of the record before, and each `Header` holds just the id.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CgroupRecord {
    pub kind: u32,
    /// How many of `names` are filled in.
    pub levels: u32,
    pub id: u64,
    /// The names as C strings, with the innermost cgroup first.
    pub names: [[u8; CGROUP_NAME_BYTES]; CGROUP_LEVELS],
}

/// The names of a process's ancestors. Like a `CgroupRecord`, it is sent only when they differ from
/// those of the record before.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct AncestorsRecord {
    pub kind: u32,
    /// A hash of the names.
    pub id: u32,
    /// The names as C strings of 16 bytes, with the parent's first. Unused ones are empty.
    pub names: [[u64; 2]; ANCESTORS],
}

/// A key of the map of watched routes: four bytes for the address family, then the address.
pub type RouteKey = [u8; 20];
/// The bits of a `RouteKey` that come before the address. A prefix length in the map counts them.
pub const ROUTE_KEY_HEAD_BITS: u32 = 32;

pub fn route_key(family: u8, address: [u8; 16]) -> RouteKey {
    let mut key: RouteKey = [0; 20];
    key[0] = family;
    key[4..].copy_from_slice(&address);
    key
}
