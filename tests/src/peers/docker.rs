use crate::{Node, Process, Run, tools};

pub const DOCKER_HOST: &str = "--host=unix:///run/docker.sock";

/// Starts a Docker daemon that keeps to the node. `bridge` is its option for `docker0`.
pub fn dockerd(node: &Node, bridge: &str) -> Process {
    // It writes a key under /etc and plugins under /opt, and only looks at the cgroups.
    node.overlay("/etc");
    node.hide("/opt");
    node.sh("mount -t cgroup2 -o ro cgroup2 /sys/fs/cgroup");
    node.command(tools::find("dockerd"))
        .args(["--storage-driver=vfs", "--iptables=false", bridge])
        .args([DOCKER_HOST, "--data-root=/run/docker-data"])
        .arg("--config-file")
        .arg(node.write("docker.json", "{}"))
        .start()
}
