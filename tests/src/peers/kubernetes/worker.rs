//! containerd and a kubelet. A kubelet sets global sysctls and cgroups, so it runs only in a VM.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{ControlPlane, images};
use crate::vm::{LINUX_5_10, System};
use crate::{paths, tools};

/// An image that only sleeps, unless a pod gives it a command.
pub const BUSYBOX_IMAGE: &str = "localhost/busybox:1";

const CONTAINERD: &str = r#"
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:1"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true}
"#;

/// Boots `node-1`, with `address` in a /24 as its `--node-ip`, and with the chart's image. It has no
/// CNI plugin, so only pods on the host's network start. `before_kubelet` is a script, which
/// finds the binary under test at `/root/netdrift`.
pub fn boot_worker(plane: &ControlPlane, address: &str, before_kubelet: &str) -> System {
    let prepare = |root: &Path| add_files(plane, root);
    let mut system = System::boot_on(&plane.switch, LINUX_5_10, &["containerd"], prepare);
    let device = System::DEVICE;
    system.sh(&format!(
        "ip link set {device} up
         ip addr add {address}/24 dev {device}
         ip route add default via {}
         for image in /root/*.tar; do ctr --namespace k8s.io images import $image; done
         {before_kubelet}
         systemd-run --unit kubelet /root/kubelet --config /root/kubelet.json \
             --kubeconfig /root/kubeconfig --hostname-override node-1 --node-ip {address}",
        ControlPlane::ADDRESS
    ));
    system
}

fn add_files(plane: &ControlPlane, root: &Path) {
    let home = root.join("root");
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "systemd",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "makeIPTablesUtilChains": false,
        "syncFrequency": "10s",
    });
    for (file, text) in [
        (home.join("kubelet.json"), kubelet.to_string()),
        (home.join("kubeconfig"), plane.kubeconfig("kubelet", "ca.crt")),
        (root.join("etc/containerd/config.toml"), CONTAINERD.to_owned()),
        (root.join("etc/hosts"), "127.0.0.1 localhost\n".to_owned()),
        (root.join("etc/resolv.conf"), "nameserver 192.0.2.53\n".to_owned()),
    ] {
        fs::write(file, text).expect("a writable root");
    }
    fs::copy(plane.authority_file(), home.join("ca.crt")).expect("a writable root");
    fs::copy(tools::find("kubelet"), home.join("kubelet")).expect("a writable root");
    let netdrift = concat!("localhost/netdrift:", env!("CARGO_PKG_VERSION"));
    let (binary, busybox) = (paths::binary(), tools::find("busybox"));
    fs::copy(&binary, home.join("netdrift")).expect("a writable root");
    images::save(netdrift, &[&binary, &busybox], &[], &home.join("netdrift.tar"));
    images::save(BUSYBOX_IMAGE, &[&busybox], &["sleep", "86400"], &home.join("busybox.tar"));
}
