//! Parses single values, such as durations, addresses and patterns, in the forms in which people
//! type them. The config file and the command line share these parsers.

use std::fmt;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use serde::de::{self, Deserialize, Deserializer};

use super::hints::did_you_mean;

use crate::model::facts::pattern::NamePattern;
use crate::model::network::name::Name;
use crate::model::network::prefixes::needs_link;
use crate::model::network::route::{DEFAULT_TABLE, LOCAL_TABLE, MAIN_TABLE, table_name};
use crate::model::network::section::{PATHS, SERVICES, WORKLOADS};
use crate::model::requirements::declarations::FloatingMode;
use crate::sections;

const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 86_400);
const MAX_LABEL_BYTES: usize = 64;

/// A value that can be parsed from what a user typed. The text has already been trimmed.
pub trait FromText: Sized {
    /// Describes a valid value, for error messages.
    const EXPECTED: &str;

    fn from_text(text: &str) -> Result<Self, String>;
}

/// Trims and parses a value. The command line uses this too, so it takes the same forms as the
/// file.
pub fn parse<T: FromText>(text: &str) -> Result<T, String> {
    T::from_text(text.trim())
}

/// Makes serde parse a value with `FromText`, whether it is written as a string or as a number.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromText> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<T: FromText> de::Visitor<'_> for Visitor<T> {
            type Value = Parsed<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(T::EXPECTED)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                parse(text).map(Parsed).map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
                self.visit_str(&number.to_string())
            }

            /// Helm writes 100 as `100.0`.
            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
                match number.fract() {
                    0.0 => self.visit_str(&number.to_string()),
                    _ => Err(E::invalid_type(de::Unexpected::Float(number), &self)),
                }
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData))
    }
}

impl FromText for Duration {
    const EXPECTED: &str = "a duration such as \"250ms\" or \"1m30s\"";

    fn from_text(text: &str) -> Result<Self, String> {
        match text.parse::<f64>() {
            Ok(0.0) => return Ok(Self::ZERO),
            Ok(0.0..=f64::MAX) => {
                return Err(format!("`{text}` has no unit; did you mean \"{text}s\"?"));
            }
            _ => {}
        }
        let span = text.to_lowercase().parse::<jiff::Span>().ok();
        let signed =
            span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
        match signed.and_then(|signed| Self::try_from(signed).ok()) {
            Some(duration) if duration <= MAX_DURATION => Ok(duration),
            Some(_) => Err(format!("`{text}` is longer than the limit of ten years")),
            None => Err(format!("`{text}` is not {}", Self::EXPECTED)),
        }
    }
}

/// Refuses a time such as `1M`, which is a month to systemd and Grafana, and a minute to others.
pub fn refuse_capital_m(text: &str) -> Result<(), String> {
    let words = text.trim_end_matches("ago").trim_start_matches("now").trim();
    match words.strip_suffix('M').map(|number| number.replace(' ', "").parse::<f64>()) {
        Some(Ok(_)) => Err(format!("`{text}` could be minutes or months; use `m` or `d`")),
        _ => Ok(()),
    }
}

/// The value of `baseline.accept_after`, which is `None` for never. A mistake here takes drift into
/// the baseline unseen, so nothing that could have been meant as "off" or as a long time is read as
/// a short one.
pub(super) struct AcceptAfter(pub(super) Option<Duration>);

impl FromText for AcceptAfter {
    const EXPECTED: &str = "a duration such as \"24h\", or \"never\"";

    fn from_text(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("never") {
            return Ok(Self(None));
        }
        refuse_capital_m(text)?;
        match Duration::from_text(text) {
            Ok(Duration::ZERO) => Err(format!(
                "`{text}` would accept all drift at once; to switch this off, write \"never\""
            )),
            Ok(duration) => Ok(Self(Some(duration))),
            Err(_) => Err(format!("`{text}` is not {}", Self::EXPECTED)),
        }
    }
}

impl FromText for IpAddr {
    const EXPECTED: &str = "an IP address such as \"192.0.2.100\"";

    /// Ignores a prefix length, since keepalived and `ip addr` write addresses with one. The
    /// address of a network itself, such as `192.0.2.0/24`, is refused.
    fn from_text(text: &str) -> Result<Self, String> {
        let cidr = cidr_as_typed(text)?;
        if cidr.prefix_len() < cidr.max_prefix_len() - 1 && cidr == cidr.trunc() {
            return Err(format!("`{text}` is a network; give one address"));
        }
        Ok(cidr.addr())
    }
}

impl FromText for IpNet {
    const EXPECTED: &str = "a CIDR such as \"172.17.0.0/16\", or an address";

    fn from_text(text: &str) -> Result<Self, String> {
        cidr_as_typed(text).map(|cidr| cidr.trunc())
    }
}

