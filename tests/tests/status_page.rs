//! The status page, in headless Chromium.

use std::fs;

use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Node, Run, Switch, Value, golden, paths, text};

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

const WIDE: u32 = 1280;
const NARROW: u32 = 375;
const PAGE: &str = "http://127.0.0.1:10947/";

/// Opens a page with one more switch, and returns what Chromium prints.
fn chromium(node: &Node, url: &str, switch: &str) -> String {
    let mut chromium = node.command(paths::debian().join("usr/lib/chromium/chromium"));
    chromium
        // Chromium refuses to run as root with its sandbox. The node has no uplink.
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-quic"])
        .args(["--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--disable-sync"])
        .args(["--hide-scrollbars", &format!("--window-size={WIDE},795"), switch])
        .arg(format!("--user-data-dir={}", node.path("chromium").display()))
        .arg(url)
        .env("HOME", node.path("chromium"));
    chromium.succeed().stdout
}

/// The text of each part of a serialised DOM that has one of these tags, with single spaces between
/// its words.
fn texts(dom: &str, tags: &[&str]) -> Vec<String> {
    let text = |part: &str| {
        let pieces = part.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
        pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    };
    let mut texts = Vec::new();
    for tag in tags {
        let (start, end) = (format!("<{tag}"), format!("</{tag}>"));
        texts.extend(dom.split(&start).skip(1).map(|rest| text(rest.split(&end).next().unwrap())));
    }
    texts
}

/// Puts Chromium's libraries and fonts where Debian would install them, and names the node.
fn prepare_for_browser(node: &Node) {
    node.overlay("/usr/lib");
    node.overlay("/usr/share");
    node.set_host_name("node-1");
}

#[track_caller]
fn assert_fits(daemon: &Daemon) {
    for width in [NARROW, WIDE] {
        let measured = overflowing(daemon.node(), &daemon.get("/").body, width);
        assert!(measured.contains(&format!("width {width}, too wide: []")), "{measured}");
    }
}

/// The time of a finding as the page writes it.
fn since(finding: &Value) -> String {
    format!("{} UTC", text(&finding["since"])[..19].replace('T', " "))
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
fn an_outage_leads_with_its_cause_in_a_browser() {
    let switch = Switch::new("192.0.2.1/24");
    let (node, _) = switch.add_node("192.0.2.10/24");
    prepare_for_browser(&node);
    node.ip("route add default via 192.0.2.1");
    node.sh("iptables-nft -A INPUT -i lo -j ACCEPT");
    let resolv_conf = node.write("resolv.conf", "nameserver 192.0.2.53\n");
    let _server = Server::on(&node, "192.0.2.10:443");
    let _client = Attempt::to("192.0.2.10:443").hold(&switch.node);
    let config = format!("watch.resolv_conf = {resolv_conf:?}");
    let daemon = Daemon::on(&node).config(&config).events("ebpf").start();
    node.ip("link set eth0 mtu 1400");
    let mtu = daemon.wait_for_finding("link_changed", "eth0 mtu");
    let mut iptables = node.command_as_login(Some(4242), "iptables-nft");
    iptables.args("-A INPUT -p tcp --dport 443 -j DROP".split(' ')).succeed();
    Attempt::to("192.0.2.10:443").assert_fails(&switch.node);
    let outage = daemon.wait_for_finding("service_cut_off", "tcp/443");

    let screenshot = node.path("screenshot.png");
    chromium(&node, PAGE, &format!("--screenshot={}", screenshot.display()));
    let picture = fs::read(screenshot).unwrap();
    assert!(picture.starts_with(b"\x89PNG"));
    golden::update("docs/status-page.png", &picture);

    let dom = chromium(&node, PAGE, "--dump-dom");
    let cards = texts(&dom, &["section"]);
    let in_order = |card: &str, parts: &[&str]| {
        let mut rest = card;
        for part in parts {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("{part} in {card}")).1;
        }
    };
    in_order(
        &cards[0],
        &[
            "critical service cut off: tcp/443 ",
            &format!(" by iptables-nft {}", since(&outage)),
            "Broken The clients of tcp/443 can no longer reach it",
            "Affects tcp/443 Changed firewall changed ip filter INPUT",
            "Next netdrift status --undo",
        ],
    );
    let by = format!(" by ip {} Changed link changed eth0 mtu 1500 → 1400 Next", since(&mtu));
    in_order(&cards[1], &["warning link changed: eth0 mtu", &by, "netdrift accept 'eth0 mtu'"]);
    in_order(
        &cards[2],
        &["Paths", "internet ipv4 routed eth0 from 192.0.2.10", "name server 192.0.2.53 routed"],
    );
    assert!(cards[0].contains("just now") || cards[0].contains("min ago"), "{}", cards[0]);
    for private in ["DROP", "dport", "login", "192.0.2.1<", "192.0.2.1 "] {
        assert!(!dom.contains(private), "{private} in {dom}");
    }
    let status = daemon.cli("status").outcome().stdout;
    assert_eq!(status.lines().filter(|line| line.contains(" by ip")).count(), 2, "{status}");
    assert_fits(&daemon);

    // The command on the warning's card clears that card alone.
    let accept =
        format!("{} accept 'eth0 mtu' --socket {}", Node::NETDRIFT, daemon.socket().display());
    node.sh(&accept);
    let cards = texts(&daemon.get("/").body, &["section"]);
    assert!(cards[0].contains("service cut off") && cards[1].starts_with("Paths"), "{cards:#?}");
}

