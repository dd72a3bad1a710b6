//! The container image's recipe, built by a real Docker daemon. Nothing is run in a container.

use netdrift_tests::paths::TestPackages::Native;
use netdrift_tests::peers::{DOCKER_HOST, dockerd};
use netdrift_tests::vm::debian_archive;
use netdrift_tests::{Node, Run, Signal, eventually, paths, tools};

#[test]
fn the_image_builds_and_its_entry_point_runs_in_its_files() {
    let (base, context) = (debian_archive(), Native.folder().join("tree"));
    let node = Node::with_uplinks();
    let mut dockerd = dockerd(&node, &["--bridge=none"]);
    let docker = |arguments: &str| {
        let mut docker = node.command(tools::find("docker"));
        docker.arg(DOCKER_HOST).args(arguments.split(' '));
        docker.env("DOCKER_CONFIG", node.path("docker")).env("DOCKER_BUILDKIT", "0");
        docker
    };
    eventually("dockerd", || docker("version").outcome().code == Some(0));

    // No registry is in reach, so a minimal Debian 12 takes the base image's name.
    docker("import").arg(base).arg("debian:bookworm-slim").succeed();
    let recipe = paths::workspace().join("deploy/kubernetes/Dockerfile");
    docker("build --tag netdrift --file").args([recipe, context]).succeed();

    let container = docker("create --name netdrift netdrift").succeed().stdout;
    let container = docker("container inspect").arg(container.trim()).succeed().json();
    docker("export --output /run/image.tar netdrift").succeed();
    node.sh("mkdir /run/image; tar -xf /run/image.tar -C /run/image");
    let snapshot = node
        .command("chroot")
        .args(["/run/image", container[0]["Path"].as_str().unwrap(), "snapshot", "--json"])
        .succeed()
        .json();
    assert_eq!(snapshot["egress"]["ipv4"]["source"], "192.0.2.10");
    dockerd.end(Signal::TERM);
}