/// Parses an address with an optional prefix length or netmask, and keeps its host bits.
fn cidr_as_typed(text: &str) -> Result<IpNet, String> {
    if text.contains(',') {
        return Err(format!("`{text}` holds a comma; give one address or CIDR in each string"));
    }
    let (address, length) = text
        .split_once('/')
        .map_or((text, None), |(address, length)| (address.trim(), Some(length.trim())));
    let address: IpAddr = address
        .trim_start_matches('[')
        .trim_end_matches(']')
        .parse()
        .map_err(|_| not_an_address(text, address))?;
    let host = IpNet::from(address);
    let Some(length) = length else {
        return Ok(host);
    };
    let by_length = length.parse().ok().and_then(|length| IpNet::new(address, length).ok());
    let by_mask = || IpNet::with_netmask(address, length.parse().ok()?).ok();
    by_length.or_else(by_mask).ok_or(format!(
        "`{text}` is not a CIDR: the prefix length must be 0 to {}",
        host.max_prefix_len()
    ))
}

/// Returns the error message for a bad address. Short forms and leading zeros mean different things
/// to different programs, so the likely meaning is suggested but never assumed.
fn not_an_address(text: &str, address: &str) -> String {
    let octets: Option<Vec<u8>> = address.split('.').map(|octet| octet.parse().ok()).collect();
    match octets.filter(|octets| octets.len() == 4 || (octets.len() < 4 && text.contains('/'))) {
        Some(mut octets) => {
            octets.resize(4, 0);
            let meant = octets.iter().map(u8::to_string).collect::<Vec<_>>().join(".");
            format!(
                "`{text}` is not an address or CIDR; did you mean `{}`?",
                text.replacen(address, &meant, 1)
            )
        }
        None => format!("`{text}` is not an address or CIDR"),
    }
}

impl FromText for NamePattern {
    const EXPECTED: &str = "an interface name or a pattern such as \"tailscale*\"";

    fn from_text(text: &str) -> Result<Self, String> {
        if text.contains(char::is_whitespace) {
            return Err(format!(
                "`{text}` holds a space, which no interface name does; give one name in each string"
            ));
        }
        Self::from_str(text)
    }
}

/// A finding's subject or a chain's name, or a pattern for it.
#[derive(Clone, Debug, PartialEq)]
pub struct SubjectPattern(pub NamePattern);

impl FromText for SubjectPattern {
    const EXPECTED: &str = "a name or a pattern with `*`";

    fn from_text(text: &str) -> Result<Self, String> {
        match text.split_whitespace().collect::<Vec<&str>>().join(" ") {
            empty if empty.is_empty() => Err("a pattern cannot be empty".into()),
            pattern => pattern.parse().map(Self),
        }
    }
}

impl FromText for FloatingMode {
    const EXPECTED: &str = "\"exclusive\", \"shared\" or \"external\"";

    fn from_text(text: &str) -> Result<Self, String> {
        one_of("mode", text, Self::ALL, Self::as_str)
    }
}

/// A name that `ignore.sections` accepts.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OptionalSection(pub(super) Name);

impl FromText for OptionalSection {
    const EXPECTED: &str = "a section's name such as \"dns\"";

    fn from_text(text: &str) -> Result<Self, String> {
        let optional = sections::ALL.iter().filter(|section| section.is_optional());
        let names: Vec<&str> =
            optional.map(|section| section.name()).chain([PATHS, SERVICES, WORKLOADS]).collect();
        one_of("section", text, &names, |name| name).map(|name| Self(name.into()))
    }
}

/// Splits `HOST:PORT` or `[ADDRESS]:PORT`. The port may be left out, and an IPv6 address without brackets
/// has none.
pub fn split_port(text: &str) -> Result<(&str, Option<u16>), String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            let number = port.parse().ok().filter(|port| *port != 0);
            (host, Some(number.ok_or(format!("`{port}` is not a port from 1 to 65535"))?))
        }
        _ => (text, None),
    };
    Ok((host.trim_start_matches('[').trim_end_matches(']'), port))
}

/// A pattern for services, such as `tcp/8080`, `udp/*` or `nginx.service tcp/*`.
#[derive(Clone)]
pub(super) struct ServicePattern(pub(super) NamePattern);

impl FromText for ServicePattern {
    const EXPECTED: &str = "a service such as \"tcp/8080\" or \"udp/*\"";

    fn from_text(text: &str) -> Result<Self, String> {
        let (owner, socket) = text.trim().rsplit_once(' ').unwrap_or(("", text.trim()));
        let socket = socket.to_lowercase();
        let is_port = |port: &str| port.parse::<u16>().is_ok() || port.contains(['*', '?', '[']);
        match socket.split_once('/') {
            Some(("tcp" | "udp" | "*", port)) if is_port(port) => {}
            None if socket == "*" => {}
            _ => return Err(format!("`{text}` is not a protocol and a port, such as `tcp/8080`")),
        }
        SubjectPattern::from_text(&format!("{owner} {socket}")).map(|pattern| Self(pattern.0))
    }
}

