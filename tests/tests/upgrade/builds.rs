//! Chooses the `netdrift` that a node runs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use netdrift_tests::{Daemon, Node, Run, paths};

use super::release;

#[derive(Clone, Copy, Debug)]
pub enum Build {
    Release,
    Present,
}

impl Build {
    /// From now on the node's commands and daemons are this build.
    pub fn install(self, node: &Node) {
        node.command("mount").arg("--bind").arg(self.binary()).arg(Node::NETDRIFT).succeed();
    }

    /// An empty node with this build.
    pub fn node(self) -> Node {
        let node = Node::empty();
        self.install(&node);
        node
    }

    /// A build that is compared with itself by mistake would pass every test.
    #[track_caller]
    pub fn assert_runs(self, daemon: &Daemon) {
        let identity = |path: &Path| fs::metadata(path).map(|f| (f.dev(), f.ino())).unwrap();
        let running = PathBuf::from(format!("/proc/{}/exe", daemon.process.pid()));
        assert_eq!(identity(&running), identity(&self.binary()), "the daemon is not {self:?}");
    }

    fn binary(self) -> PathBuf {
        match self {
            Self::Release => release::binary().to_owned(),
            Self::Present => paths::binary(),
        }
    }
}

/// Stops the release, and starts the present build with the same flags, config and state.
#[track_caller]
pub fn upgrade(daemon: &mut Daemon) {
    Build::Release.assert_runs(daemon);
    daemon.stop();
    Build::Present.install(daemon.node());
    daemon.restart();
    Build::Present.assert_runs(daemon);
}
