//! Turns ring buffer records into events.

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::time::Duration;

use bytemuck::try_pod_read_unaligned;
use ipnet::IpNet;
use jiff::Timestamp;
use netdrift_ebpf::{CgroupRecord, Header, HitRecord, Kind, MESSAGE_END_BYTES};

use crate::kernel::netlink::{self, content_of};
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::attribution::event::{Content, Event};
use crate::model::network::name::Name;

/// The kernel sends a cgroup's names again whenever another came between, so few are needed.
const MOST_CGROUPS: usize = 256;

#[derive(Default)]
pub struct Records {
    /// An actor with only its unit and container filled in, by cgroup id.
    cgroups: HashMap<u64, Actor>,
}

impl Records {
    /// `boot` is when the machine started, by today's wall clock.
    pub fn event(
        &mut self,
        bytes: &[u8],
        boot: Timestamp,
        watched_routes: &[IpNet],
    ) -> Option<Event> {
        if let Ok(cgroup) = try_pod_read_unaligned::<CgroupRecord>(bytes)
            && cgroup.kind == Kind::Cgroup as u32
        {
            self.remember(&cgroup);
            return None;
        }
        let (header, rest) = bytes.split_at_checked(size_of::<Header>())?;
        let header: Header = try_pod_read_unaligned(header).ok()?;
        let content = if header.kind == Kind::Hit as u32 {
            let address =
                Ipv6Addr::from(try_pod_read_unaligned::<HitRecord>(bytes).ok()?.unannounced);
            Content::Notifier {
                unannounced: Some(address).filter(|address| !address.is_unspecified()),
            }
        } else if header.length as usize <= MESSAGE_END_BYTES {
            content_of(rest.get(..header.length as usize)?, watched_routes)
        } else {
            let (head, tail) = rest.split_at_checked(MESSAGE_END_BYTES)?;
            content_of(&netlink::join_ends(head, tail, header.length as usize), watched_routes)
        };
        let time = boot.checked_add(Duration::from_nanos(header.time)).ok()?;
        Some(Event { time, task: self.task(&header), process: header.process, content })
    }

    fn remember(&mut self, cgroup: &CgroupRecord) {
        if self.cgroups.len() >= MOST_CGROUPS {
            self.cgroups.clear();
        }
        let names: Vec<Name> = cgroup
            .names
            .iter()
            .take(cgroup.levels as usize)
            .map(|name| Name::from_c_bytes(name))
            .collect();
        self.cgroups.insert(cgroup.id, Actor::unknown().in_cgroup(&names));
    }

    fn task(&self, header: &Header) -> Actor {
        if header.process == 0 {
            return Actor::kernel();
        }
        let visible = |pid: u32| (pid != 0).then_some(pid);
        Actor {
            kind: ActorKind::Process,
            pid: visible(header.pid),
            comm: Some(Name::from_c_bytes(&header.comm)),
            uid: Some(header.uid),
            parent: Some(Name::from_c_bytes(&header.parent_comm)),
            parent_pid: visible(header.parent_pid),
            ..self.cgroups.get(&header.cgroup).cloned().unwrap_or_default()
        }
    }
}