/// Finds the choice in `all` whose word is `text`, ignoring case. The error lists all the choices.
pub(super) fn one_of<T: Copy>(
    what: &str,
    text: &str,
    all: &[T],
    word: fn(T) -> &'static str,
) -> Result<T, String> {
    all.iter().copied().find(|known| word(*known).eq_ignore_ascii_case(text)).ok_or_else(|| {
        let hint =
            did_you_mean(text, all.iter().copied().map(word)).map(|hint| format!("; {hint}"));
        let mut words: Vec<String> =
            all.iter().map(|known| format!("\"{}\"", word(*known))).collect();
        let last = words.pop().unwrap_or_default();
        format!(
            "the {what} `{text}` is not {} or {last}{}",
            words.join(", "),
            hint.unwrap_or_default()
        )
    })
}

/// An entry of `watch.paths`: a destination whose path is watched.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct PathTarget(pub(super) IpNet, pub(super) Option<u16>);

impl FromText for PathTarget {
    const EXPECTED: &str = "an address such as \"10.20.0.5\" or \"10.20.0.5:5432\", or a CIDR";

    fn from_text(text: &str) -> Result<Self, String> {
        let (text, port) = split_port(text)?;
        if port.is_some() && text.contains('/') {
            return Err("a port can follow only a single address".into());
        }
        let is_host_name = !text.contains(':') && text.contains(char::is_alphabetic);
        if is_host_name {
            return Err(format!("`{text}` is not an address; netdrift looks no names up"));
        }
        // A host that is written with its prefix length, as `ip addr` does, is still that host.
        let target =
            IpAddr::from_text(text).map(IpNet::from).or_else(|_| IpNet::from_text(text))?;
        match target.addr() {
            _ if target.prefix_len() <= 1 => {
                Err("the Internet is always watched; give an address or a narrower prefix".into())
            }
            ip if needs_link(ip) => {
                Err(format!("`{text}` is link-local, so no route decides its way"))
            }
            ip if ip.is_multicast() || ip.is_unspecified() => {
                Err(format!("`{text}` is not the address of a host or a network"))
            }
            _ => Ok(Self(target, port)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct SysctlPattern(pub(super) NamePattern);

impl FromText for SysctlPattern {
    const EXPECTED: &str = "a sysctl or a pattern such as \"net.core.*\"";

    /// Also takes the form with slashes, as under `/proc/sys`. A dot in that form is part of a
    /// link's name, and becomes a slash in the dotted form, as it does for sysctl(8).
    fn from_text(text: &str) -> Result<Self, String> {
        let path = text.trim_start_matches("/proc/sys/");
        let name = match path.starts_with("net/") {
            true => {
                path.split('/').map(|part| part.replace('.', "/")).collect::<Vec<_>>().join(".")
            }
            false => path.to_owned(),
        };
        if name.contains(['=', ',']) || name.contains(char::is_whitespace) {
            return Err(format!(
                "`{text}` is not one name; give one in each string, with no value"
            ));
        }
        if !name.starts_with("net.") || name.split('.').any(|word| word.chars().all(|c| c == '/')) {
            return Err(format!(
                "`{text}` is not a sysctl under `net.`, such as \"net.core.somaxconn\""
            ));
        }
        name.parse().map(Self)
    }
}

impl FromText for u32 {
    const EXPECTED: &str = "a whole number";

    fn from_text(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("`{text}` is not a whole number from 0 to {}", Self::MAX))
    }
}

impl FromText for PathBuf {
    const EXPECTED: &str = "a path";

    fn from_text(text: &str) -> Result<Self, String> {
        if text.is_empty() { Err("a path cannot be empty".into()) } else { Ok(text.into()) }
    }
}

/// A routing table's number. The three built-in tables may also be given by name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Table(pub u32);

impl FromText for Table {
    const EXPECTED: &str = "a routing table's number";

    fn from_text(text: &str) -> Result<Self, String> {
        let named = [DEFAULT_TABLE, MAIN_TABLE, LOCAL_TABLE]
            .into_iter()
            .find(|table| table_name(*table) == text);
        named
            .or(text.parse().ok())
            .map(Self)
            .ok_or(format!("`{text}` is not {}; see `ip -N rule`", Self::EXPECTED))
    }
}

/// A name that the operator chooses, and that becomes the value of a metric's label.
#[derive(Clone, Debug, PartialEq)]
pub struct Label(pub String);

impl FromText for Label {
    const EXPECTED: &str = "a name";

    fn from_text(text: &str) -> Result<Self, String> {
        if text.is_empty()
            || text.len() > MAX_LABEL_BYTES
            || text.contains(|character: char| character.is_control() || character == ',')
        {
            return Err(format!("a name has 1 to {MAX_LABEL_BYTES} bytes, and no comma"));
        }
        Ok(Self(text.to_owned()))
    }
}

/// A program and its arguments.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct CommandLine(pub Vec<String>);

impl TryFrom<Vec<String>> for CommandLine {
    type Error = String;

    fn try_from(mut words: Vec<String>) -> Result<Self, String> {
        let Some(program) = words.first_mut().filter(|program| !program.trim().is_empty()) else {
            return Err("a command cannot be empty".into());
        };
        *program = program.trim().to_owned();
        if program.contains(' ') && !program.contains('/') {
            return Err(format!(
                "a command runs without a shell; did you mean {:?}?",
                program.split_whitespace().collect::<Vec<_>>()
            ));
        }
        Ok(Self(words))
    }
}
