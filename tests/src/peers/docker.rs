use crate::{Node, Process, Run, tools};

pub const DOCKER_HOST: &str = "--host=unix:///run/docker.sock";

/// Starts a Docker daemon that keeps to the node. It writes no firewall rules unless one of
/// `options` is `--iptables`.
pub fn dockerd(node: &Node, options: &[&str]) -> Process {
    // It writes a key under /etc and plugins under /opt, and only looks at the cgroups.
    if !node.inside("/sys/fs/cgroup/cgroup.procs").exists() {
        node.overlay("/etc");
        node.hide("/opt");
        node.sh("mount -t cgroup2 -o ro cgroup2 /sys/fs/cgroup");
    }
    // A rootless runc starts a container that asks for no cgroup of its own.
    let script = format!(
        r#"[ ! -e config.json ] || sed -i 's/"cgroupsPath":"[^"]*"/"cgroupsPath":""/' config.json
        exec '{}' --rootless=true "$@""#,
        tools::find("runc").display()
    );
    let runc = node.script("runc", &script);
    node.command(tools::find("dockerd"))
        .args(["--storage-driver=vfs", "--iptables=false"])
        .args(options)
        .args([format!("--add-runtime=plain={}", runc.display()), "--default-runtime=plain".into()])
        .args([DOCKER_HOST, "--data-root=/run/docker-data"])
        .arg("--config-file")
        .arg(node.write("docker.json", "{}"))
        .start()
}
