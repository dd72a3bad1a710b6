//! What `netdrift_ebpf` held in the release.

use std::fmt::Debug;

use bytemuck::{Pod, Zeroable};
use netdrift_ebpf::{CgroupRecord, Field, Header, HitRecord, Kind, RouteKey, Settings};

aliases! { RouteKey = [u8; 20]; }
traits! {
    Field: Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Send, Sync;
    Settings: Clone, Copy, Pod, Send, Sync, Zeroable;
    CgroupRecord: Clone, Copy, Pod, Send, Sync, Zeroable;
    Header: Clone, Copy, Pod, Send, Sync, Zeroable;
    HitRecord: Clone, Copy, Pod, Send, Sync, Zeroable;
    Kind: Clone, Copy, Send, Sync;
}
fields! {
    Settings { callbacks: [u64; 2] }
    Settings { inet6_callback: u64 }
    Settings { net_namespace: u32 }
    Settings { pid_namespace: u32 }
    Settings { offsets: [u32; Field::ALL.len()] }
    CgroupRecord { kind: u32 }
    CgroupRecord { levels: u32 }
    CgroupRecord { id: u64 }
    CgroupRecord { names: [[u8; 256]; 4] }
    Header { kind: u32 }
    Header { length: u32 }
    Header { time: u64 }
    Header { cgroup: u64 }
    Header { process: u32 }
    Header { pid: u32 }
    Header { parent_pid: u32 }
    Header { uid: u32 }
    Header { comm: [u8; 16] }
    Header { parent_comm: [u8; 16] }
    HitRecord { header: Header }
    HitRecord { unannounced: [u8; 16] }
}
variants! {
    Field::TaskFlags;
    Field::TaskTgid;
    Field::TaskComm;
    Field::TaskLeader;
    Field::TaskParent;
    Field::TaskCred;
    Field::TaskNamespaces;
    Field::TaskPid;
    Field::CredUid;
    Field::NamespacesNet;
    Field::NetInode;
    Field::PidLevel;
    Field::PidNumbers;
    Field::NumberValue;
    Field::NumberNamespace;
    Field::PidNamespaceInode;
    Field::TaskCgroups;
    Field::CgroupsUnified;
    Field::CgroupNode;
    Field::CgroupState;
    Field::CgroupParentState;
    Field::NodeName;
    Field::NodeId;
    Field::NetAddressTable;
    Field::AddressTableEntry;
    Field::AddressValue;
    Field::AddressFlags;
    Field::AddressWork;
    Kind::Message;
    Kind::Hit;
    Kind::Cgroup;
}
constants! {
    netdrift_ebpf::ABSENT: u32;
    Field::ALL: &[Field];
    netdrift_ebpf::CGROUP_LEVELS: usize;
    netdrift_ebpf::CGROUP_NAME_BYTES: usize;
    netdrift_ebpf::MESSAGE_END_BYTES: usize;
    netdrift_ebpf::ROUTE_KEY_HEAD_BITS: u32;
}
functions! {
    Field::is_required: fn(Field) -> bool;
    netdrift_ebpf::route_key: fn(u8, [u8; 16]) -> RouteKey;
}
const_calls! { Field::path(this: Field) -> &'static str; }
