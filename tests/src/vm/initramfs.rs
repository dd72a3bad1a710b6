//! A VM's whole file system: busybox, the tests, the daemon, a few programs and modules.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::Kernel;
use crate::{Run, paths, tools};

/// The programs of which busybox has no version, or a poorer one. `dash` is here because busybox's
/// shell would prefer its own versions.
const PROGRAMS: [&str; 6] = ["dash", "ip", "kmod", "nsenter", "setpriv", "unshare"];
const MODULES: [&str; 15] = [
    "8021q",
    "act_gact",
    "bonding",
    "br_netfilter",
    "bridge",
    "cls_matchall",
    "dummy",
    "ipvlan",
    "sch_ingress",
    "sch_netem",
    "sch_prio",
    "tcp_diag",
    "udp_diag",
    "veth",
    "vrf",
];

/// The programs that write firewall rules and queues. Only the VMs for x86-64 have them.
const FIREWALL_PROGRAMS: [&str; 5] =
    ["ipset", "nft", "tc", "xtables-legacy-multi", "xtables-nft-multi"];

pub fn build(kernel: Kernel, init: &str) -> NamedTempFile {
    let mut archive = Archive::default();
    archive.add_file(Path::new("init"), init.as_bytes());
    if kernel.is_arm64() {
        add_arm64_programs(&mut archive);
    } else {
        add_own_programs(&mut archive);
    }

    let folder = Path::new("lib/modules").join(kernel.release());
    for file in module_files(&kernel.root().join(&folder)) {
        let path = folder.join(file);
        archive.copy(&kernel.root().join(&path), &path);
    }
    archive.finish()
}

fn add_own_programs(archive: &mut Archive) {
    let tests = std::env::current_exe().expect("the test binary");
    archive.copy(&tools::find("busybox"), "bin/busybox");
    let extensions = "usr/lib/x86_64-linux-gnu/xtables";
    for file in
        paths::debian().join(extensions).read_dir().expect("iptables's extensions").flatten()
    {
        archive.copy(&file.path(), Path::new(extensions).join(file.file_name()));
    }
    let programs =
        PROGRAMS.into_iter().chain(FIREWALL_PROGRAMS).map(|name| (name, tools::find(name)));
    let ours = [("tests", tests), ("netdrift", paths::binary())];
    let files = programs.chain(ours).map(|(name, path)| (format!("usr/bin/{name}"), path));
    // Only this extension needs a library that no program does.
    let statistic = format!("{extensions}/libxt_statistic.so");
    for (place, path) in files.chain([(statistic.clone(), paths::debian().join(statistic))]) {
        archive.copy(&path, place);
        for library in libraries(&path) {
            let installed = library.strip_prefix(paths::debian());
            let installed = installed.or(library.strip_prefix("/"));
            archive.copy(&library, installed.expect("an absolute path"));
        }
    }
}

/// Adds the programs for arm64. The daemon is the same binary that the arm64 packages hold.
fn add_arm64_programs(archive: &mut Archive) {
    let root = paths::tools().join("arm64/root");
    let find = |folders: [&str; 2], name: &str| {
        let mut places = folders.into_iter().map(|folder| root.join(folder).join(name));
        places.find(|path| path.is_file()).unwrap_or_else(|| panic!("no {name} for arm64"))
    };
    let program = |name: &str| find(["bin", "usr/bin"], name);
    archive.copy(&program("busybox"), "bin/busybox");
    let ours = ["tests", "netdrift"].map(|name| (name, paths::arm64_programs().join(name)));
    let programs = PROGRAMS.map(|name| (name, program(name))).into_iter().chain(ours);
    let mut left: Vec<(String, PathBuf)> =
        programs.map(|(name, path)| (format!("usr/bin/{name}"), path)).collect();
    while let Some((place, path)) = left.pop() {
        if archive.paths.contains(Path::new(&place)) {
            continue;
        }
        archive.copy(&path, place);
        // `ldd` cannot list the libraries, because it would have to run the program.
        let section = tools::command("readelf").arg("--dynamic").arg(path).succeed().stdout;
        let needed = section.lines().filter(|line| line.contains("(NEEDED)"));
        for name in needed.filter_map(|line| line.split(['[', ']']).nth(1)) {
            let library = find(["lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu"], name);
            left.push((format!("lib/{name}"), library));
        }
    }
}

/// Lists the shared libraries of `program`. For a static one `ldd` fails, and the list is empty.
pub(crate) fn libraries(program: &Path) -> Vec<PathBuf> {
    let listing = tools::command("ldd").arg(program).outcome().stdout;
    let path = |line: &str| Some(line[line.find('/')?..line.rfind(" (")?].into());
    listing.lines().filter_map(path).collect()
}

/// The wanted modules, what they depend on, and the indexes.
fn module_files(folder: &Path) -> Vec<PathBuf> {
    let index = fs::read_to_string(folder.join("modules.dep")).expect("the module index");
    let modules = index.lines().filter(|line| {
        let module = line.split(':').next().unwrap_or_default();
        let is = |name| module.contains(&format!("/{name}.ko"));
        MODULES.iter().any(is) || module.contains("/netfilter/")
    });
    let modules = modules.flat_map(|line| line.split([':', ' ']).filter(|word| !word.is_empty()));
    let entries = folder.read_dir().expect("the modules").flatten();
    let indexes = entries.filter(|entry| entry.path().is_file());
    let indexes = indexes.map(|entry| entry.file_name().into());
    modules.map(PathBuf::from).chain(indexes).collect()
}

/// A cpio archive in the `newc` format.
#[derive(Default)]
struct Archive {
    bytes: Vec<u8>,
    paths: BTreeSet<PathBuf>,
}

impl Archive {
    fn copy(&mut self, source: &Path, path: impl AsRef<Path>) {
        let content = fs::read(source).unwrap_or_else(|e| panic!("{}: {e}", source.display()));
        self.add_file(path.as_ref(), &content);
    }

    fn add_file(&mut self, path: &Path, content: &[u8]) {
        let folders: Vec<_> = path.ancestors().skip(1).collect();
        for folder in folders.into_iter().rev().skip(1) {
            self.add(folder, 0o040_755, &[]);
        }
        self.add(path, 0o100_755, content);
    }

    fn add(&mut self, path: &Path, mode: usize, content: &[u8]) {
        if !self.paths.insert(path.to_owned()) {
            return;
        }
        let name = format!("{}\0", path.display());
        let (inode, links, size) = (self.paths.len(), 1, content.len());
        let fields = [inode, mode, 0, 0, links, 0, size, 0, 0, 0, 0, name.len(), 0];
        let fields = fields.map(|field| format!("{field:08x}")).concat();
        for part in [format!("070701{fields}{name}").as_bytes(), content] {
            self.bytes.extend(part);
            self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        }
    }

    fn finish(mut self) -> NamedTempFile {
        self.add(Path::new("TRAILER!!!"), 0, &[]);
        let mut file = NamedTempFile::new().expect("a temporary file");
        file.write_all(&self.bytes).expect("room for the archive");
        file
    }
}
