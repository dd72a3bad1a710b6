//! A node: network, mount and UTS namespaces of its own, with no uplink.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Outcome, Process, Run, eventually, paths, tools};

/// Keeps the namespaces alive until its input closes, which happens even if the test is killed.
/// It then ends what the test left running in them, such as a server's detached children or a
/// job in a network namespace of its own.
/// The binary is mounted where any user can reach it, which a home folder may not allow.
/// Where the tests run in a container, its copy of `resolv.conf` would fail the daemon's check.
const KEEPER: &str = r#"
set -e
mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /run
if [ -e "$1" ]; then
    mkdir /run/bin
    : > /run/bin/netdrift
    mount --bind "$1" /run/bin/netdrift
fi
umount /etc/resolv.conf 2> /dev/null || true
ip link set lo up
echo ready
set +e
read -r _
for process in /proc/[0-9]*; do
    for kind in net uts; do
        if [ "$process" != /proc/$$ ] && [ "$process/ns/$kind" -ef /proc/$$/ns/$kind ]; then
            kill -KILL "${process#/proc/}" 2> /dev/null
        fi
    done
done
"#;

const TWO_UPLINKS: &str = "
link add wan0 type veth peer name sw0
link add wan1 type veth peer name sw1
link set wan0 up
link set sw0 up
link set wan1 up
link set sw1 up
addr add 192.0.2.10/24 dev wan0
addr add 198.51.100.10/24 dev wan1
addr add 2001:db8:1::10/64 dev wan0 nodad
route add default via 192.0.2.1
";

/// A handle on a node, which lives until the last clone is dropped.
#[derive(Clone)]
pub struct Node(Arc<Namespaces>);

struct Namespaces {
    keeper: Child,
    folder: TempDir,
}

impl Node {
    /// Where a node's processes find the binary under test.
    pub const NETDRIFT: &str = "/run/bin/netdrift";

    /// A node with only `lo`, and with its own `/sys` and `/run`.
    pub fn empty() -> Self {
        tools::assert_declared("ip");
        let folder = tempfile::Builder::new()
            .prefix("netdrift-node-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir()
            .expect("a temporary folder");
        let mut keeper = tools::command("unshare")
            .args(["--net", "--mount", "--uts", "sh", "-c", KEEPER, "keeper"])
            .arg(paths::binary())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .expect("unshare, from util-linux");
        let mut lines = BufReader::new(keeper.stdout.take().expect("a pipe")).lines();
        let node = Self(Arc::new(Namespaces { keeper, folder }));
        let ready = lines.next().is_some();
        assert!(ready, "cannot make namespaces: this needs root");
        node
    }

    /// A node with two veth uplinks, whose far ends are `sw0` and `sw1`:
    /// `wan0` with 192.0.2.10/24, 2001:db8:1::10/64 and the default route via 192.0.2.1,
    /// and `wan1` with 198.51.100.10/24.
    pub fn with_uplinks() -> Self {
        let node = Self::empty();
        node.batch(TWO_UPLINKS);
        node.wait_for_carrier("wan0");
        node.wait_for_carrier("wan1");
        node
    }

    /// The id of the process that holds the namespaces, for use as in `ip link set eth0 netns PID`.
    pub fn pid(&self) -> u32 {
        self.0.keeper.id()
    }

    /// A path in the node's temporary folder, valid inside the node and outside.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.folder.path().join(name)
    }

    /// Translates an absolute path inside the node, with its own mounts, to one that the test can
    /// open.
    pub fn inside(&self, path: impl AsRef<Path>) -> PathBuf {
        format!("/proc/{}/root{}", self.pid(), path.as_ref().display()).into()
    }

