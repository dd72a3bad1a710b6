//! Names and log lines stay readable.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use netdrift_tests::{Daemon, Node, Run, eventually};

const INVISIBLE: [char; 3] = ['\u{61c}', '\u{2060}', '\u{feff}'];

#[test]
fn invisible_characters_are_escaped_everywhere_and_in_what_was_stored_raw() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).events("ebpf").start();
    // The kernel takes a byte of U+2060 for a space, and refuses it in a link's name.
    let (name, escaped) = ("x\u{61c}\u{feff}", r"x\xd8\x9c\xef\xbb\xbf");
    node.ip_called("i\u{2060}p").input(format!("link add {name} type bridge")).succeed();
    assert_eq!(daemon.wait_for_finding("link_added", escaped)["actor"]["comm"], r"i\xe2\x81\xa0p");
    daemon.accept();
    node.ip(&format!("link set {name} mtu 1400 up"));
    daemon.wait_for_entry("link", "changed", "state up");
    let drift = daemon.findings();

    for _ in 0..2 {
        let commands = ["status", "status --json", "log", "log --json"];
        let mut printed: Vec<_> =
            commands.map(|command| daemon.cli(command).outcome().stdout).into();
        printed.extend([
            daemon.metrics().text,
            daemon.get("/").body,
            daemon.stop_and_read_stderr(),
        ]);
        for text in printed {
            assert!(!text.contains(INVISIBLE), "{text:?}");
        }
        // Release 0.1.0 stored these characters unescaped.
        for file in ["baseline.json", "findings.json", "history/00000001.jsonl"] {
            let path = daemon.state_dir().join(file);
            let stored = std::fs::read_to_string(&path).unwrap();
            std::fs::write(path, stored.replace(&escaped.replace('\\', r"\\"), name)).unwrap();
        }
        daemon.restart();
        assert_eq!(daemon.findings(), drift);
        assert!(daemon.cli(&format!("log --device {name}")).succeed().stdout.contains("state up"));
    }
}

#[test]
fn lines_lose_their_time_only_if_standard_error_is_the_journal() {
    let node = Node::empty();
    for is_journal in [false, true] {
        let path = node.write("stderr", "");
        let own = path.metadata().unwrap();
        let stream = format!("{}:{}", own.dev(), own.ino() + u64::from(!is_journal));
        let mut run = node.netdrift(
            "run --events netlink --config /dev/null --state-dir /run/state --socket /run/socket",
        );
        let mut daemon =
            run.env("JOURNAL_STREAM", stream).stderr(File::create(&path).unwrap()).spawn().unwrap();
        let lines = eventually("a line", || {
            std::fs::read_to_string(&path).ok().filter(|text| text.contains('\n'))
        });
        daemon.kill().unwrap();
        daemon.wait().unwrap();
        assert!(lines.starts_with(if is_journal { "<6>level=info" } else { "ts=" }), "{lines}");
    }
}
