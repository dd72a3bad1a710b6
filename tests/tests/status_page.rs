//! The status page, in headless Chromium.

use std::fs;

use netdrift_tests::{Daemon, Node, Run, golden, paths, text};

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

const DESKTOP: &str = "1100,1500";
const PAGE: &str = "http://127.0.0.1:10947/";

/// Opens a page with one more switch, and returns what Chromium prints.
fn chromium(node: &Node, url: &str, switch: &str) -> String {
    let mut chromium = node.command(paths::debian().join("usr/lib/chromium/chromium"));
    chromium
        // Chromium refuses to run as root with its sandbox. The node has no uplink.
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-quic"])
        .args(["--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--disable-sync"])
        .args(["--hide-scrollbars", &format!("--window-size={DESKTOP}"), switch])
        .arg(format!("--user-data-dir={}", node.path("chromium").display()))
        .arg(url)
        .env("HOME", node.path("chromium"));
    chromium.succeed().stdout
}

/// The text of each table row and list item in a serialised DOM, with single spaces between its parts.
fn rows(dom: &str) -> Vec<String> {
    let text = |row: &str| {
        let row = row.split("</tr>").next().unwrap();
        let parts = row.split('<').filter_map(|part| Some(part.split_once('>')?.1));
        parts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    };
    dom.replace("article>", "tr>").split("<tr").skip(1).map(text).collect()
}

/// Returns the parts that are wider than their box, in a frame of this width. A copy of the page is
/// measured, because a headless window is never as narrow as a phone, and the page itself may run
/// no script.
fn overflowing(node: &Node, page: &str, width: u32) -> String {
    let page = page.replace('&', "&amp;").replace('"', "&quot;");
    let harness = format!(
        r#"<meta charset=utf-8><iframe width={width} height=3000 srcdoc="{page}" onload="
        const all = [...this.contentDocument.querySelectorAll('html, dl, section, article, header')];
        const wide = all.filter(part => part.scrollWidth > part.clientWidth).map(part => part.innerText);
        document.body.textContent = 'width ' + this.contentWindow.innerWidth + ', too wide: [' + wide + ']';
        "></iframe>"#
    );
    let url = format!("file://{}", node.write("frame.html", harness).display());
    chromium(node, &url, "--dump-dom")
}

#[test]
fn shows_the_node_and_keeps_a_name_like_a_tag_as_text() {
    let node = Node::with_uplinks();
    // Chromium looks for libraries and fonts where Debian would install them.
    node.overlay("/usr/lib");
    node.overlay("/usr/share");
    node.set_host_name("node-1");
    node.ip("addr add 192.0.2.100/32 dev wan0");
    let resolv_conf = node.write("resolv.conf", "nameserver 192.0.2.53\n");
    let config = format!("watch.resolv_conf = {resolv_conf:?}\n{CONFIG}");
    let daemon = Daemon::on(&node).config(&config).events("ebpf").start();
    node.batch(
        "link add docker0 up type bridge
         addr add 172.17.0.1/16 dev docker0
         link set wan1 mtu 1400
         route replace default via 198.51.100.1\n",
    );
    daemon.wait_for_finding("path_changed", "internet");
    let screenshot = node.path("screenshot.png");
    chromium(&node, PAGE, &format!("--screenshot={}", screenshot.display()));
    let picture = fs::read(screenshot).unwrap();
    assert!(picture.starts_with(b"\x89PNG"));
    golden::update("docs/status-page.png", &picture);

    node.batch("link add <script> type bridge\naddr add 2001:db8:1111:2222:3333:4444:5555:6666/64 dev wan0 nodad");
    daemon.wait_for_finding("address_added", "6666");
    let dom = chromium(&node, PAGE, "--dump-dom");
    assert!(dom.contains(&daemon.fingerprint()) && dom.contains("<h1>node-1</h1>"), "{dom}");
    assert!(!dom.contains("<script"), "{dom}");
    let since = &daemon.wait_for_finding("link_changed", "wan1 mtu")["since"];
    let time = text(since)[..19].replace('T', " ");
    let rows = rows(&dom);
    // A finding's item goes on with its advice.
    for start in [
        "info link added &lt;script&gt; ",
        &format!("warning link changed wan1 mtu {time} UTC by ip 1500 → 1400 Link wan1 changed"),
        "critical network not ready storage since ",
    ] {
        assert!(rows.iter().any(|row| row.starts_with(start)), "{start}: {rows:#?}");
    }
    for expected in [
        &format!("link changed wan1 mtu 1500 → 1400 {time} UTC by ip"),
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
    for width in [360, 1100] {
        let measured = overflowing(&node, &daemon.get("/").body, width);
        assert!(measured.contains(&format!("width {width}, too wide: []")), "{measured}");
    }
}

#[test]
fn loads_nothing_from_elsewhere_and_shows_no_more_than_the_metrics() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events("ebpf").start();
    let titles = || {
        daemon
            .get("/")
            .body
            .split("<h2>")
            .skip(1)
            .map(|rest| rest.split('<').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(titles(), ["Interfaces", "eBPF hooks"]);
    node.ip("route add 10.77.0.0/16 via 192.0.2.1");
    daemon.wait_for_finding("route_added", "10.77.0.0/16");
    daemon.accept();
    let pid = node.ip("link add docker0 type bridge").pid;
    daemon.wait_for_finding("link_added", "docker0");

    let page = daemon.get("/");
    assert!(page.head.contains("default-src 'none'"), "{}", page.head);
    for outside in ["//", "src=", "url(", "@import"] {
        assert!(!page.body.contains(outside), "{outside}");
    }
    // The process id, and routes that have not drifted, are for the control socket.
    let words: Vec<_> = page.body.split(|c: char| !c.is_alphanumeric() && c != '.').collect();
    assert!(words.contains(&"docker0") && page.body.contains("route added"));
    assert_eq!(titles(), ["Findings", "Recent changes", "Interfaces", "eBPF hooks"]);
    for private in [&pid.to_string(), "192.0.2.1", "10.77.0.0"] {
        assert!(!words.contains(&private), "{private}: {}", page.body);
    }
}
