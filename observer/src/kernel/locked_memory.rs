//! Before Linux 5.11, eBPF maps count against the limit on locked memory when they are made.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Runs `attach` under the highest limit that this process may have. That is none, if it can be:
/// the kernel counts all of a user's maps together, and root's may include a CNI plugin's.
pub fn with_most<T>(attach: impl FnOnce() -> T) -> T {
    let own = getrlimit(Resource::Memlock);
    let set =
        |most: Option<u64>| setrlimit(Resource::Memlock, Rlimit { current: most, maximum: most });
    // If the limit stays too low, the attempt fails and says so.
    let _ = set(None).or_else(|_| set(own.maximum));
    let attached = attach();
    // Actions inherit it.
    let _ = setrlimit(Resource::Memlock, own);
    attached
}

/// The limit in bytes, if this kernel counts maps against it.
pub fn limit_on_maps() -> Option<u64> {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let numbers: Vec<u32> =
        release.split('.').map_while(|part| part.parse().ok()).take(2).collect();
    getrlimit(Resource::Memlock).current.filter(|_| numbers[..] < [5, 11][..])
}
