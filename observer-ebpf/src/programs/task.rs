//! Copies who is running. `/proc` would be too late: `ip` is gone a millisecond after its change.

use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_ktime_get_boot_ns};
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use netdrift_ebpf::{CgroupRecord, Field, Header, Kind, NO_LOGIN};

use crate::memory::{Pointer, has, setting};
use crate::{ancestors, ring};

const PF_KTHREAD: u32 = 0x0020_0000;
const DEEPEST_PID_NAMESPACE: u32 = 8;
const UPID_BYTES: u64 = 16;

#[map]
static LAST_CGROUP: Array<u64> = Array::with_max_entries(1, 0);

/// The ids of the records that hold a task's longer names.
pub struct Announced {
    cgroup: u64,
    ancestors: u32,
}

#[derive(Clone, Copy)]
pub struct Task(Pointer);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes nothing and cannot fail.
        Self(Pointer(unsafe { bpf_get_current_task() }))
    }

    #[inline(always)]
    pub fn is_kernel_thread(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & PF_KTHREAD != 0
    }

    #[inline(always)]
    pub fn process(self) -> u32 {
        self.0.read(Field::TaskTgid)
    }

    #[inline(always)]
    pub fn net(self) -> Pointer {
        self.0.follow(Field::TaskNamespaces).follow(Field::NamespacesNet)
    }

    /// Makes sure that the daemon has the names of this task's cgroup and ancestors.
    #[inline(always)]
    pub fn announce(self) -> Announced {
        Announced { cgroup: self.announce_cgroup(), ancestors: ancestors::announce(self.0) }
    }

    #[inline(never)]
    fn announce_cgroup(self) -> u64 {
        if !has(Field::TaskCgroups) {
            return 0;
        }
        let cgroup = self.0.follow(Field::TaskCgroups).follow(Field::CgroupsUnified);
        let id: u64 = cgroup.follow(Field::CgroupNode).read(Field::NodeId);
        if LAST_CGROUP.get(0).is_some_and(|last| *last != id)
            && ring::send(|record| describe_cgroup(cgroup, id, record))
        {
            let _ = LAST_CGROUP.set(0, id, 0);
        }
        id
    }

    /// Fills in all but `kind` and `length`.
    #[inline(never)]
    pub fn describe(self, announced: &Announced, header: &mut Header) {
        // SAFETY: the helper takes nothing and cannot fail.
        header.time = unsafe { bpf_ktime_get_boot_ns() };
        header.cgroup = announced.cgroup;
        header.ancestors = announced.ancestors;
        header.login_uid = self.login_uid();
        header.process = if self.is_kernel_thread() { 0 } else { self.process() };
        header.uid = self.0.follow(Field::TaskCred).read(Field::CredUid);
        // A thread may have a name of its own, such as "tokio-worker".
        let leader = self.0.follow(Field::TaskLeader);
        let parent = leader.follow(Field::TaskParent).follow(Field::TaskLeader);
        leader.at(Field::TaskComm).copy_to(&mut header.comm);
        parent.at(Field::TaskComm).copy_to(&mut header.parent_comm);
        header.pid = visible_pid(leader);
        header.parent_pid = visible_pid(parent);
    }

    /// A failed read must not give 0, which is root.
    #[inline(always)]
    fn login_uid(self) -> u32 {
        match has(Field::TaskLogin) {
            true => self.0.at(Field::TaskLogin).load_or(NO_LOGIN),
            false => NO_LOGIN,
        }
    }
}

#[inline(never)]
fn visible_pid(task: Pointer) -> u32 {
    let pid = task.follow(Field::TaskPid);
    let deepest: u32 = pid.read(Field::PidLevel);
    for level in 0..DEEPEST_PID_NAMESPACE {
        let number =
            Pointer(pid.at(Field::PidNumbers).0.wrapping_add(u64::from(level) * UPID_BYTES));
        if number.follow(Field::NumberNamespace).read::<u32>(Field::PidNamespaceInode)
            == setting(|settings| &settings.pid_namespace)
        {
            return number.read(Field::NumberValue);
        }
        if level >= deepest {
            break;
        }
    }
    0
}

#[inline(always)]
fn describe_cgroup(mut cgroup: Pointer, id: u64, record: &mut CgroupRecord) -> bool {
    record.kind = Kind::Cgroup as u32;
    record.id = id;
    record.levels = 0;
    for name in &mut record.names {
        let parent = cgroup.follow(Field::CgroupParentState);
        if parent.is_null() {
            break;
        }
        cgroup.follow(Field::CgroupNode).follow(Field::NodeName).copy_string_to(name);
        record.levels += 1;
        cgroup = parent.container(Field::CgroupState);
    }
    true
}
