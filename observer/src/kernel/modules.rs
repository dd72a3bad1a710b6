//! Finds out whether a kernel module is available, without loading it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

pub const LOADED_MODULES: &str = "/proc/modules";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModuleState {
    /// The module is loaded, or built into the kernel.
    Loaded,
    Loadable,
    /// The module is not in the index of installed modules, or loading modules is disabled.
    Unlisted,
}

pub fn module_state(module: &str) -> ModuleState {
    let folder = index_folder();
    let lists = |index: &str| any_line(&folder.join(index), |line| names_module(line, module));
    let loading_is_off =
        || fs::read("/proc/sys/kernel/modules_disabled").is_ok_and(|text| text.starts_with(b"1"));
    if any_line(Path::new(LOADED_MODULES), |line| line.split(' ').next() == Some(module))
        || lists("modules.builtin")
    {
        ModuleState::Loaded
    } else if lists("modules.dep") && !loading_is_off() {
        ModuleState::Loadable
    } else {
        ModuleState::Unlisted
    }
}

/// Whether the module is loaded now. A built-in one counts only if it has parameters.
pub fn is_loaded(module: &str) -> bool {
    Path::new("/sys/module").join(module).exists()
}

/// The folder with the running kernel's module indexes, such as `modules.dep`.
pub fn index_folder() -> PathBuf {
    Path::new("/lib/modules").join(rustix::system::uname().release().to_string_lossy().as_ref())
}

pub fn any_line(path: &Path, matches: impl Fn(&str) -> bool) -> bool {
    File::open(path).is_ok_and(|file| {
        BufReader::new(file).lines().map_while(Result::ok).any(|line| matches(&line))
    })
}

/// An index line starts with the module's path, compressed or not; its dependencies follow a colon.
fn names_module(line: &str, module: &str) -> bool {
    let file = line.split(':').next().and_then(|path| path.rsplit('/').next());
    matches!(
        file.and_then(|file| file.strip_prefix(module)),
        Some(".ko" | ".ko.xz" | ".ko.zst" | ".ko.gz")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_line_names_only_its_own_module() {
        for suffix in ["", ".xz", ".zst", ".gz"] {
            assert!(names_module(
                &format!("kernel/net/bridge/bridge.ko{suffix}: kernel/net/802/stp.ko"),
                "bridge"
            ));
        }
        assert!(!names_module(
            "kernel/net/bridge/br_netfilter.ko: kernel/net/bridge/bridge.ko",
            "bridge"
        ));
        assert!(!names_module("kernel/net/bridge/netfilter/nf_conntrack_bridge.ko:", "bridge"));
    }
}
