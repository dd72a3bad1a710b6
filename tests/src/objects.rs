//! A node's links, addresses, routes, nexthop objects and rules, as `ip -details` shows them.
//!
//! Tests of the undo judge by this and not by netdrift's own view, which would hide whatever
//! netdrift does not read.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{Node, Run, text};

/// The fields that are an object's state or its number, and that no command sets.
const STATE: [&str; 27] = [
    "addr_info",
    "bridge_id",
    "config_pending",
    "designated_cost",
    "designated_port",
    "designated_root",
    "ifindex",
    "link_index",
    "max_mtu",
    "no",
    "operstate",
    "promiscuity",
    "allmulti",
    "qdisc",
    "root_id",
    "root_path_cost",
    "root_port",
    "secondary",
    "state",
    "tentative",
    "topology_change",
    "topology_change_ack",
    "topology_change_detected",
    "tso_max_segs",
    "tso_max_size",
    "unresolved",
    "usedbcqueuelen",
];
const STATE_FLAGS: [&str; 5] = ["LOWER_UP", "NO-CARRIER", "M-DOWN", "linkdown", "dead"];

#[derive(Clone, Debug, PartialEq)]
pub struct Objects {
    /// Each link's fields by the link's name. A nested field has a name such as `linkinfo.info_kind`.
    pub links: BTreeMap<String, BTreeMap<String, Value>>,
    /// The addresses, with their link's name in `dev`. The kernel's link-local ones are left out.
    pub addresses: Vec<Value>,
    /// The routes, without those that the kernel gives every link and every address.
    pub routes: Vec<Value>,
    pub nexthops: Vec<Value>,
    /// The rules in the kernel's order, each with its `family`.
    pub rules: Vec<Value>,
    pub names: BTreeMap<u64, String>,
}

impl Objects {
    pub fn read(node: &Node) -> Self {
        let show = |family: &str, commands: &str| -> Vec<Vec<Value>> {
            let mut ip = node.command("ip");
            let ip = ip.args(["-details", "-json", "-family", family, "-batch", "-"]);
            let lists = ip.input(commands).succeed().json_lines();
            lists.into_iter().map(|list| serde_json::from_value(list).unwrap()).collect()
        };
        let links = node.ip_json("-details address");
        let (mut routes, mut nexthops, mut rules) = (Vec::new(), Vec::new(), Vec::new());
        for family in ["inet", "inet6"] {
            let lists = show(family, "route show table all\nrule show\n");
            routes.extend(lists[0].iter().map(|route| with(route, "family", family)));
            rules.extend(lists[1].iter().map(|rule| with(rule, "family", family)));
        }
        routes.retain(|route| {
            route["protocol"] != "kernel"
                || (route["table"] != "local" && route["dst"] != "fe80::/64")
        });
        if routes.iter().any(|route| route.get("nhid").is_some()) {
            nexthops = node.ip_json("-details nexthop").iter().map(without_state).collect();
        }
        let addresses = links.iter().flat_map(|link| {
            let all = link["addr_info"].as_array().unwrap().iter();
            let manual = all.filter(|address| {
                !text(&address["local"]).contains("ff:fe") && address["stable-privacy"] != true
            });
            manual.map(|address| with(address, "dev", text(&link["ifname"])))
        });
        let name = |link: &Value| text(&link["ifname"]).to_owned();
        let fields = |link: &Value| (name(link), flatten("", &without_state(link)).collect());
        Self {
            links: links.iter().map(fields).collect(),
            addresses: addresses.collect(),
            routes,
            nexthops,
            rules,
            names: links
                .iter()
                .map(|link| (link["ifindex"].as_u64().unwrap(), name(link)))
                .collect(),
        }
    }

    /// One line for each field of a link, and for each other object.
    pub fn lines(&self) -> BTreeSet<String> {
        let links = self.links.iter().flat_map(|(name, fields)| {
            fields.iter().map(move |(field, value)| format!("link {name} {field} {value}"))
        });
        let others = [&self.addresses, &self.routes, &self.nexthops, &self.rules];
        links.chain(others.into_iter().flatten().map(Value::to_string)).collect()
    }

    /// Fails unless the node has exactly these objects. `context` ends the message.
    #[track_caller]
    pub fn assert_on(&self, node: &Node, context: &str) {
        let (wanted, found) = (self.lines(), Self::read(node).lines());
        let (missing, extra) = (&wanted - &found, &found - &wanted);
        assert!(wanted == found, "missing: {missing:#?}\nextra: {extra:#?}\n{context}");
    }
}

fn with(object: &Value, key: &str, value: &str) -> Value {
    let mut object = without_state(object);
    object[key] = value.into();
    object
}

fn without_state(value: &Value) -> Value {
    match value {
        Value::Object(object) => {
            let is_state = |key: &str| STATE.contains(&key) || key.ends_with("_timer");
            let fields = object.iter().filter(|(key, _)| !is_state(key));
            // A lifetime runs down, so only whether it has begun or ended is kept.
            let field = |(key, value): (&String, &Value)| match value.as_u64() {
                Some(1..0xffff_ffff) if key.ends_with("_life_time") || key == "expires" => {
                    (key.clone(), json!("limited"))
                }
                _ => (key.clone(), without_state(value)),
            };
            Value::Object(fields.map(field).collect())
        }
        Value::Array(list) => {
            let is_state = |item: &Value| STATE_FLAGS.iter().any(|flag| item == flag);
            list.iter().filter(|item| !is_state(item)).map(without_state).collect()
        }
        plain => plain.clone(),
    }
}

fn flatten(path: &str, value: &Value) -> std::vec::IntoIter<(String, Value)> {
    let fields: Vec<(String, Value)> = match value {
        Value::Object(object) => {
            let prefix = if path.is_empty() { String::new() } else { format!("{path}.") };
            object
                .iter()
                .flat_map(|(key, value)| flatten(&format!("{prefix}{key}"), value))
                .collect()
        }
        Value::Array(flags) if path == "flags" => {
            flags.iter().map(|flag| (format!("flags.{}", text(flag)), json!(true))).collect()
        }
        // A port's `id` is its number on the bridge.
        _ if path == "linkinfo.info_slave_data.id" => Vec::new(),
        other => vec![(path.to_owned(), other.clone())],
    };
    fields.into_iter()
}
