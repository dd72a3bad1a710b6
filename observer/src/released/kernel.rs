//! What was under `kernel`.

pub mod host {
    use std::collections::BTreeSet;
    use std::path::PathBuf;

    pub use crate::collectors::bridge::BridgeProbe;
    use crate::collectors::cni::plugins_in;
    pub use crate::kernel::clock::{boot_time, uptime};
    pub use crate::kernel::machine::{machine, may_be_same_machine};
    pub use crate::kernel::modules::{ModuleState, module_state};
    use crate::model::network::name::Name;

    /// Passes over folders that cannot be read.
    pub fn cni_plugins(folders: &[PathBuf]) -> BTreeSet<Name> {
        folders.iter().filter_map(|folder| plugins_in(folder).ok()).flatten().collect()
    }
}

pub mod reader {
    pub use crate::kernel::dump::Reading;
    pub use crate::reader::Reader;
}
