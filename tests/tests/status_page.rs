//! The status page, in headless Chromium.

use std::fs;

use netdrift_tests::{Daemon, Node, Run, golden, paths};

const CONFIG: &str = r#"
[[network]]
name = "docker"
interface = "docker0"

[[network]]
name = "storage"
cidr = "10.20.0.0/16"

[[floating]]
name = "ingress"
address = "192.0.2.100"

[[floating]]
name = "database"
address = "192.0.2.101"

[[floating]]
name = "public"
address = "203.0.113.80"
mode = "external"
"#;

/// Opens the page with one more switch, and returns what Chromium prints.
fn chromium(node: &Node, switch: &str) -> String {
    let mut chromium = node.command(paths::debian().join("usr/lib/chromium/chromium"));
    chromium
        // It refuses to run as root otherwise. The node has no uplink.
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-quic"])
        .args(["--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--disable-sync"])
        .args(["--hide-scrollbars", "--window-size=1100,980", switch])
        .arg(format!("--user-data-dir={}", node.path("chromium").display()))
        .arg(format!("http://127.0.0.1:{}/", Daemon::PORT))
        .env("HOME", node.path("chromium"));
    chromium.succeed().stdout
}

/// The text of each table row in a serialised DOM, with single spaces between its parts.
fn rows(dom: &str) -> Vec<String> {
    let text = |row: &str| {
        let row = row.split("</tr>").next().unwrap();
        let parts = row.split('<').filter_map(|part| Some(part.split_once('>')?.1));
        parts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    };
    dom.split("<tr").skip(1).map(text).collect()
}

#[test]
fn shows_the_node_and_keeps_a_name_like_a_tag_as_text() {
    let node = Node::with_uplinks();
    // Chromium looks for libraries and fonts where Debian would install them.
    node.overlay("/usr/lib");
    node.overlay("/usr/share");
    node.ip("addr add 192.0.2.100/32 dev wan0");
    let daemon = Daemon::on(&node).config(CONFIG).events("ebpf").start();
    node.batch(
        "link add docker0 up type bridge
         addr add 172.17.0.1/16 dev docker0
         link set wan1 mtu 1400
         link add <script> type bridge\n",
    );
    daemon.wait_for_finding("link_added", "<script>");

    let dom = chromium(&node, "--dump-dom");
    assert!(dom.contains(&daemon.fingerprint()), "{dom}");
    assert!(!dom.contains("<script"), "{dom}");
    let rows = rows(&dom);
    for expected in [
        "info link added &lt;script&gt; baseline ip",
        "warning link changed wan1 mtu baseline ip",
        "&lt;script&gt; down",
        "docker0 up 172.17.0.1/16",
        "docker ready",
        "storage not ready",
        "ingress 192.0.2.100 exclusive held",
        "database 192.0.2.101 exclusive not held",
        "public 203.0.113.80 external not visible",
        "filter attached",
    ] {
        assert!(rows.iter().any(|row| row == expected), "{expected}: {rows:#?}");
    }

    let screenshot = node.path("screenshot.png");
    chromium(&node, &format!("--screenshot={}", screenshot.display()));
    let picture = fs::read(screenshot).unwrap();
    assert!(picture.starts_with(b"\x89PNG"));
    if golden::blessing() {
        fs::write(paths::workspace().join("docs/status-page.png"), picture).unwrap();
    }
}

#[test]
fn loads_nothing_from_elsewhere_and_shows_no_more_than_the_metrics() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events("ebpf").start();
    let pid = node.ip("link add docker0 type bridge").pid;
    daemon.wait_for_finding("link_added", "docker0");

    let page = daemon.get("/");
    assert!(page.head.contains("default-src 'none'"), "{}", page.head);
    for outside in ["//", "src=", "url(", "@import"] {
        assert!(!page.body.contains(outside), "{outside}");
    }
    // The process id, and routes that have not drifted, are for the control socket.
    let words: Vec<_> = page.body.split(|c: char| !c.is_alphanumeric() && c != '.').collect();
    assert!(words.contains(&"docker0"));
    for private in [&pid.to_string(), "192.0.2.1"] {
        assert!(!words.contains(&private), "{private}: {}", page.body);
    }
}
