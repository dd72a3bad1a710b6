//! Judges what an undo script did by what `ip` shows, and by the kernel's own look-ups.

use std::collections::BTreeSet;

use netdrift_tests::{Node, Objects, Run, Value, text};

/// The first of these stands for the Internet. The others lie in the prefixes of the operations.
const DESTINATIONS: [&str; 14] = [
    "198.18.0.1",
    "8.8.8.8",
    "192.0.2.77",
    "10.1.1.77",
    "10.1.2.77",
    "10.1.3.77",
    "10.2.200.1",
    "10.3.200.1",
    "172.30.0.1",
    "2001:db8::77",
    "2001:db9::77",
    "fd00:1::77",
    "fd00:2::77",
    "2600::1",
];

/// The fields that tell an address, a route or a rule from another. The rest are its attributes.
const ADDRESS_KEY: &[&str] = &["dev", "local", "prefixlen", "address"];
const ROUTE_KEY: &[&str] = &["family", "table", "type", "dst", "from", "tos", "gateway", "dev"];
const RULE_KEY: &[&str] = &["family", "not", "src", "dst", "fwmark", "iif", "oif", "goto"];
/// The fields of a link that are drift when they change.
const LINK_FACTS: [&str; 3] = ["linkinfo.info_kind", "flags.UP", "master"];

pub struct State {
    objects: Objects,
    reachable: BTreeSet<&'static str>,
}

impl State {
    pub fn read(node: &Node) -> Self {
        let lookups = DESTINATIONS.map(|ip| format!("route get {ip}\n")).concat();
        let mut ip = node.command("ip");
        let answers = ip.args(["-force", "-batch", "-"]).input(lookups).outcome().stdout;
        let is_reachable =
            |ip: &&str| answers.lines().any(|line| line.starts_with(&format!("{ip} ")));
        Self {
            objects: Objects::read(node),
            reachable: DESTINATIONS.into_iter().filter(is_reachable).collect(),
        }
    }
}

/// The node at the baseline, just before the script, and after it.
pub struct States<'a> {
    pub baseline: &'a State,
    pub before: &'a State,
    pub after: &'a State,
}

impl States<'_> {
    /// Lists what the script did wrong. `is_whole` says that it claims to bring everything back.
    pub fn faults(&self, is_whole: bool) -> Vec<String> {
        let mut faults = [self.cut_off(), self.wrong_links(), self.wrong_objects()].concat();
        faults.extend(self.not_back().into_iter().filter(|_| is_whole));
        faults
    }

    /// Undoing an added route may end a path that the baseline lacked, but not the way out.
    fn cut_off(&self) -> Vec<String> {
        let lost = self.before.reachable.difference(&self.after.reachable);
        let lost = lost
            .filter(|ip| self.baseline.reachable.contains(*ip) || DESTINATIONS[..2].contains(ip));
        lost.map(|ip| format!("{ip} is cut off")).collect()
    }

    /// The name that a link had before the script, unless the script made it.
    fn name_before(&self, name: &str) -> Option<&String> {
        let (index, _) = self.after.objects.names.iter().find(|(_, other)| *other == name)?;
        self.before.objects.names.get(index)
    }

    /// Each field of a link is as it was at the baseline, or as the script found it.
    fn wrong_links(&self) -> Vec<String> {
        let mut faults: Vec<String> = Vec::new();
        for (name, fields) in &self.after.objects.links {
            let before = self.name_before(name).map(|old| &self.before.objects.links[old]);
            let known: Vec<_> =
                self.baseline.objects.links.get(name).into_iter().chain(before).collect();
            // A bridge without ports has a random MAC, or none once its last port has left.
            let mut masters =
                self.baseline.objects.links.values().filter_map(|link| link.get("master"));
            let had_no_mac = fields.get("linkinfo.info_kind").is_some_and(|kind| kind == "bridge")
                && masters.all(|master| master != name);
            // These follow other links: a bridge's ports, or the name of a parent or a peer.
            let follows = |field: &str| {
                before.is_some()
                    && (matches!(
                        field,
                        "ifname"
                            | "link"
                            | "linkinfo.info_data.link"
                            | "mtu"
                            | "inet6_addr_gen_mode"
                    ) || (field == "address"
                        && fields.get("linkinfo.info_kind").is_some_and(|kind| kind == "bridge"))
                        || field.starts_with("gso_"))
            };
            let all: BTreeSet<&String> =
                known.iter().flat_map(|link| link.keys()).chain(fields.keys()).collect();
            let is_wrong =
                |field: &&String| known.iter().all(|link| link.get(*field) != fields.get(*field));
            let wrong = all
                .into_iter()
                .filter(is_wrong)
                .filter(|field| !(follows(field) || (had_no_mac && *field == "address")));
            faults.extend(wrong.map(|field| format!("{name} has {field} {:?}", fields.get(field))));
        }
        faults
    }

    /// Each other object is one that the baseline had or that the script found, in every attribute.
    fn wrong_objects(&self) -> Vec<String> {
        let [baseline, before, after] =
            [self.baseline, self.before, self.after].map(|state| &state.objects);
        let was_there = |object: &Value, lists: [&Vec<Value>; 2]| {
            // A rename gives the link's addresses new labels.
            let renamed = object["dev"]
                .as_str()
                .and_then(|name| self.name_before(name).filter(|old| *old != name));
            let is_same = |old: &Value| match renamed {
                Some(name) => {
                    old["dev"] == **name
                        && without(old, &["dev", "label"]) == without(object, &["dev", "label"])
                }
                None => old == object,
            };
            lists[0].contains(object) || lists[1].iter().any(is_same)
        };
        // The kernel's routes follow from the addresses, and any that uses an object from that.
        let has_same_addresses = sorted(&after.addresses) == sorted(&baseline.addresses);
        let routes =
            after.routes.iter().filter(|route| route["protocol"] != "kernel" || has_same_addresses);
        let lists = [
            (after.addresses.iter().collect(), [&baseline.addresses, &before.addresses]),
            (routes.collect::<Vec<_>>(), [&baseline.routes, &before.routes]),
            (after.rules.iter().collect(), [&baseline.rules, &before.rules]),
        ];
        let wrong = lists.iter().flat_map(|(objects, lists)| {
            objects.iter().filter(|object| !was_there(object, *lists))
        });
        wrong.map(|object| format!("there never was {object}")).collect()
    }

    /// Lists the differences from the baseline, other than in what netdrift does not call drift.
    fn not_back(&self) -> Vec<String> {
        let [baseline, after] =
            [self.baseline, self.after].map(|state| facts(&state.objects, &self.baseline.objects));
        let missing = baseline.difference(&after).map(|fact| format!("missing: {fact}"));
        missing.chain(after.difference(&baseline).map(|fact| format!("extra: {fact}"))).collect()
    }
}

