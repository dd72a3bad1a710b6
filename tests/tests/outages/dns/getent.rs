//! netdrift's name servers and search domains are those that glibc really asks, however
//! `resolv.conf` was saved or typed.
//!
//! Each server here answers every query with a failure, which makes glibc go on to the next server,
//! and then to the next domain. So one look-up by `getent` shows both lists in full.

use std::fs;
use std::net::{SocketAddr, SocketAddrV6, UdpSocket};
use std::sync::mpsc::{Receiver, Sender, channel};

use netdrift_tests::{Node, Run, text};

const SERVERS: [&str; 8] = [
    "127.0.0.1",
    "192.0.2.43",
    "192.0.2.53",
    "192.0.2.54",
    "192.0.2.55",
    "192.0.2.56",
    "2001:db8::53",
    "fe80::53%lo",
];
const HOST: &str = "host";
const HEADER_LENGTH: usize = 12;
/// The flags of an answer whose code is `SERVFAIL`.
const SERVER_FAILURE: [u8; 2] = [0x81, 0x82];
const LOOPBACK_INDEX: u32 = 1;

const CLEAN: &str = "nameserver 192.0.2.53\nnameserver 2001:db8::53\nsearch a.test b.test\n";

/// A query, as the server that got it and the name that it asks for.
type Query = (&'static str, String);

/// A node with no route, which is itself each of the `SERVERS`.
struct Resolvers {
    node: Node,
    queries: Receiver<Query>,
}

impl Resolvers {
    fn start() -> Self {
        let node = Node::empty();
        node.overlay("/etc");
        // With no search domain, glibc would use the domain of the host's name.
        node.set_host_name("node");
        let (sender, queries) = channel();
        for server in SERVERS {
            let address = server.trim_end_matches("%lo");
            let socket_address = match address.parse() {
                Ok(ipv6) => SocketAddrV6::new(ipv6, 53, 0, LOOPBACK_INDEX).into(),
                Err(_) => SocketAddr::new(address.parse().unwrap(), 53),
            };
            let flags = if socket_address.is_ipv6() { "nodad" } else { "" };
            node.ip(&format!("address replace {address} dev lo {flags}"));
            let socket = node.enter(|| UdpSocket::bind(socket_address)).unwrap();
            let sender = sender.clone();
            std::thread::spawn(move || fail_each_query(server, &socket, &sender));
        }
        Self { node, queries }
    }

    /// Saves `content` as `resolv.conf`, and compares a snapshot with the queries of a look-up.
    #[track_caller]
    fn assert_agree(&self, content: impl AsRef<[u8]>) {
        let content = content.as_ref();
        self.node.write("resolv.conf", content);
        let script = format!(
            "rm -f /etc/resolv.conf; cp {:?} /etc/resolv.conf
             env -u LOCALDOMAIN -u RES_OPTIONS LC_ALL=C getent -s dns ahostsv4 {HOST} || true",
            self.node.path("resolv.conf")
        );
        self.node.sh(&script);
        let (mut servers, mut domains): (Vec<String>, Vec<String>) = Default::default();
        for (server, name) in self.queries.try_iter() {
            include(&mut servers, server);
            name.strip_prefix(&format!("{HOST}.")).inspect(|domain| include(&mut domains, domain));
        }
        if content.windows(6).any(|word| word == b"rotate") {
            servers.sort();
        }
        let dns = &self.node.snapshot()["sections"]["dns"];
        let in_use = |fact: &str| text(dns["in_use"].get(fact).unwrap_or(&dns["facts"][fact]));
        let file = content.escape_ascii();
        match in_use("nameservers") {
            "none" => assert!(servers.iter().all(|server| server == "127.0.0.1"), "{file}"),
            listed => assert_eq!(listed, servers.join(" "), "{file}"),
        }
        // The domains show only if some server is asked.
        if !servers.is_empty() {
            let asked = if domains.is_empty() { "none".into() } else { domains.join(" ") };
            assert_eq!(printable(in_use("search").as_bytes()), asked, "{file}");
        }
    }
}

fn include(list: &mut Vec<String>, entry: &str) {
    if !list.iter().any(|known| known == entry) {
        list.push(entry.into());
    }
}

fn printable(bytes: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b' '..=b'~' => char::from(*byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    bytes.iter().map(escape).collect()
}

/// Reports each query before it answers, so all are known by the time that `getent` ends.
fn fail_each_query(server: &'static str, socket: &UdpSocket, queries: &Sender<Query>) {
    let mut packet = [0; 512];
    while let Ok((length, client)) = socket.recv_from(&mut packet) {
        let (mut labels, mut rest): (Vec<String>, &[u8]) = (Vec::new(), &packet[HEADER_LENGTH..]);
        while let [size @ 1..=u8::MAX, tail @ ..] = rest {
            let label;
            (label, rest) = tail.split_at(usize::from(*size));
            labels.push(printable(&label.to_ascii_lowercase()));
        }
        packet[2..4].copy_from_slice(&SERVER_FAILURE);
        if queries.send((server, labels.join("."))).is_ok() {
            socket.send_to(&packet[..length], client).unwrap();
        }
    }
}

#[test]
fn getent_agrees_however_an_editor_saves_the_file() {
    let resolvers = Resolvers::start();
    let utf16 = |order: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(order).collect()
    };
    resolvers.assert_agree(utf16(u16::to_le_bytes));
    resolvers.assert_agree(utf16(u16::to_be_bytes));
    resolvers.assert_agree([b"# B\xfcro\n", CLEAN.as_bytes()].concat());
    for content in [
        CLEAN.into(),
        String::new(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replacen('\n', "\r\n", 1),
        CLEAN.replace('\n', " \r\n"),
        CLEAN.replace('\n', " \n"),
        CLEAN.replace("\n", "\n  "),
        CLEAN.replace(' ', " \t"),
        CLEAN.replace(' ', "\u{a0}"),
        CLEAN.replace(" b.", "\u{a0}b."),
        CLEAN.replace('\n', "\0 b.test\n"),
        CLEAN.replace("192.0.2.53", "\x1b[31m192.0.2.53\x1b[0m"),
        CLEAN.replace("192.0.2.53", "“192.0.2.53”").replace("a.test", "‘a–b.test’"),
        CLEAN.replace("a.test", "zu\u{308}rich.test київ.test 北京.test"),
        CLEAN.trim_end().into(),
        CLEAN.to_uppercase(),
        format!("\u{feff}{CLEAN}"),
        format!("{CLEAN}   \n\n\n"),
        format!("\x1b[1m{}\x1b[0m\n", CLEAN.trim_end()),
        format!("# Zürich Zu\u{308}rich Київ 北京 とうきょう 서울 👩\u{200d}🔧 20 ℃\n{CLEAN}"),
        format!("#{} nameserver 192.0.2.54\n{CLEAN}", "-".repeat(20_000)),
    ] {
        resolvers.assert_agree(content);
    }
}

#[test]
fn getent_agrees_however_a_server_is_typed() {
    let resolvers = Resolvers::start();
    for words in [
        "192.0.2.53#office 192.0.2.54;old 192.0.2.55, 192.0.2.56",
        "192.0.2.53:53 192.0.2.53/24 \"192.0.2.53\" 192.0.2.53. 192.0.2.53%lo ns.test 192.0.2.54",
        "192.0.2.053 0xc0.0.2.0X36 0300.0.567",
        "192.565 3221226038 0xC0000237",
        "192.0.2.089 192.0.2.309 +192.0.2.53 0x.0.2.53 192.0.2.53.1 192..53 7516193333 192.0.2.54",
        "2001:DB8:0::0053 ::ffff:192.0.2.53 fe80::53%lo",
        "[2001:db8::53] 2001:db8::53#office 2001:db8::53/64 2001:db8::00053 192.0.2.53",
        "fe80::53 fe80::53%lo\r 2001:db8::53%none 192.0.2.53",
        "192.0.2.56 192.0.2.55 192.0.2.54 192.0.2.53",
        "192.0.2.53 192.0.2.53 192.0.2.54 192.0.2.55",
    ] {
        let lines = words.split(' ').map(|word| format!("nameserver {word}\n"));
        resolvers.assert_agree(lines.collect::<String>());
    }
    resolvers.assert_agree("nameserver 192.0.2.53 # office\nnameserver 192.0.2.54 192.0.2.55\n");
    resolvers.assert_agree("nameserver\nnameserver=192.0.2.53\nnameservers 192.0.2.53\n");
    resolvers.assert_agree(";nameserver 192.0.2.53\nnameserver\x0b192.0.2.54\nsearch a.test\n");
}

#[test]
fn getent_agrees_on_search_domains_and_options() {
    let resolvers = Resolvers::start();
    for last_lines in [
        "domain c.test d.test",
        "domain c.test\nsearch d.test",
        "search\nsearch \t\ndomain \n search c.test",
        "search .",
        "search C.test. .d.test . c.test",
        "search c.test # d.test",
        "search c.test,d.test;old",
        "search c.test d..test e.test",
        "search c.test d.test.. e.test",
        &format!("search c.test {}.test e.test", "d".repeat(64)),
        "search 1.test 2.test 3.test 4.test 5.test 6.test 7.test 8.test",
        "nameserver 192.0.2.43\nnameserver 192.0.2.56\noptions ndots:99 rotate\r",
        "options ndots:0 timeout:0 attempts:99",
        "options attempts:0",
        "options attempts:none",
        "options attempts:-1",
        "options attempts:0\noptions attempts:01\n options attempts:0",
    ] {
        resolvers.assert_agree(format!("{CLEAN}{last_lines}\n"));
    }
}

#[test]
fn a_file_is_read_under_any_name_and_in_any_locale() {
    let node = Node::empty();
    for name in ["my files (copy 2)/resolv.conf", "réseau-网络/resolv.CONF"] {
        let file = node.write(name, format!("# Zürich\n{CLEAN}"));
        let config = node.path("named.toml");
        fs::write(&config, format!("watch.resolv_conf = '{}'", file.display())).unwrap();
        let mut snapshot = node.netdrift("snapshot --json --config");
        let snapshot = snapshot.arg(config).env("LC_ALL", "C").succeed().json();
        assert_eq!(snapshot["sections"]["dns"]["facts"]["nameservers"], "192.0.2.53 2001:db8::53");
    }
}
