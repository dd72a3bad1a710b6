//! The state folder. `docs/architecture.md` describes its files.

pub mod baseline;
mod file;
pub(crate) mod findings;
pub mod history;
mod network;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use self::file::Loaded;
use crate::model::words::words;
#[doc(hidden)]
pub use crate::released::store::memory;

words! {
    StoredFile { Baseline = "baseline", Findings = "findings", History = "history" }
}

/// A state folder that this process alone uses.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let unwritable = || format!("cannot write to the state folder {}", path.display());
        DirBuilder::new().recursive(true).mode(0o750).create(path).with_context(unwritable)?;
        let lock = file::private()
            .create(true)
            .append(true)
            .open(path.join("lock"))
            .with_context(unwritable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another netdrift is using the state folder {}", path.display())
            }
            locked => locked
                .with_context(|| format!("cannot lock the state folder {}", path.display()))?,
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// For after the capabilities are gone, when even root needs the folder's permission.
    pub fn check_writable(&self) -> Result<()> {
        let probe = self.path.join("lock.probe");
        match File::create(&probe).and_then(|_| fs::remove_file(&probe)) {
            // A full disk passes, and is reported while serving.
            Err(error)
                if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                Err(error).with_context(|| {
                    let user = rustix::process::geteuid().as_raw();
                    format!(
                        "cannot write to the state folder {} as user {user} without capabilities",
                        self.path.display()
                    )
                })
            }
            _ => Ok(()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::scope::Scope;

    /// These files were written by a real daemon. They must never be edited, and always open.
    #[test]
    fn a_state_folder_of_format_1_opens_whole() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/format-1");
        let Loaded::Found((accepted, _)) = baseline::load(&folder) else {
            panic!("the baseline does not open")
        };
        let scope = Scope { watched_routes: accepted.watched_routes.clone(), ..Scope::default() };
        assert_eq!(accepted.under(&scope).1, "v1:cfc1fa626bd29e10");

        let Loaded::Found(memory) = findings::load(&folder) else {
            panic!("the findings do not open")
        };
        assert_eq!(
            (memory.findings[0].subject.as_str(), memory.findings[0].actor.label()),
            ("wan0 mtu", "ip")
        );

        let entries = history::History::in_folder(&folder).cursor().next_batch().unwrap();
        let values: Vec<&str> = entries.iter().map(|entry| entry.value.as_str()).collect();
        assert_eq!(values, ["mtu 1400", "192.0.2.100/32", "192.0.2.100/32"]);
    }

    #[test]
    fn a_baseline_of_format_1_loses_nothing_on_its_way_to_format_2() {
        let json = |folder: &Path| -> serde_json::Value {
            fs::read_to_string(folder.join("baseline.json")).unwrap().parse().unwrap()
        };
        let (old_folder, new_folder) = (fixture(1), tempfile::tempdir().unwrap());
        let Loaded::Found((old, machine)) = baseline::load(&old_folder) else {
            panic!("it does not open")
        };
        baseline::save(new_folder.path(), &old, machine.as_deref(), false).unwrap();
        assert_eq!(baseline::load(new_folder.path()), Loaded::Found((old, machine)));

        let (old, new) = (json(&old_folder), json(new_folder.path()));
        for field in
            ["machine", "state", "taken", "watched_routes", "links", "addresses", "routes", "rules"]
        {
            assert!(!old[field].is_null() && new[field] == old[field], "{field}");
        }
        assert_eq!(new["format"], 2);
        assert_eq!(new["sections"]["cni"]["places"], old["cni_paths"]);
        assert_eq!(new["sections"]["bridge"]["facts"]["support"]["detail"], old["host"]["bridge"]);
    }

    fn fixture(format: u32) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/store/format-{format}"))
    }
}
