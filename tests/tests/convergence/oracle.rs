//! What the daemon should show, worked out from `ip -json` with none of the daemon's code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use netdrift_tests::{Node, Run, Value, View, text, tools};

use super::filler;

/// One line for each link, address, route, rule and sysctl.
pub type Lines = BTreeSet<String>;

/// The name and the value of each fact. It includes the links that the daemon does not watch.
pub type Facts = BTreeMap<String, String>;

const UNICAST: &str = "1";
const LOCAL: &str = "2";
const SYSCTLS: [(&str, &str); 5] = [
    ("ipv4", "forwarding"),
    ("ipv4", "rp_filter"),
    ("ipv4", "arp_ignore"),
    ("ipv6", "forwarding"),
    ("ipv6", "accept_ra"),
];

pub fn from_view(view: &View) -> Lines {
    let mut lines = Lines::new();
    for link in view.links() {
        let name = text(&link["name"]);
        let has_port = view.links().iter().any(|port| port["master"] == name);
        lines.insert(link_line(Link {
            name,
            kind: text(&link["kind"]),
            up: link["up"] == true,
            carrier: link["carrier"] == true,
            mtu: &link["mtu"],
            master: text(&link["master"]),
            has_port,
        }));
        lines.extend(view.addresses(name).iter().map(|a| format!("address {name} {a}")));
    }
    lines.extend(view.routes().iter().map(|route| format!("route {route}")));
    let section = |name: &str| view.0["sections"][name]["facts"].as_object().cloned().unwrap();
    for (route, value) in section("routes") {
        lines.insert(match text(&value) {
            "missing" => format!("no route to {route}"),
            _ => format!("route {route}"),
        });
    }
    for (name, value) in section("sysctl") {
        let words: Vec<&str> = name.split('.').collect();
        if words.len() == 5 && SYSCTLS.contains(&(words[1], words[4])) {
            lines.insert(format!("sysctl {name} {}", text(&value)));
        }
    }
    lines.extend(view.rules().iter().map(|rule| format!("rule {rule}")));
    lines
}

pub struct Kernel {
    links: Vec<Value>,
    /// Every IPv4 route and every IPv6 route, in the kernel's order.
    pub rows: [Vec<Value>; 2],
    pub nexthops: Vec<Value>,
    routes: Vec<Route>,
    /// The sysctls' values, first by `all`, `default` or a link's name, and then by key.
    sysctls: BTreeMap<String, BTreeMap<String, String>>,
    /// Each rule, with the prefix that marks its address family.
    rules: Vec<(&'static str, Value)>,
    pub facts: Facts,
}

impl Kernel {
    pub fn read(node: &Node) -> Self {
        let ip = tools::find("ip");
        let show = |options: &str, commands: &str| -> Vec<Vec<Value>> {
            let mut command = tools::command(&ip);
            let printed = command
                .args(options.split(' '))
                .args(["-json", "-batch", "-"])
                .input(commands)
                .succeed();
            let arrays = serde_json::Deserializer::from_str(&printed.stdout).into_iter();
            arrays.map(Result::unwrap).collect()
        };
        let (mut plain, mut ipv4, mut ipv6, mut ipv6_rules) = node.enter(|| {
            let routes =
                |family: &str| show(&format!("{family} -Numeric -details"), "route show table all");
            (
                show("-details", "addr show\nnexthop show\nrule show"),
                routes("-4"),
                routes("-6"),
                show("-6", "rule show"),
            )
        });
        let (ipv4_rules, nexthops, mut links) = (plain.remove(2), plain.remove(1), plain.remove(0));
        links.retain(|link| link["ifname"] != "kube-ipvs0" && !filler::is_link(&link["ifname"]));
        ipv4.iter_mut().chain(&mut ipv6).for_each(|rows| rows.retain(|row| !filler::is_route(row)));
        let rows =
            ipv4[0].iter().map(|row| (row, false)).chain(ipv6[0].iter().map(|row| (row, true)));
        let routes =
            rows.filter_map(|(row, ipv6)| Route::if_wanted(row, ipv6, &nexthops)).collect();
        let ipv6_rules = ipv6_rules.remove(0).into_iter().map(|rule| ("ipv6 ", rule));
        let rules = ipv4_rules.into_iter().map(|rule| ("", rule)).chain(ipv6_rules).collect();
        let names = links.iter().map(|link| text(&link["ifname"])).chain(["all", "default"]);
        let names: Vec<&str> = names.collect();
        let sysctls =
            node.enter(|| names.iter().map(|name| (name.to_string(), sysctls_of(name))).collect());
        let rows = [ipv4.remove(0), ipv6.remove(0)];
        let kernel = Self { links, rows, nexthops, routes, sysctls, rules, facts: Facts::new() };
        Self { facts: kernel.facts(), ..kernel }
    }

