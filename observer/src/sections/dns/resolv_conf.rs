//! Parses the name servers and search domains of a `resolv.conf`. Options are left out.

use std::net::IpAddr;

/// The addresses of systemd-resolved's stub resolver and of its proxy.
const STUBS: [&str; 2] = ["127.0.0.53", "127.0.0.54"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct ResolvConf {
    pub(super) servers: Vec<String>,
    pub(super) search: Vec<String>,
}

impl ResolvConf {
    pub(super) fn parse(text: &str) -> Self {
        let mut parsed = Self::default();
        for line in text.lines() {
            let mut words = line.split(['#', ';']).next().unwrap_or_default().split_whitespace();
            match words.next() {
                Some("nameserver") => {
                    parsed.servers.extend(words.next().and_then(normalize_server))
                }
                // `search` and `domain` replace each other, so the last such line counts.
                Some("search" | "domain") => {
                    let domains = words.map(|domain| domain.trim_end_matches('.').to_lowercase());
                    parsed.search = domains.filter(|domain| !domain.is_empty()).collect();
                }
                _ => {}
            }
        }
        parsed
    }

    pub(super) fn uses_stub(&self) -> bool {
        self.servers.iter().any(|server| STUBS.contains(&server.as_str()))
    }

    /// Replaces the stub with the `upstream` servers. These and the search domains are sorted,
    /// since systemd-resolved lists them in an order that changes with each start.
    pub(super) fn replace_stub(&mut self, mut upstream: Self) {
        upstream.servers.sort();
        self.search.sort();
        let replace = |server: String| match STUBS.contains(&server.as_str()) {
            true => std::mem::take(&mut upstream.servers),
            false => vec![server],
        };
        self.servers = std::mem::take(&mut self.servers).into_iter().flat_map(replace).collect();
    }
}

/// Writes a server's address in its canonical form. Returns `None` for a word that is not an
/// address, which the resolver skips too.
fn normalize_server(word: &str) -> Option<String> {
    let (address, link) = word.split_at(word.find('%').unwrap_or(word.len()));
    Some(format!("{}{link}", address.parse::<IpAddr>().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_servers_and_domains_count_however_they_are_written() {
        let clean = "nameserver 192.0.2.53\nnameserver fe80::53%eth0\nsearch a.test b.test";
        let typed = "# Generated\r\ndomain old.test\r\n  nameserver\t192.0.2.53 # first\r\n\
                     ;nameserver 192.0.2.54\nnameserver nonsense\nnameserver FE80:0::53%eth0\n\
                     options edns0\nsearch A.test. b.test\n";
        assert_eq!(ResolvConf::parse(typed), ResolvConf::parse(clean));
        assert_eq!(ResolvConf::parse(clean).servers, ["192.0.2.53", "fe80::53%eth0"]);
        assert_eq!(ResolvConf::parse("search ."), ResolvConf::default());
    }
}
