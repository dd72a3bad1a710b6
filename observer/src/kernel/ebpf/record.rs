//! Turns ring buffer records into events.

use std::collections::HashMap;
use std::net::Ipv6Addr;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::try_pod_read_unaligned;
use ipnet::IpNet;
use jiff::Timestamp;
use netdrift_ebpf::{
    AncestorsRecord, ArpRecord, CgroupRecord, FirewallRecord, Header, HitRecord, Kind,
    MESSAGE_END_BYTES, NO_LOGIN, SysctlRecord,
};

use crate::kernel::netlink::{self, content_of};
use crate::model::attribution::actor::{Actor, ActorDetails, ActorKind};
use crate::model::event::{Content, Event};
use crate::model::firewall::subject::BackEnd;
use crate::model::firewall::writers::Write;
use crate::model::network::name::Name;

/// The most cgroups, and the most lists of ancestors, that are remembered. Forgetting them is safe,
/// because the programs send the names again whenever other names came in between.
const MAX_REMEMBERED: usize = 256;

/// Decodes records. The names of a task's cgroup and ancestors come in records of their own, and
/// are remembered for the later events that refer to them by id.
#[derive(Default)]
pub struct RecordDecoder {
    /// An actor with only its unit and container filled in, by cgroup id.
    cgroups: HashMap<u64, Actor>,
    ancestors: HashMap<u32, Arc<[Name]>>,
    /// The task of the last event. One command can send thousands, which then share it.
    last_task: Actor,
}

impl RecordDecoder {
    /// Decodes one record. Returns `None` if the record only carries names, or is malformed. `boot`
    /// is when the machine started, by the present wall clock.
    pub fn event(
        &mut self,
        bytes: &[u8],
        boot: Timestamp,
        watched_routes: &[IpNet],
    ) -> Option<Event> {
        if let Ok(cgroup) = try_pod_read_unaligned::<CgroupRecord>(bytes)
            && cgroup.kind == Kind::Cgroup as u32
        {
            self.remember_cgroup(&cgroup);
            return None;
        }
        if let Ok(ancestors) = try_pod_read_unaligned::<AncestorsRecord>(bytes)
            && ancestors.kind == Kind::Ancestors as u32
        {
            self.remember_ancestors(&ancestors);
            return None;
        }
        if let Ok(ArpRecord { kind, claimed, mac, .. }) = try_pod_read_unaligned(bytes)
            && kind == Kind::Arp as u32
        {
            let content =
                Content::Claim { link: claimed.link, address: claimed.address.into(), mac };
            return Some(Event {
                time: Timestamp::now(),
                task: Actor::unknown(),
                process: 0,
                content,
            });
        }
        let (header, rest) = bytes.split_at_checked(size_of::<Header>())?;
        let header: Header = try_pod_read_unaligned(header).ok()?;
        let content = if header.kind == Kind::Hit as u32 {
            let address =
                Ipv6Addr::from(try_pod_read_unaligned::<HitRecord>(bytes).ok()?.unannounced);
            Content::Notifier {
                unannounced: Some(address).filter(|address| !address.is_unspecified()),
            }
        } else if header.kind == Kind::Firewall as u32 {
            let FirewallRecord { began, store, generation, .. } =
                try_pod_read_unaligned(bytes).ok()?;
            Content::Firewall(Write {
                back_end: *BackEnd::ALL.get(store as usize)?,
                began: boot.checked_add(Duration::from_nanos(began)).ok()?,
                generation: Some(generation).filter(|generation| *generation != 0),
            })
        } else if header.kind == Kind::Sysctl as u32 {
            sysctl_write(&try_pod_read_unaligned(bytes).ok()?)?
        } else if header.length as usize <= MESSAGE_END_BYTES {
            content_of(rest.get(..header.length as usize)?, watched_routes)
        } else {
            let (head, tail) = rest.split_at_checked(MESSAGE_END_BYTES)?;
            content_of(&netlink::join_ends(head, tail, header.length as usize), watched_routes)
        };
        let time = boot.checked_add(Duration::from_nanos(header.time)).ok()?;
        Some(Event { time, task: self.task(&header), process: header.process, content })
    }

    fn remember_ancestors(&mut self, record: &AncestorsRecord) {
        if self.ancestors.len() >= MAX_REMEMBERED {
            self.ancestors.clear();
        }
        let names = record.names.iter().map(|name| Name::from_c_bytes(bytemuck::bytes_of(name)));
        self.ancestors.insert(record.id, names.filter(|name| !name.is_empty()).collect());
    }

    fn remember_cgroup(&mut self, cgroup: &CgroupRecord) {
        if self.cgroups.len() >= MAX_REMEMBERED {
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

    /// The task that was running when the record was written.
    fn task(&mut self, header: &Header) -> Actor {
        if header.process == 0 {
            return Actor::kernel();
        }
        let visible = |pid: u32| (pid != 0).then_some(pid);
        let task = Actor::from(ActorDetails {
            kind: ActorKind::Process,
            pid: visible(header.pid),
            comm: Some(Name::from_c_bytes(&header.comm)),
            uid: Some(header.uid),
            parent: Some(Name::from_c_bytes(&header.parent_comm)),
            parent_pid: visible(header.parent_pid),
            ..self.cgroups.get(&header.cgroup).cloned().unwrap_or_default().details()
        })
        .with_ancestors(self.ancestors.get(&header.ancestors).cloned().unwrap_or_default())
        .with_login(Some(header.login_uid).filter(|uid| *uid != NO_LOGIN));
        if task != self.last_task {
            self.last_task = task;
        }
        self.last_task.clone()
    }
}

/// Words the name and the value as the `sysctl` section does.
fn sysctl_write(SysctlRecord { header, names, value }: &SysctlRecord) -> Option<Content> {
    let names = names.map(|name| Name::from_c_bytes(&name));
    // The path starts with `/` and `sys`.
    let top = names.iter().position(|name| name.as_str() == "/")?.checked_sub(1)?;
    let parts: Vec<String> = names[..top].iter().rev().map(|name| name.replace('.', "/")).collect();
    let text = String::from_utf8_lossy(value.get(..header.length as usize)?);
    let words: Vec<&str> = text.trim_end_matches('\0').split_whitespace().collect();
    Some(Content::AnySysctl {
        name: Name::from_escaped(parts.join(".")),
        value: words.join(" ").as_str().into(),
    })
}
