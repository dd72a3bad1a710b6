//! Reads the name servers and search domains of a `resolv.conf` as glibc 2.29 and later do.
//!
//! glibc reports no errors, so whatever it skips or misreads is noted here as a flaw. Of the
//! options, only those count that decide which servers are asked.

use std::net::IpAddr;

use super::lines::{Line, lines, quoted};
use super::server::Server;
use crate::model::network::name::Name;

/// The longest label of a domain name, in bytes.
const MAX_LABEL: usize = 63;
/// The longest search domain that leaves room for a dot and a one-letter host name.
const MAX_DOMAIN: usize = 251;

#[derive(Debug, Default)]
pub(super) struct ResolvConf {
    /// Every server that glibc can read, including those past its limit.
    pub(super) servers: Vec<Server>,
    pub(super) server_flaws: Vec<String>,
    pub(super) search: SearchList,
    /// The flaws of `search` and `domain` lines that glibc skips.
    pub(super) skipped_search: Vec<String>,
    /// Whether `options rotate` spreads the queries over the servers.
    pub(super) rotates: bool,
    /// The number of the line whose `attempts` option is 0, with which glibc sends no query at all.
    pub(super) no_attempts: Option<usize>,
}

/// The domains of one `search` or `domain` line.
#[derive(Debug, Default)]
pub(super) struct SearchList {
    pub(super) listed: Vec<Name>,
    /// The domains that glibc puts after a host name.
    pub(super) tried: Vec<Name>,
    pub(super) flaws: Vec<String>,
}

impl ResolvConf {
    pub(super) fn parse(file: &[u8]) -> Self {
        let mut parsed = Self::default();
        for line in lines(file) {
            if let Some(words) = line.words_after("nameserver") {
                parsed.add_server(&line, &words);
            } else if let Some(words) = line.words_after("search") {
                // `search` and `domain` replace each other, so the last such line counts.
                parsed.search = SearchList::parse(&line, &words);
            } else if let Some(words) = line.words_after("domain") {
                parsed.search = SearchList::parse(&line, &words[..1]);
            } else if let Some(words) = line.words_after("options") {
                words.iter().for_each(|word| parsed.set_option(&line, word));
            } else {
                parsed.server_flaws.extend(line.why_skipped("nameserver"));
                parsed.skipped_search.extend(line.why_skipped("search"));
                parsed.skipped_search.extend(line.why_skipped("domain"));
            }
        }
        parsed
    }

    fn add_server(&mut self, Line { number, .. }: &Line, words: &[&[u8]]) {
        let server = match Server::parse(words[0]) {
            Ok(server) => server,
            Err(why) => {
                return self.server_flaws.push(format!("glibc ignores line {number}, since {why}"));
            }
        };
        let (word, address) = (quoted(words[0]), server.address);
        if server.destination().is_none() {
            let why = "it is link-local, and no link's name follows a `%`";
            let flaw = format!("glibc cannot reach {word} in line {number}, since {why}");
            self.server_flaws.push(flaw);
        }
        // A leading zero makes a number octal, which its writer rarely means.
        if address.is_ipv4() && address.to_string().as_bytes() != words[0] {
            self.server_flaws.push(format!("glibc reads {word} in line {number} as {address}"));
        }
        if let Some(second) = words.get(1).filter(|word| Server::parse(word).is_ok()) {
            let (second, why) = (quoted(second), "it reads only one server from each line");
            self.server_flaws.push(format!("glibc ignores {second} in line {number}, since {why}"));
        }
        self.servers.push(server);
    }

    /// glibc compares only the start of an option, and takes a value that is no number as 0.
    fn set_option(&mut self, line: &Line, word: &[u8]) {
        self.rotates |= word.starts_with(b"rotate");
        if let Some(value) = word.strip_prefix(b"attempts:") {
            let digits = value.strip_prefix(b"+").unwrap_or(value).iter();
            let mut digits = digits.take_while(|byte| byte.is_ascii_digit());
            self.no_attempts = digits.all(|digit| *digit == b'0').then_some(line.number);
        }
    }

    /// What the file appears to say to a person, whatever its encoding, line ends, indentation and
    /// comments. Baselines that have no `ListReading` hold this form of their file.
    pub(super) fn apparent(file: &[u8]) -> Self {
        let mut parsed = Self::default();
        for line in encoding_rs::UTF_8.decode(file).0.lines() {
            let mut words = line.split(['#', ';']).next().unwrap_or_default().split_whitespace();
            match words.next() {
                Some("nameserver") => parsed.servers.extend(words.next().and_then(|word| {
                    let (address, zone) =
                        word.split_once('%').map_or((word, None), |(a, zone)| (a, Some(zone)));
                    let address: IpAddr = address.parse().ok()?;
                    Some(Server { address, zone: zone.map(Name::from) })
                })),
                Some("search" | "domain") => {
                    let domains = words.map(|domain| domain.trim_end_matches('.').to_lowercase());
                    let domains = domains.filter(|domain| !domain.is_empty());
                    parsed.search.listed = domains.map(|domain| domain.as_str().into()).collect();
                }
                _ => {}
            }
        }
        parsed
    }
}

impl SearchList {
    fn parse(Line { number, .. }: &Line, words: &[&[u8]]) -> Self {
        let (mut list, mut has_stopped) = (Self::default(), false);
        for word in words {
            let listed = word.strip_suffix(b".").unwrap_or(word).to_ascii_lowercase();
            // The root domain adds nothing to a name.
            if listed.is_empty() {
                continue;
            }
            list.listed.push(Name::from_bytes(&listed));
            if has_stopped {
                continue;
            }
            let domain = listed.strip_prefix(b".").unwrap_or(&listed);
            let mut labels = domain.split(|byte| *byte == b'.');
            has_stopped = domain.len() > MAX_DOMAIN
                || labels.any(|label| !(1..=MAX_LABEL).contains(&label.len()));
            let place = format!("{} in line {number}", quoted(word));
            list.flaws.extend(match word {
                _ if has_stopped => {
                    Some(format!("glibc stops searching at {place}, since it is no domain name"))
                }
                _ if word.contains(&b'\r') => {
                    Some(format!("glibc takes the carriage return (CRLF) as a part of {place}"))
                }
                _ if word.iter().any(|byte| b"#;".contains(byte)) => {
                    Some(format!("glibc takes {place} as a domain, and not as a comment"))
                }
                _ => None,
            });
            list.tried.extend((!has_stopped).then(|| Name::from_bytes(domain)));
        }
        list
    }
}
