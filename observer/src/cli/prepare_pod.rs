//! `netdrift prepare-pod` lets the DaemonSet's container run as another user than root. The pod's
//! init container runs it, as root.
//!
//! Whoever may `kubectl exec` gets the container's user, and root needs no capability to read a
//! host's keys. But Kubernetes gives capabilities to no other user, unless the program's file has
//! them. So the container runs a copy of netdrift that does, and a shell in it gets none.

use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use rustix::fs::{XattrFlags, setxattr};
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::options::StateOption;
use super::outcome::Outcome;
use crate::kernel::sys::confined;

/// What the daemon needs to attach its hooks, to listen to ARP and to start the firewall's child. It gets those that the container has too.
const CAPABILITIES: CapabilitySet = CapabilitySet::BPF
    .union(CapabilitySet::PERFMON)
    .union(CapabilitySet::SYSLOG)
    .union(CapabilitySet::SYS_RESOURCE)
    .union(CapabilitySet::NET_RAW)
    .union(confined::CAPABILITIES);
/// The first word of a file's capabilities, which is the revision of their format. It lacks the flag
/// that makes them effective at once, since a program with that flag does not start unless it gets
/// them all.
const REVISION_2: u32 = 0x0200_0000;

#[derive(clap::Args)]
pub struct Options {
    /// The user and group that get the state folder
    #[arg(long, value_name = "ID")]
    user: u32,
    /// Where to put the copy of netdrift
    #[arg(long, value_name = "FILE")]
    copy: PathBuf,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Options { user, copy, state }: &Options) -> Result<Outcome> {
    give(&state.state_dir, *user)
        .with_context(|| format!("cannot give {} to user {user}", state.state_dir.display()))?;
    copy_with_capabilities(copy)
        .with_context(|| format!("cannot copy netdrift to {}", copy.display()))?;
    Ok(Outcome::Fine)
}

/// Changes the owner of a folder and all that is in it. No link is followed, since the user may have
/// made it.
fn give(path: &Path, user: u32) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| give(&entry?.path(), user))?;
    }
    lchown(path, Some(user), Some(user))
}

fn copy_with_capabilities(copy: &Path) -> io::Result<()> {
    fs::copy(env::current_exe()?, copy)?;
    // The words are the permitted and the inheritable set, first the low halves and then the high.
    let bits = CAPABILITIES.bits();
    let words: [u32; 5] = [REVISION_2, bits as u32, 0, (bits >> 32) as u32, 0];
    let value = words.map(u32::to_le_bytes).concat();
    Ok(setxattr(copy, "security.capability", &value, XattrFlags::empty())?)
}

/// Makes the capabilities that the copy has been permitted effective. For any other process they
/// already are. But unless root runs netdrift, only the firewall's child uses those that are meant
/// for it, so no command lets its user change the network or read another's files.
pub fn use_capabilities() {
    let for_child =
        if geteuid().is_root() { CapabilitySet::empty() } else { confined::CAPABILITIES };
    // If this fails, so does attaching the hooks, which says what is missing.
    let _ = capabilities(None).and_then(|held| {
        set_capabilities(None, CapabilitySets { effective: held.permitted - for_child, ..held })
    });
}