fn sorted(objects: &[Value]) -> BTreeSet<String> {
    objects.iter().map(Value::to_string).collect()
}

fn without(object: &Value, keys: &[&str]) -> Value {
    let mut object = object.clone();
    object.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str()));
    object
}

/// What the manual says is covered, on a node whose config names every link. Metrics and priorities
/// are left out, since a new number is drift only if it changes an order.
fn facts(objects: &Objects, baseline: &Objects) -> BTreeSet<String> {
    let key = |object: &Value, keys: &[&str]| {
        keys.iter().map(|key| object[key].to_string()).collect::<Vec<_>>().join(" ")
    };
    let links = objects
        .links
        .iter()
        .map(|(name, fields)| format!("{name} {:?}", LINK_FACTS.map(|fact| fields.get(fact))));
    let addresses = objects.addresses.iter().filter(|address| address["scope"] == "global");
    // Routes over an overlay are not covered, nor those over a veth that holds no subnet.
    let carries_routes = |name: &str| {
        let holds_subnet = baseline.addresses.iter().any(|address| {
            (address["dev"] == name && address["scope"] == "global")
                && !matches!(address["prefixlen"].as_u64(), Some(32 | 128))
        });
        let kind = baseline.links.get(name).and_then(|link| link.get("linkinfo.info_kind"));
        kind.is_none_or(|kind| kind != "vxlan" && (kind != "veth" || holds_subnet))
    };
    let routes = objects.routes.iter().filter(|route| {
        let hops = route["nexthops"].as_array().into_iter().flatten().chain([*route]);
        let is_host_route = !text(&route["dst"]).contains('/') && route["dst"] != "default";
        (route["protocol"] != "kernel" && !is_host_route)
            && hops.filter_map(|hop| hop["dev"].as_str()).all(carries_routes)
    });
    // A rule for one address counts only while that is the node's.
    let rules =
        objects.rules.iter().filter(|rule| rule["src"] == "all" || rule.get("srclen").is_some());
    (links.chain(addresses.map(|address| key(address, ADDRESS_KEY))))
        .chain(routes.map(|route| key(route, ROUTE_KEY)))
        .chain(rules.map(|rule| key(rule, RULE_KEY)))
        .collect()
}
