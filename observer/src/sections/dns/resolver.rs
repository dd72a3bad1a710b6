//! Works out which servers and domains the resolver uses, and makes the section's facts of them.

use std::net::{IpAddr, Ipv4Addr};

use super::resolv_conf::ResolvConf;
use super::server::Server;
use crate::model::network::list_reading::{ListReading, list_text};
use crate::model::network::name::Name;
use crate::model::network::section::SectionValue;

/// The addresses of systemd-resolved's stub resolver and of its proxy.
const STUBS: [Ipv4Addr; 2] = [Ipv4Addr::new(127, 0, 0, 53), Ipv4Addr::new(127, 0, 0, 54)];
/// The server that glibc asks if the file gives it none.
const DEFAULT_SERVER: &str = "127.0.0.1";
/// How many servers glibc asks, which it calls `MAXNS`. It never asks a later one.
const MAX_SERVERS: usize = 3;
/// How many flaws a fact reports. The further flaws of a file are mostly of the same kind.
const MAX_FLAWS: usize = 4;

/// A `resolv.conf`, with what else decides how names are resolved.
pub(super) struct Resolver {
    file: ResolvConf,
    apparent: ResolvConf,
    /// The servers that systemd-resolved's stub asks, if they are known.
    upstream: Option<Vec<Server>>,
    /// Whether the file is systemd-resolved's own list, whose order changes with each start.
    pub(super) is_from_resolved: bool,
}

fn is_stub(server: &Server) -> bool {
    matches!(server.address, IpAddr::V4(address) if STUBS.contains(&address))
}

impl Resolver {
    /// `why_unusable` says why glibc cannot read the file. It then goes on as if the file were
    /// empty.
    pub(super) fn new(content: &[u8], why_unusable: Option<String>) -> Self {
        let file = match why_unusable {
            Some(why) => ResolvConf { server_flaws: vec![why], ..ResolvConf::default() },
            None => ResolvConf::parse(content),
        };
        let apparent = ResolvConf::apparent(content);
        Self { file, apparent, upstream: None, is_from_resolved: false }
    }

    pub(super) fn names_stub(&self) -> bool {
        self.file.servers.iter().chain(&self.apparent.servers).any(is_stub)
    }

    /// Takes the servers behind the stub from systemd-resolved's own list. They are sorted, since
    /// it lists them in an order that changes with each start.
    pub(super) fn set_upstream(&mut self, content: &[u8]) {
        let mut servers = ResolvConf::parse(content).servers;
        servers.sort_by_cached_key(Server::text);
        self.upstream = Some(servers);
    }

    fn is_behind_stub(&self, file: &ResolvConf) -> bool {
        self.upstream.is_some() && file.servers.iter().any(is_stub)
    }

    /// Replaces the stub with the servers behind it.
    fn behind_stub(&self, servers: &[Server]) -> Vec<Server> {
        let mut upstream = self.upstream.clone();
        let replace = |server: &Server| match &mut upstream {
            Some(upstream) if is_stub(server) => std::mem::take(upstream),
            _ => vec![server.clone()],
        };
        servers.iter().flat_map(replace).collect()
    }

    pub(super) fn name_servers(&self) -> SectionValue {
        let listed = |servers: &[Server]| {
            list_text(&self.behind_stub(servers).iter().map(Server::text).collect::<Vec<Name>>())
        };
        let ResolvConf { servers, rotates, no_attempts, .. } = &self.file;
        let mut flaws = self.file.server_flaws.clone();
        let (text, asked) = if let Some(number) = no_attempts {
            flaws
                .insert(0, format!("glibc asks no server, since `attempts` in line {number} is 0"));
            (list_text(&[]), Vec::new())
        } else if servers.is_empty() {
            if !flaws.is_empty() {
                flaws.truncate(MAX_FLAWS - 1);
                flaws.push(format!("with no server left, glibc asks {DEFAULT_SERVER}"));
            }
            (list_text(&[]), vec![DEFAULT_SERVER.into()])
        } else {
            let asked = self.behind_stub(&servers[..servers.len().min(MAX_SERVERS)]);
            (listed(servers), asked.iter().filter_map(Server::destination).collect())
        };
        let reading = ListReading {
            is_unordered: *rotates || self.is_from_resolved,
            is_shuffled: self.is_from_resolved,
            flaws: flaws.into_iter().take(MAX_FLAWS).collect(),
            apparent: listed(&self.apparent.servers),
            limit: (!self.is_behind_stub(&self.file)).then_some(MAX_SERVERS),
            ..ListReading::using(asked)
        };
        SectionValue::list(text, reading)
    }

