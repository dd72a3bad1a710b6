//! The members of kernel structs that the programs read, and the settings that locate them.
//!
//! Rust has no CO-RE relocations, so the daemon looks each member up in the kernel's BTF and
//! passes its offset in. That is what lets one object run on every kernel.

use bytemuck::{Pod, Zeroable};

/// The offset of a member that this kernel does not have.
pub const ABSENT: u32 = u32::MAX;

macro_rules! fields {
    ($($variant:ident = $path:literal),+ $(,)?) => {
        /// A member of a kernel struct. Its number is its index in `Settings::offsets`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Field { $($variant),+ }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The struct's name and the members that lead to the field, as in `net.ns.inum`.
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
    // The fields from here on are optional. Without one, actors are only named in less detail.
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
    CallFile = "kiocb.ki_filp",
    FileEntry = "file.f_path.dentry",
    EntryName = "dentry.d_name.name",
    EntryParent = "dentry.d_parent",
    IteratorLength = "iov_iter.count",
    // Linux 6.0 added the first of these two, and 6.4 renamed the second. They share their place.
    IteratorBuffer = "iov_iter.ubuf",
    IteratorVector = "iov_iter.iov",
    ProgramDetails = "bpf_prog.aux",
    ProgramTag = "bpf_prog.tag",
    DetailsId = "bpf_prog_aux.id",
    DetailsName = "bpf_prog_aux.name",
    // The firewall's fentry hooks need all of the rest.
    SocketProtocol = "sock.sk_protocol",
    SocketNet = "sock.__sk_common.skc_net.net",
    BufferData = "sk_buff.data",
    BufferLength = "sk_buff.len",
}

impl Field {
    /// Whether the programs cannot run on a kernel that lacks this field.
    pub fn is_required(self) -> bool {
        self < Self::TaskCgroups
    }
}

/// What the programs need to know about this kernel and this daemon.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Settings {
    /// The address of one callback on the netdevice chain and of one on the inetaddr chain, or 0
    /// where it is not known. The tracepoint is told only the callback, and so finds the chain.
    pub callbacks: [u64; 2],
    /// The address of one callback on the inet6addr chain, or 0.
    pub inet6_callback: u64,
    /// The inode number of the daemon's network namespace.
    pub net_namespace: u32,
    /// The inode number of the daemon's PID namespace.
    pub pid_namespace: u32,
    /// Each field's offset in bytes from the start of its struct, or `ABSENT`.
    pub offsets: [u32; Field::ALL.len()],
    /// Fills the struct up to a multiple of eight bytes, because `Pod` allows no implicit padding.
    pub padding: [u32; Field::ALL.len() % 2],
}