    /// Returns the link of that name, or `Null` if it has just gone.
    pub fn link(&self, name: &str) -> &Value {
        self.links.iter().find(|link| link["ifname"] == name).unwrap_or(&Value::Null)
    }

    pub fn is_covered(&self, link: &Value) -> bool {
        let is_subnet = |address: &String| !address.ends_with("/32") && !address.ends_with("/128");
        let on_it = |route: &Route| route.devices.iter().any(|device| link["ifname"] == *device);
        let is_uplink = addresses(link).iter().any(is_subnet)
            || self.routes.iter().any(|route| route.is_default && on_it(route));
        is_uplink || (kind(link) != "veth" && !self.is_guest_bridge(link))
    }

    fn ports(&self, bridge: &Value) -> Vec<&Value> {
        self.links.iter().filter(|port| port["master"] == bridge["ifname"]).collect()
    }

    /// Every veth here has its peer in the same namespace.
    fn is_guest_bridge(&self, link: &Value) -> bool {
        let ports = self.ports(link);
        let is_bare = |link: &Value| items(&link["addr_info"]).all(|own| own["scope"] != "global");
        kind(link) == "bridge"
            && ports.len() == 2
            && is_bare(link)
            && ports.into_iter().all(is_bare)
    }

    pub fn is_portless_bridge(&self, link: &Value) -> bool {
        kind(link) == "bridge" && !self.ports(link).into_iter().any(|port| self.is_covered(port))
    }

    /// Returns the routes to directly connected subnets, each as `PREFIX dev LINK`.
    fn direct_routes(&self) -> BTreeSet<String> {
        let rows = self
            .rows
            .iter()
            .flatten()
            .filter(|row| row["type"] == UNICAST && row["table"] == "254");
        let hops = rows
            .flat_map(|row| hops(row, &self.nexthops).into_iter().map(move |(hop, _)| (row, hop)));
        let direct = hops.filter(|(_, hop)| hop["gateway"].is_null() && hop["via"].is_null());
        direct
            .map(|(row, hop)| format!("{} dev {}", text(&row["dst"]), text(&hop["dev"])))
            .collect()
    }

    /// An address counts from when it is added, usable or not.
    fn facts(&self) -> Facts {
        let mut facts = Facts::new();
        for link in &self.links {
            let name = text(&link["ifname"]);
            let state = if has_flag(link, "UP") { "up" } else { "down" };
            let master = link["master"].as_str().unwrap_or("none");
            for (property, value) in [
                ("", kind(link)),
                (" state", state),
                (" master", master),
                (" mac_in_use", text(&link["address"])),
                (" mtu", &link["mtu"].to_string()),
            ] {
                facts.insert(format!("link {name}{property}"), value.to_owned());
            }
            if kind(link) == "macvlan" {
                facts.insert(format!("setting {name} parent"), text(&link["link"]).to_owned());
            }
            facts.insert(format!("ifindex {name}"), link["ifindex"].to_string());
            let global = items(&link["addr_info"]).filter(|address| address["scope"] == "global");
            facts.extend(
                global.map(|address| (format!("address {name} {}", cidr(address)), String::new())),
            );
        }
        // Two routes can read the same, so each adds a mark.
        for route in &self.routes {
            facts.entry(format!("route {}", route.text)).or_default().push('+');
            facts.extend(
                route.mtu.map(|mtu| (format!("options {}", route.text), format!("mtu {mtu}"))),
            );
        }
        facts.extend(
            self.direct_routes()
                .into_iter()
                .map(|route| (format!("subnet {route}"), String::new())),
        );
        for (name, value) in self.sysctls.values().flatten() {
            facts.insert(format!("sysctl {name}"), value.clone());
        }
        let forwarding = facts["sysctl net.ipv4.conf.all.forwarding"].clone();
        facts.insert("sysctl net.ipv4.ip_forward".into(), forwarding);
        let rules =
            self.rules.iter().map(|(prefix, rule)| format!("rule {prefix}{}", rule_text(rule)));
        facts.extend(rules.map(|rule| (rule, String::new())));
        facts
    }

