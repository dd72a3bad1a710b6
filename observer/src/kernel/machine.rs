//! Identifies this machine, so that state copied from another machine is recognised.

use std::fs;
use std::path::Path;

use crate::model::facts::fingerprint::short_digest;
use crate::model::network::name::Name;

pub const ID_FILE: &str = "/etc/machine-id";

/// A digest of the machine id in `id_file`. The digest tells machines apart without giving away the
/// id, which is meant to stay private.
pub fn id_digest(id_file: &Path) -> Option<String> {
    let id = fs::read_to_string(id_file).ok()?;
    let id = id.trim();
    (!id.is_empty() && id != "uninitialized")
        .then(|| short_digest([format!("netdrift machine {id}")]))
}

/// False only if both ids are known and differ. A container may have no machine id.
pub fn may_be_same_machine(stored: Option<&String>, present: Option<&String>) -> bool {
    stored.zip(present).is_none_or(|(stored, present)| stored == present)
}

/// A value that is new at each boot.
pub fn boot_id() -> Name {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

pub fn host_name() -> Name {
    Name::from_bytes(rustix::system::uname().nodename().to_bytes())
}
