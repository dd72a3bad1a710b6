//! Names the unit, pod or container that a socket belongs to. The kernel gives only the id of its cgroup,
//! which is the inode of that cgroup's folder. The cgroups also show whether a container still runs.

use std::cell::OnceCell;
use std::collections::{HashMap, VecDeque};
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use procfs::process::Process;

use super::pods;
use crate::model::attribution::actor::{Actor, ActorDetails};
use crate::model::network::name::Name;

/// The most cgroups that are searched. The outer ones come first.
const MAX_CGROUPS: usize = 20_000;

/// The cgroups at one time. They are listed only once a name is asked for.
#[derive(Default)]
pub struct Cgroups(OnceCell<HashMap<u64, PathBuf>>);

impl Cgroups {
    pub fn owner_of(&self, id: u64) -> Option<Name> {
        let ActorDetails { unit, container, pod_uid, .. } =
            actor_in(self.0.get_or_init(list).get(&id)?).details();
        pod_uid.and_then(|uid| pods::name_now(&uid).ok()?).or(container).or(unit)
    }

    /// Whether the container has no process left. The answer is no if the node's cgroups are out of
    /// sight, or are too many to list.
    pub fn has_ended(&self, container: &Name) -> bool {
        let folders = self.0.get_or_init(list);
        let runs = |folder: &PathBuf| {
            actor_in(folder).container.as_ref() == Some(container)
                && fs::read_to_string(folder.join("cgroup.events"))
                    .is_ok_and(|events| events.contains("populated 1"))
        };
        (1..MAX_CGROUPS).contains(&folders.len()) && !folders.values().any(runs)
    }
}

fn actor_in(folder: &Path) -> Actor {
    let names: Vec<Name> =
        folder.iter().rev().map(|name| Name::from_bytes(name.as_encoded_bytes())).collect();
    Actor::default().in_cgroup(&names)
}

fn list() -> HashMap<u64, PathBuf> {
    let mounts = Process::myself().and_then(|myself| myself.mountinfo()).into_iter().flatten();
    let mut waiting: VecDeque<PathBuf> =
        mounts.filter(|mount| mount.fs_type == "cgroup2").map(|mount| mount.mount_point).collect();
    let mut folders: HashMap<u64, PathBuf> = HashMap::new();
    while let Some(parent) = waiting.pop_front().filter(|_| folders.len() < MAX_CGROUPS) {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && folders.insert(entry.ino(), entry.path()).is_none()
            {
                waiting.push_back(entry.path());
            }
        }
    }
    folders
}