    pub fn covered(&self, watches_ipv6: bool) -> Lines {
        let covered: Vec<_> = self.links.iter().filter(|link| self.is_covered(link)).collect();
        let is_watched = |prefix: &str| {
            prefix.starts_with("10.") || (watches_ipv6 && prefix.starts_with("fd00:"))
        };
        let direct = self.direct_routes();

        let mut lines = Lines::new();
        for link in &covered {
            let name = text(&link["ifname"]);
            lines.insert(link_line(Link {
                name,
                kind: kind(link),
                up: has_flag(link, "UP"),
                carrier: has_flag(link, "LOWER_UP"),
                mtu: &link["mtu"],
                master: text(&link["master"]),
                has_port: covered.iter().any(|port| port["master"] == name),
            }));
            lines.extend(addresses(link).iter().map(|a| format!("address {name} {a}")));
            let subnets = addresses(link).into_iter().filter_map(|address| subnet(&address));
            let has_routes = has_flag(link, "UP") && !has_flag(link, "LOOPBACK");
            let subnets = subnets.filter(|subnet| has_routes && !is_watched(subnet));
            let routes = subnets.map(|subnet| format!("{subnet} dev {name}"));
            lines.extend(
                routes
                    .filter(|route| !direct.contains(route))
                    .map(|route| format!("no route to {route}")),
            );
        }
        for group in covered.iter().map(|link| text(&link["ifname"])).chain(["all", "default"]) {
            lines.extend(
                self.sysctls[group].iter().map(|(name, value)| format!("sysctl {name} {value}")),
            );
        }
        for route in &self.routes {
            let is_covered = |device: &String| covered.iter().any(|link| link["ifname"] == *device);
            let is_wanted = route.is_default || route.is_static || is_watched(&route.destination);
            if is_wanted && (route.devices.is_empty() || route.devices.iter().any(is_covered)) {
                lines.insert(format!("route {}", route.text));
            }
        }
        let own: Vec<_> = covered.iter().flat_map(|link| addresses(link)).collect();
        for (prefix, rule) in &self.rules {
            let is_single = rule["src"] != "all" && rule["srclen"].is_null();
            let source = format!("{}/", text(&rule["src"]));
            if !is_single || own.iter().any(|address| address.starts_with(&source)) {
                lines.insert(format!("rule {prefix}{}", rule_text(rule)));
            }
        }
        lines
    }
}

/// Reads one group of sysctls, and must be called inside the node. A link with a small MTU has no
/// IPv6 keys.
fn sysctls_of(group: &str) -> BTreeMap<String, String> {
    let read = |(family, last): (&str, &str)| {
        let value =
            fs::read_to_string(format!("/proc/sys/net/{family}/conf/{group}/{last}")).ok()?;
        Some((format!("net.{family}.conf.{group}.{last}"), value.trim().to_owned()))
    };
    SYSCTLS.into_iter().filter_map(read).collect()
}

/// The operations use only these two lengths, and single addresses.
fn subnet(address: &str) -> Option<String> {
    match address.rsplit_once('/')? {
        (ip, "24") => Some(format!("{}.0/24", ip.rsplit_once('.')?.0)),
        (ip, "64") => Some(format!("{}::/64", ip.split_once("::")?.0)),
        _ => None,
    }
}

struct Link<'a> {
    name: &'a str,
    kind: &'a str,
    up: bool,
    carrier: bool,
    mtu: &'a Value,
    master: &'a str,
    has_port: bool,
}

fn link_line(link: Link) -> String {
    let Link { name, kind, up, carrier, mtu, master, has_port } = link;
    let line = format!("link {name} {kind} up={up} master={master}");
    if kind == "bridge" && !has_port {
        return line;
    }
    format!("{line} carrier={} mtu={mtu}", up && carrier)
}

fn kind(link: &Value) -> &str {
    text(link["linkinfo"].get("info_kind").unwrap_or(&link["link_type"]))
}

fn addresses(link: &Value) -> Vec<String> {
    items(&link["addr_info"])
        .filter(|address| address["scope"] == "global" && address["tentative"].is_null())
        .map(cidr)
        .collect()
}

fn cidr(address: &Value) -> String {
    format!("{}/{}", text(&address["local"]), address["prefixlen"])
}

pub fn has_flag(link: &Value, flag: &str) -> bool {
    items(&link["flags"]).any(|set| set == flag)
}