    pub(super) fn search(&self) -> SectionValue {
        // The stub's file has systemd-resolved's domains, in the same changing order as its servers.
        let listed = |file: &ResolvConf| {
            let mut domains = file.search.listed.clone();
            if self.is_behind_stub(file) {
                domains.sort();
            }
            list_text(&domains)
        };
        let ResolvConf { search, skipped_search, .. } = &self.file;
        let reading = ListReading {
            is_unordered: self.is_from_resolved || self.is_behind_stub(&self.file),
            flaws: search.flaws.iter().chain(skipped_search).take(MAX_FLAWS).cloned().collect(),
            apparent: listed(&self.apparent),
            ..ListReading::using(search.tried.clone())
        };
        SectionValue::list(listed(&self.file), reading)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(value: SectionValue) -> ListReading {
        *value.reading.unwrap()
    }

    #[test]
    fn each_flaw_names_its_line_and_its_cause() {
        let ignored = "glibc ignores `nameserver` in line 2, since";
        for (line, flaw) in [
            ("nameserver 192.0.2.53\r", "ignores line 2, since it ends in a carriage return"),
            ("\u{feff}nameserver 192.0.2.53", &format!("{ignored} it starts with a byte order")),
            ("\tnameserver 192.0.2.53", &format!("{ignored} it is indented")),
            ("# one\rnameserver 192.0.2.53", &format!("{ignored} a carriage return (CR)")),
            (
                "n\0a\0m\0e\0s\0e\0r\0v\0e\0r\0 \0:\0:\x001\0",
                &format!("{ignored} it has NUL bytes"),
            ),
            ("Nameserver 192.0.2.53", "`Nameserver 192.0.2.53` does not start with `nameserver`"),
            ("nameserver\u{a0}192.0.2.53", r"`nameserver\xc2\xa0192.0.2.53` does not start"),
            ("nameserver 192.0.2.53#office", "`192.0.2.53#office` has no space before its comment"),
            ("nameserver 192.0.2.53:53", "line 2, since `192.0.2.53:53` is not an IP address"),
            ("nameserver 192.0.2.053", "reads `192.0.2.053` in line 2 as 192.0.2.43"),
            ("nameserver 192.0.2.53 192.0.2.54", "ignores `192.0.2.54` in line 2"),
            ("nameserver fe80::53%eth0\r", r"cannot reach `fe80::53%eth0\x0d` in line 2"),
            ("options attempts:0", "asks no server, since `attempts` in line 2 is 0"),
            ("search a.test\r", r"(CRLF) as a part of `a.test\x0d` in line 2"),
            ("search a.test #old", "takes `#old` in line 2 as a domain"),
            ("search a..test b.test", "stops searching at `a..test` in line 2"),
            (" domain a.test", "ignores `domain` in line 2, since it is indented"),
        ] {
            let resolver = Resolver::new(format!("nameserver ::1\n{line}\n").as_bytes(), None);
            let flaws = [resolver.name_servers(), resolver.search()].map(|v| reading(v).flaws);
            assert!(matches!(&flaws.concat()[..], [only] if only.contains(flaw)), "{flaws:?}");
        }
    }

    #[test]
    fn comments_and_other_spellings_are_no_flaws() {
        let file = "# nameserver 192.0.2.1\r\n  ;nameserver 192.0.2.2\ndomain old.test\n\
                    nameserver\t192.0.2.53 # first\r\nnameserver FE80:0::53%eth0\n\
                    options edns0\r\nsearch A.test. b.test\nsearch \n";
        let resolver = Resolver::new(file.as_bytes(), None);
        for (value, text) in [
            (resolver.name_servers(), "192.0.2.53 fe80::53%eth0"),
            (resolver.search(), "a.test b.test"),
        ] {
            assert_eq!(value.text.as_str(), text);
            assert_eq!(reading(value).flaws, [] as [String; 0]);
        }
    }

    #[test]
    fn the_stub_takes_one_place_and_asks_all_of_its_servers() {
        let file = |hosts: &[&str]| -> String {
            hosts.iter().map(|host| format!("nameserver {host}\n")).collect()
        };
        let mut resolver =
            Resolver::new(file(&["127.0.0.53", "::a", "::b", "::c"]).as_bytes(), None);
        resolver.set_upstream(file(&["::5", "::4", "::3", "::2"]).as_bytes());
        assert_eq!(resolver.name_servers().text.as_str(), "::2 ::3 ::4 ::5 ::a ::b ::c");
        let in_use = reading(resolver.name_servers()).text_in_use();
        assert_eq!(in_use.as_str(), "::2 ::3 ::4 ::5 ::a ::b");
    }
}
