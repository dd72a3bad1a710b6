//! What a client of the control socket may do.

use std::io;

use rustix::process::{getegid, geteuid};
use tokio::net::UnixStream;

use crate::kernel::sys;
use crate::model::attribution::actor::{Actor, ActorKind};

/// Each may do all that those before it may.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Sees the status.
    Anyone,
    /// Of the daemon's group: reads the history.
    Member,
    /// The daemon's user: accepts.
    Owner,
    Root,
}

pub(super) struct Peer {
    pub(super) role: Role,
    uid: u32,
    pid: Option<u32>,
}

impl Peer {
    pub(super) fn identify(stream: &UnixStream) -> io::Result<Self> {
        let (peer, group) = (stream.peer_cred()?, getegid().as_raw());
        let has_group = || sys::peer_groups(stream).is_ok_and(|groups| groups.contains(&group));
        let role = match peer.uid() {
            0 => Role::Root,
            uid if uid == geteuid().as_raw() => Role::Owner,
            _ if peer.gid() == group || has_group() => Role::Member,
            _ => Role::Anyone,
        };
        let pid = peer.pid().and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid != 0);
        Ok(Self { role, uid: peer.uid(), pid })
    }

    /// The kernel's word on the pid and the user counts over the client's own.
    pub(super) fn actor(&self, described: Actor) -> Actor {
        Actor {
            kind: ActorKind::Process,
            pid: self.pid,
            parent_pid: None,
            uid: Some(self.uid),
            ..described
        }
    }
}