struct Route {
    text: String,
    devices: Vec<String>,
    is_default: bool,
    destination: String,
    /// Whether the route is static, as is every route that the operations add.
    is_static: bool,
    mtu: Option<u64>,
}

impl Route {
    fn if_wanted(row: &Value, ipv6: bool, nexthops: &[Value]) -> Option<Self> {
        let destination = match (text(&row["dst"]), ipv6) {
            ("default", false) => "0.0.0.0/0".to_owned(),
            ("default", true) => "::/0".to_owned(),
            (prefix, _) if prefix.contains('/') => prefix.to_owned(),
            (address, false) => format!("{address}/32"),
            (address, true) => format!("{address}/128"),
        };
        let is_default = destination.ends_with("/0") || destination.ends_with("/1");
        let is_watched = destination.starts_with("10.") || destination.starts_with("fd00:");
        let by_kernel = row["protocol"] == "2";
        let hops = hops(row, nexthops);
        let kind = match text(&row["type"]) {
            LOCAL if !by_kernel => "local ",
            _ if by_kernel && !is_default && !is_watched => return None,
            UNICAST if !hops.is_empty() => "",
            UNICAST | "6" => "blackhole ",
            "7" => "unreachable ",
            "8" => "prohibit ",
            "9" => "throw ",
            _ => return None,
        };

        let mut ways: Vec<_> = hops
            .iter()
            .map(|(hop, weight)| {
                let way = way(hop, ipv6);
                if hops.len() == 1 { way } else { format!(" nexthop{way} weight {weight}") }
            })
            .collect();
        ways.sort();
        let ways = ways.concat();
        let says_default = destination.ends_with("/0") && (!ipv6 || ways.contains(" via "));
        let mut line =
            format!("{kind}{}{ways}", if says_default { "default" } else { &destination });
        if row["table"] == "100" {
            line += " table 100";
        }
        line += &word(" src ", &row["prefsrc"]);
        if row["metric"] != 0 {
            line += &word(" metric ", &row["metric"]);
        }
        let devices = hops.iter().map(|(hop, _)| text(&hop["dev"]).to_owned()).collect();
        let mtu = row["metrics"][0]["mtu"].as_u64();
        Some(Self { text: line, devices, is_default, destination, is_static: !by_kernel, mtu })
    }
}

/// The rows that hold a route's gateways and devices, with their weights.
pub fn hops<'a>(route: &'a Value, nexthops: &'a [Value]) -> Vec<(&'a Value, u64)> {
    let object = |id: &Value| nexthops.iter().find(|nexthop| nexthop["id"] == *id);
    let weight = |row: &Value| row["weight"].as_u64().unwrap_or(1);
    let mut hops: Vec<_> = match object(&route["nhid"]) {
        _ if ![UNICAST, LOCAL].contains(&text(&route["type"])) => Vec::new(),
        Some(nexthop) if nexthop["group"].is_array() => items(&nexthop["group"])
            .filter_map(|member| Some((object(&member["id"])?, weight(member))))
            .collect(),
        Some(nexthop) => vec![(nexthop, 1)],
        None if route["nexthops"].is_array() => {
            items(&route["nexthops"]).map(|hop| (hop, weight(hop))).collect()
        }
        None => vec![(route, 1)],
    };
    hops.retain(|(hop, _)| hop["dev"].is_string());
    hops
}

fn way(hop: &Value, ipv6: bool) -> String {
    let gateway = hop.get("gateway").unwrap_or(&hop["via"]["host"]);
    let via = if !ipv6 && text(gateway).contains(':') { " via inet6 " } else { " via " };
    word(via, gateway) + &word(" dev ", &hop["dev"])
}

fn rule_text(rule: &Value) -> String {
    let not = if rule.get("not").is_some() { " not" } else { "" };
    let single = rule["src"] != "all" && rule["srclen"].is_null();
    [
        format!("pref {}{not}", rule["priority"]),
        word(" from ", &rule["src"]),
        if single { "/32".to_owned() } else { word("/", &rule["srclen"]) },
        word(" to ", &rule["dst"]),
        word("/", &rule["dstlen"]),
        word(" iif ", &rule["iif"]),
        word(" fwmark ", &rule["fwmark"]),
        word(" lookup ", &rule["table"]),
        word(" ", &rule["action"]),
    ]
    .concat()
}

/// Returns `value` after its label, or the empty string if it is missing.
fn word(label: &str, value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(string) => format!("{label}{string}"),
        number => format!("{label}{number}"),
    }
}

pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
