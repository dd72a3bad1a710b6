//! Identifies a client of the control socket, and decides what it may do.

use std::io;

use rustix::process::{getegid, geteuid};
use tokio::net::UnixStream;

use crate::kernel::sys;
use crate::model::attribution::actor::{Actor, ActorDetails, ActorKind};

/// How far a client is trusted. Each role may do all that the roles before it may.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Any local user may see the status.
    Anyone,
    /// A member of the daemon's group may also read the history.
    Member,
    /// The daemon's own user may also accept drift.
    Owner,
    Root,
}

pub(super) struct Peer {
    pub(super) role: Role,
    pub(super) uid: u32,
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

    /// Returns the client as an actor. `described` is what the client says of itself, but the pid
    /// and the uid are taken from the kernel.
    pub(super) fn actor(&self, described: Actor) -> Actor {
        Actor::from(ActorDetails {
            kind: ActorKind::Process,
            pid: self.pid,
            parent_pid: None,
            uid: Some(self.uid),
            ..described.details()
        })
    }
}
