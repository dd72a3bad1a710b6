//! Reads the host's files. In a container they are under a mount such as `/host`.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use procfs::process::Process;
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use crate::kernel::file_watch::FileWatch;

const MAX_BYTES: u64 = 64 * 1024;
const MAX_SYMLINKS: usize = 16;

pub(super) struct HostFiles<'a> {
    /// Where the host's `/` is mounted.
    root: PathBuf,
    /// The file's usual path on a host, such as `/etc/resolv.conf`.
    usual: &'a Path,
    watch: &'a FileWatch,
}

impl<'a> HostFiles<'a> {
    /// Infers the host's root from `file`. For example, `/host/etc/resolv.conf` is the `usual` file
    /// of a host that is mounted at `/host`.
    pub(super) fn for_file(file: &Path, usual: &'a Path, watch: &'a FileWatch) -> Self {
        let is_root = |root: &&Path| root.join(relative(usual)) == file;
        let root = file.ancestors().find(is_root).unwrap_or(Path::new("/")).to_owned();
        Self { root, usual, watch }
    }

    /// Reads the file that the config names. Returns `None` if it does not exist.
    pub(super) fn read_configured(&self, file: &Path) -> Result<Option<String>> {
        ensure!(
            file != self.usual || !is_container_copy(file),
            "it is a container's own copy; mount the host's /etc at /host/etc and set \
             watch.resolv_conf = \"/host/etc/resolv.conf\", or add \"dns\" to ignore.sections"
        );
        self.follow(file.to_owned())
    }

    /// Reads a file by the path that it has on the host. Returns `None` if it does not exist.
    pub(super) fn read(&self, file: &Path) -> Result<Option<String>> {
        self.follow(self.under_root(file))
    }

    fn under_root(&self, file: &Path) -> PathBuf {
        match file.starts_with(&self.root) {
            true => file.to_owned(),
            false => self.root.join(relative(file)),
        }
    }

    /// Reads a file, resolving symlinks inside the host's root. Any of the symlinks can be
    /// replaced, so each is watched.
    fn follow(&self, mut file: PathBuf) -> Result<Option<String>> {
        for _ in 0..MAX_SYMLINKS {
            self.watch.add(&file);
            file = match fs::read_link(&file) {
                Ok(target) if target.is_absolute() => self.under_root(&target),
                Ok(target) => resolve_relative(&file, &target),
                Err(_) => return self.content(&file),
            };
        }
        bail!("it leads through more than {MAX_SYMLINKS} links")
    }

    fn content(&self, path: &Path) -> Result<Option<String>> {
        // Without `O_NONBLOCK`, opening a pipe would wait for a writer.
        let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let folder = path.parent().unwrap_or(path);
                let is_visible = self.root == Path::new("/") || folder.exists();
                ensure!(
                    is_visible,
                    "it leads to the host's {}, which is not mounted",
                    folder.display()
                );
                return Ok(None);
            }
            file => file?,
        };
        let is_stale = file.metadata()?.nlink() == 0 && is_mount_point(path);
        ensure!(!is_stale, "the host has replaced it; mount its folder, and not the file alone");
        let mut bytes: Vec<u8> = Vec::new();
        file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than the limit of 64 KiB");
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

/// The path that a relative symlink leads to. `..` is resolved as text, since a mount of `/etc`
/// alone does not have the host's parent folder above it.
fn resolve_relative(link: &Path, target: &Path) -> PathBuf {
    let mut path = link.parent().unwrap_or(link).to_owned();
    for part in target.components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}

fn is_mount_point(path: &Path) -> bool {
    let status = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    status.is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Whether a container runtime has mounted its copy over the file. `ip netns exec` also mounts a
/// file there, but that is the namespace's real one.
fn is_container_copy(file: &Path) -> bool {
    let is_from_netns = || {
        let mut mounts =
            Process::myself().and_then(|process| process.mountinfo()).into_iter().flatten();
        mounts.any(|mount| mount.mount_point == file && mount.root.contains("/netns/"))
    };
    is_mount_point(file) && !is_from_netns()
}
