//! Handles the limit on locked memory, which eBPF maps count against before Linux 5.11.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Runs `attach` with the limit removed, or else raised as far as this process may. No fixed limit
/// is sure to be enough: the kernel counts all of a user's maps together, and root's maps may
/// include a CNI plugin's.
pub fn with_max_limit<T>(attach: impl FnOnce() -> T) -> T {
    let original = getrlimit(Resource::Memlock);
    let set = |limit: Option<u64>| {
        setrlimit(Resource::Memlock, Rlimit { current: limit, maximum: limit })
    };
    // If the limit stays too low, the attempt fails and says so.
    let _ = set(None).or_else(|_| set(original.maximum));
    let attached = attach();
    // Restore the limit, because the commands that actions run inherit it.
    let _ = setrlimit(Resource::Memlock, original);
    attached
}

/// The limit on locked memory in bytes, if there is one and this kernel counts maps against it.
pub fn limit_on_maps() -> Option<u64> {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let numbers: Vec<u32> =
        release.split('.').map_while(|part| part.parse().ok()).take(2).collect();
    getrlimit(Resource::Memlock).current.filter(|_| numbers[..] < [5, 11][..])
}
