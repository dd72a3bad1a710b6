//! The kernel's struct members that the programs read.
//!
//! Rust has no CO-RE relocations, so the daemon looks each up in the kernel's BTF and passes its
//! offset in. That is what lets one object run on every kernel.

use bytemuck::{Pod, Zeroable};

/// The offset of a member that this kernel does not have.
pub const ABSENT: u32 = u32::MAX;

macro_rules! fields {
    ($($variant:ident = $path:literal),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Field { $($variant),+ }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The struct, then the members that lead to it.
            pub const fn path(self) -> &'static str {
                match self { $(Self::$variant => $path),+ }
            }
        }
    };
}

fields! {
    TaskFlags = "task_struct.flags",
    TaskTgid = "task_struct.tgid",
    TaskComm = "task_struct.comm",
    TaskLeader = "task_struct.group_leader",
    TaskParent = "task_struct.real_parent",
    TaskCred = "task_struct.real_cred",
    TaskNamespaces = "task_struct.nsproxy",
    TaskPid = "task_struct.thread_pid",
    CredUid = "cred.uid",
    NamespacesNet = "nsproxy.net_ns",
    NetInode = "net.ns.inum",
    PidLevel = "pid.level",
    PidNumbers = "pid.numbers",
    NumberValue = "upid.nr",
    NumberNamespace = "upid.ns",
    PidNamespaceInode = "pid_namespace.ns.inum",
    // From here on, attribution only gets less detailed where one is absent.
    TaskCgroups = "task_struct.cgroups",
    CgroupsUnified = "css_set.dfl_cgrp",
    CgroupNode = "cgroup.kn",
    CgroupState = "cgroup.self",
    CgroupParentState = "cgroup.self.parent",
    NodeName = "kernfs_node.name",
    NodeId = "kernfs_node.id",
    NetAddressTable = "net.ipv6.inet6_addr_lst",
    AddressTableEntry = "inet6_ifaddr.addr_lst",
    AddressValue = "inet6_ifaddr.addr",
    AddressFlags = "inet6_ifaddr.flags",
    AddressWork = "inet6_ifaddr.dad_work.work.data",
    TaskLogin = "task_struct.loginuid",
}

impl Field {
    pub fn is_required(self) -> bool {
        self < Self::TaskCgroups
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Settings {
    /// The addresses of callbacks on the netdevice and inetaddr chains, or 0.
    pub callbacks: [u64; 2],
    /// The same for the inet6addr chain.
    pub inet6_callback: u64,
    /// The inode numbers of the daemon's namespaces.
    pub net_namespace: u32,
    pub pid_namespace: u32,
    pub offsets: [u32; Field::ALL.len()],
    pub padding: [u32; Field::ALL.len() % 2],
}
