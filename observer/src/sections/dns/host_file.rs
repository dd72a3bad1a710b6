//! Reads the host's files. In a container they are under a mount such as `/host`.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use procfs::process::Process;
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use crate::kernel::file_watch::FileWatch;

const MAX_BYTES: u64 = 64 * 1024;
/// The kernel follows this many symlinks in one path.
const MAX_SYMLINKS: usize = 40;

/// A file as the host's programs find it.
pub(super) struct HostFile {
    /// The path at the end of all symlinks.
    pub(super) path: PathBuf,
    pub(super) content: Vec<u8>,
    /// Why programs cannot read the file, in words that follow its name.
    pub(super) obstacle: Option<&'static str>,
}

impl HostFile {
    fn unreadable(path: PathBuf, why: &'static str) -> Self {
        Self { path, content: Vec::new(), obstacle: Some(why) }
    }
}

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

    /// Reads the file that the config names.
    pub(super) fn read_configured(&self, file: &Path) -> Result<HostFile> {
        ensure!(
            file != self.usual || !is_container_copy(file),
            "it is a container's own copy; mount the host's /etc at /host/etc and set \
             watch.resolv_conf = \"/host/etc/resolv.conf\", or add \"dns\" to ignore.sections"
        );
        self.follow(file.to_owned(), file == self.under_root(self.usual))
    }

    /// Reads a file by the path that it has on the host.
    pub(super) fn read(&self, file: &Path) -> Result<HostFile> {
        self.follow(self.under_root(file), false)
    }

    fn under_root(&self, file: &Path) -> PathBuf {
        match file.starts_with(&self.root) {
            true => file.to_owned(),
            false => self.root.join(relative(file)),
        }
    }

    /// Reads a file, resolving symlinks inside the host's root. Any of the symlinks can be
    /// replaced, so each is watched. `is_for_all` says that the programs of every user read the file.
    fn follow(&self, mut file: PathBuf, is_for_all: bool) -> Result<HostFile> {
        for _ in 0..=MAX_SYMLINKS {
            let Some((link, target)) = self.first_link(&file) else {
                self.watch.add(&file);
                return self.content(file, is_for_all);
            };
            self.watch.add(link);
            let mut resolved = match target.is_absolute() {
                true => self.under_root(&target),
                false => resolve_relative(link, &target),
            };
            resolved.extend(file.strip_prefix(link)?);
            file = resolved;
        }
        Ok(HostFile::unreadable(file, "leads through too many links"))
    }

    /// The first part of the path that is a symlink, and its target. Under a mounted root the
    /// folders count too, since the kernel would follow a link such as resolvconf's
    /// `/etc/resolvconf/run` into the container's own files.
    fn first_link<'p>(&self, path: &'p Path) -> Option<(&'p Path, PathBuf)> {
        let is_mounted = self.root != Path::new("/");
        let is_ours = |part: &&Path| *part == path || (is_mounted && *part != self.root);
        let parts: Vec<&Path> = path.ancestors().take_while(is_ours).collect();
        parts.into_iter().rev().find_map(|part| match fs::read_link(part) {
            Ok(target) => Some((part, target)),
            // Every host has this link, and a container does not mount `/var` for its sake.
            Err(_) if part == self.root.join("var/run") && !part.exists() => {
                Some((part, "/run".into()))
            }
            Err(_) => None,
        })
    }

    fn content(&self, path: PathBuf, is_for_all: bool) -> Result<HostFile> {
        let metadata = match fs::metadata(&path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                let folder = path.parent().unwrap_or(&path);
                let is_visible = self.root == Path::new("/") || folder.exists();
                ensure!(
                    is_visible,
                    "it leads to the host's {}, which is not mounted",
                    folder.display()
                );
                return Ok(HostFile::unreadable(path, "does not exist"));
            }
            metadata => metadata?,
        };
        if metadata.is_dir() {
            return Ok(HostFile::unreadable(path, "is a folder"));
        }
        let is_stale = metadata.nlink() == 0 && is_mount_point(&path);
        ensure!(!is_stale, "the host has replaced it; mount its folder, and not the file alone");
        // The mode decides, so that the answer does not depend on the user that netdrift runs as.
        let obstacle = (is_for_all && metadata.mode() & libc::S_IROTH == 0)
            .then_some("is not readable by all, so most users' programs ignore it");
        let mut content: Vec<u8> = Vec::new();
        // Without `O_NONBLOCK`, opening a pipe would wait for a writer.
        match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && obstacle.is_some() => {}
            file => _ = file?.take(MAX_BYTES + 1).read_to_end(&mut content)?,
        }
        ensure!(content.len() as u64 <= MAX_BYTES, "it is larger than the limit of 64 KiB");
        Ok(HostFile { path, content, obstacle })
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