    /// Writes a file in the node's temporary folder.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a folder")).expect("a writable folder");
        fs::write(&path, content).expect("a writable file");
        path
    }

    /// Writes an executable shell script in the node's temporary folder.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // A file that this process held open for writing may be busy in a child that another
        // thread forked meanwhile, so a child writes it.
        let path = self.path(name);
        let draft = self.write(&format!("{name}.draft"), format!("#!/bin/sh\n{body}\n"));
        Command::new("sh")
            .args(["-ec", r#"cp "$0" "$1"; chmod 755 "$1"; rm "$0""#])
            .args([&draft, &path])
            .succeed();
        path
    }

    /// Returns a command that runs in the node. `nsenter` replaces itself with the program, so the
    /// child's process id is the program's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        tools::assert_declared(&program);
        let mut command = tools::command("nsenter");
        command
            .args(["--net", "--mount", "--uts", "--target", &self.pid().to_string()])
            .arg(program)
            .stdin(Stdio::null());
        command
    }

    /// Returns a command that runs with this login uid. With `None` it has no login, like a
    /// service.
    pub fn command_as_login(&self, uid: Option<u32>, program: impl AsRef<OsStr>) -> Command {
        let script =
            format!(r#"printf {} > /proc/self/loginuid && exec "$@""#, uid.unwrap_or(u32::MAX));
        let mut command = self.command("sh");
        command.args(["-c", &script, "login"]).arg(program);
        command
    }

    #[track_caller]
    pub fn ip_as_login(&self, uid: Option<u32>, arguments: &str) -> Outcome {
        self.command_as_login(uid, "ip").args(arguments.split_whitespace()).succeed()
    }

    /// `netdrift` with these space-separated arguments.
    pub fn netdrift(&self, arguments: &str) -> Command {
        let mut command = self.command(Self::NETDRIFT);
        command.args(arguments.split_whitespace());
        command
    }

    /// Runs a shell script, which must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Outcome {
        self.command("sh").args(["-ec", script]).succeed()
    }

    /// Runs `ip` with these space-separated arguments, which must succeed.
    #[track_caller]
    pub fn ip(&self, arguments: &str) -> Outcome {
        let words = arguments.split_whitespace();
        self.command("ip").args(words).succeed()
    }

    /// Runs one `ip` command a line, all in one process.
    #[track_caller]
    pub fn batch(&self, lines: impl AsRef<[u8]>) -> Outcome {
        let mut ip = self.command("ip");
        ip.args(["-batch", "-"]).input(lines).succeed()
    }

    /// Returns the path of a link to `ip`, which runs it in a process called `name`.
    pub fn ip_alias(&self, name: &str) -> PathBuf {
        let alias = self.path(name);
        if !alias.exists() {
            symlink(tools::find("ip"), &alias).expect("a writable folder");
        }
        alias
    }

    /// Returns an `ip` that reads commands from its input, in a process called `name`.
    pub fn ip_called(&self, name: &str) -> Command {
        let mut ip = self.command(self.ip_alias(name));
        ip.args(["-batch", "-"]);
        ip
    }

    /// Starts an `ip` called `name`, which runs each line that is written to the pipe.
    pub fn start_ip_called(&self, name: &str) -> (Process, std::io::PipeWriter) {
        let (input, commands) = std::io::pipe().expect("a pipe");
        (self.ip_called(name).stdin(input).start(), commands)
    }

    /// Runs these `ip` commands again and again, with a short pause between rounds, in one process
    /// called `churn`.
    pub fn churn(&self, lines: String) -> Process {
        let (churn, mut feed) = self.start_ip_called("churn");
        // The thread ends when the process does, because its write then fails.
        std::thread::spawn(move || {
            while feed.write_all(lines.as_bytes()).is_ok() {
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        churn
    }

    #[track_caller]
    pub fn ip_json(&self, arguments: &str) -> Vec<Value> {
        let rows = self.ip(&format!("-json {arguments}")).json();
        rows.as_array().expect("ip prints an array").clone()
    }

    /// Waits until `device` is operationally up. The kernel reports that up to a second after the
    /// carrier has come.
    #[track_caller]
    pub fn wait_for_carrier(&self, device: &str) {
        eventually(&format!("carrier on {device}"), || {
            self.ip_json(&format!("link show dev {device}"))[0]["operstate"] == "UP"
        });
    }

    /// Sets a sysctl under `net.`, such as `ipv4/nexthop_compat_mode`. Those belong to the node's
    /// namespace.
    pub fn sysctl(&self, key: &str, value: &str) {
        self.enter(|| fs::write(format!("/proc/sys/net/{key}"), value))
            .unwrap_or_else(|error| panic!("cannot set {key}: {error}"));
    }

    /// Sets a sysctl from a process called `name`. The process fails if the key does not exist.
    pub fn sysctl_called(&self, name: &str, key: &str, value: &str) -> Outcome {
        let alias = self.path("writers").join(name);
        fs::create_dir_all(self.path("writers")).expect("a writable folder");
        if !alias.exists() {
            symlink(tools::find("sh"), &alias).expect("a writable folder");
        }
        self.command(alias).args(["-c", &format!("echo {value} > /proc/sys/net/{key}")]).outcome()
    }

    /// Sets the host name in the node's own UTS namespace.
    pub fn set_host_name(&self, name: &str) {
        self.command("hostname").arg(name).succeed();
    }

    /// Puts an empty folder over `folder`, for this node alone.
    #[track_caller]
    pub fn hide(&self, folder: &str) {
        self.sh(&format!("mount -t tmpfs -o mode=755 tmpfs '{folder}'"));
    }

    /// Keeps this node's writes under a system folder to itself, and adds what the fetched
    /// Debian packages would have installed there.
    #[track_caller]
    pub fn overlay(&self, folder: &str) {
        let fetched = format!("{}{folder}", paths::debian().display());
        self.sh(&format!(
            r#"layer=$(mktemp -d -p /run); mkdir -m 755 $layer/upper $layer/work
            lower='{folder}'; if [ -d '{fetched}' ]; then lower="$lower:{fetched}"; fi
            mount -t overlay -o "lowerdir=$lower,upperdir=$layer/upper,workdir=$layer/work" \
                overlay '{folder}'"#
        ));
    }

    /// Runs `work` on a thread in the node's network namespace. Sockets made there stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(format!("/proc/{}/ns/net", self.pid())).expect("a live node");
        let inside = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
                .expect("the right to enter a namespace");
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// What `netdrift snapshot --json` prints here, with no config.
    #[track_caller]
    pub fn snapshot(&self) -> Value {
        let mut snapshot = self.netdrift("snapshot --json --config");
        snapshot.arg(self.write("empty.toml", "")).succeed().json()
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        // Waiting closes the keeper's input first.
        let _ = self.keeper.wait();
    }
}