#[test]
fn learning_is_announced_and_a_blocked_path_never_looks_healthy() {
    let switch = Switch::new("192.0.2.1/24");
    let (node, _) = switch.add_node("192.0.2.10/24");
    node.ip("route add default via 192.0.2.1");
    let daemon = Daemon::on(&node).config("[baseline]\nsettle = '3650d'").start();
    let until = daemon.status()["baseline"]["learning_until"].take();
    let banner = format!("netdrift is learning until {}", text(&until)[..16].replace('T', " "));
    assert!(texts(&daemon.get("/").body, &["aside"])[0].starts_with(&banner));

    node.ip("route del default");
    daemon.wait_for_finding("path_lost", "internet ipv4");
    let page = daemon.get("/").body;
    assert!(texts(&page, &["aside"])[0].starts_with(&banner));
    assert!(
        texts(&page, &["section"])[0].starts_with("critical path lost: internet ipv4"),
        "{page}"
    );
    assert!(texts(&page, &["tr"]).contains(&"internet ipv4 no route".into()), "{page}");

    node.ip("route add default via 192.0.2.1");
    daemon.wait_for_drift(&[]);
    daemon.accept();
    node.sh("iptables-nft -A OUTPUT -p tcp --dport 443 -j DROP");
    daemon.wait_for_finding("path_lost", "internet ipv4");
    let page = daemon.get("/").body;
    assert!(
        texts(&page, &["tr"]).contains(&"internet ipv4 blocked eth0 from 192.0.2.10".into()),
        "{page}"
    );
    assert!(!page.contains("<aside"), "{page}");
}

#[test]
fn shows_the_node_and_keeps_a_name_like_a_tag_as_text_in_a_browser() {
    let node = Node::with_uplinks();
    prepare_for_browser(&node);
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
    node.batch("link add <script> type bridge\naddr add 2001:db8:1111:2222:3333:4444:5555:6666/64 dev wan0 nodad");
    daemon.wait_for_finding("address_added", "6666");
    let dom = chromium(&node, PAGE, "--dump-dom");
    assert!(dom.contains(&daemon.fingerprint()) && dom.contains("<h1>node-1</h1>"), "{dom}");
    assert!(!dom.contains("<script"), "{dom}");
    let time = since(&daemon.wait_for_finding("link_changed", "wan1 mtu"));
    let cards = texts(&dom, &["section"]);
    assert!(cards[0].starts_with("critical network not ready: storage"), "{cards:#?}");
    // One run of `ip` is one card, however much it changed.
    for change in ["link added docker0", "wan1 mtu 1500 → 1400", "path changed internet ipv4"] {
        assert!(cards[1].contains(change), "{change}: {cards:#?}");
    }
    assert!(cards[2].contains("link added &lt;script&gt;"), "{cards:#?}");
    let rows = texts(&dom, &["tr", "article"]);
    let is_mtu = |row: &String| {
        row.starts_with("link changed wan1 mtu 1500 → 1400")
            && row.ends_with(&format!("by ip, {time}"))
    };
    assert!(rows.iter().any(is_mtu), "{rows:#?}");
    for expected in [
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
    assert_fits(&daemon);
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
    assert_eq!(titles(), ["Paths", "Interfaces", "eBPF hooks"]);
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
    assert_eq!(
        titles(),
        ["link added: docker0", "Paths", "Recent changes", "Interfaces", "eBPF hooks"]
    );
    for private in [&pid.to_string(), "192.0.2.1", "10.77.0.0"] {
        assert!(!words.contains(&private), "{private}: {}", page.body);
    }
}
