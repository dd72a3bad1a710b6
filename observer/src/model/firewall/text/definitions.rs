//! Writes what a table, a chain, a set or an object is, and the elements of sets.
//!
//! A definition in nft's syntax is what stands between the braces when the thing is added.

use super::has_built_in_hook;
use super::nft::{OBJECT_KINDS, Writer, comment, duration};
use super::nft_values::{self, Type, string};
use super::words::{Names, bit_names, joined, name_of, opaque, protocol, quoted, when, word};
use crate::model::firewall::rule::{
    Bytes, SET_CONSTANT, SET_DYNAMIC, SET_INTERVAL, SET_TIMEOUT, Set, Statement, VERDICT_TYPE,
};
use crate::model::firewall::ruleset::{Chain, Hook, Ipset, Member, Object, ObjectKind, Table};
use crate::model::firewall::subject::{Family, TableName};
use crate::model::network::link::mac_text;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;

/// What stands between the key and the value, in the type and in the elements of a map.
pub const MAP_SEPARATOR: &str = " : ";

fn clauses(parts: impl IntoIterator<Item = String>) -> Name {
    let parts = parts.into_iter().filter(|part| !part.is_empty());
    Name::from_escaped(joined(parts.map(|part| part + ";")))
}

fn remark(text: &Option<Bytes>) -> String {
    text.as_deref().map(comment).unwrap_or_default()
}

fn devices(names: &[Bytes]) -> String {
    let mut names: Vec<String> = names.iter().map(|name| string(name)).collect();
    names.sort();
    when(!names.is_empty(), format!("devices = {{ {} }}", names.join(", ")))
}

pub fn table(table: &Table) -> Name {
    clauses([remark(&table.comment), when(table.is_dormant, "flags dormant")])
}

pub fn built_in_chain(name: &str, drops: bool) -> Name {
    Name::from_escaped(format!("-P {name} {}", if drops { "DROP" } else { "ACCEPT" }))
}

/// The policy comes last, where `line::drops` looks for it.
pub fn chain(table: &TableName, chain: &Chain) -> Name {
    let Some(Hook { kind, number, priority, devices: links, drops }) = &chain.hook else {
        return clauses([remark(&chain.comment)]);
    };
    if has_built_in_hook(table, chain) {
        return built_in_chain(&chain.name, *drops);
    }
    let hooks: &[&str] = match table.family {
        Family::Arp => &["input", "output"],
        Family::Netdev => &["ingress", "egress"],
        _ => &["prerouting", "input", "forward", "output", "postrouting", "ingress"],
    };
    let hook = hooks
        .get(*number as usize)
        .map_or(opaque("hook", number.to_be_bytes()), |hook| (*hook).into());
    let links = match &links[..] {
        [link] => format!("device {}", string(link)),
        _ => devices(links),
    };
    clauses([
        remark(&chain.comment),
        joined([format!("type {kind} hook {hook}"), links, format!("priority {priority}")]),
        format!("policy {}", if *drops { "drop" } else { "accept" }),
    ])
}

pub fn set(family: Family, set: &Set, names: Names) -> Listing {
    let declare = |number: u32| match nft_values::declared(number) {
        _ if number == VERDICT_TYPE => ("verdict".to_owned(), Vec::new()),
        Some(parts) => {
            let (words, types): (Vec<&str>, Vec<Type>) = parts.into_iter().unzip();
            (words.join(" . "), types)
        }
        None => (opaque("type", number.to_be_bytes()), Vec::new()),
    };
    let (key, key_types) = declare(set.key_type);
    let (value, value_types) = match set.object_kind {
        Some(kind) => (object_kind(kind), Vec::new()),
        None => set.value_type.map(declare).unwrap_or_default(),
    };
    let flags = [
        (SET_CONSTANT, "constant"),
        (SET_DYNAMIC, "dynamic"),
        (SET_INTERVAL, "interval"),
        (SET_TIMEOUT, "timeout"),
    ];
    let flags: Vec<&str> =
        flags.iter().filter(|(bit, _)| set.flags & bit != 0).map(|(_, name)| *name).collect();
    let writer = Writer::new(family, names);
    let definition = clauses([
        format!("type {key}{}{value}", when(!value.is_empty(), MAP_SEPARATOR)),
        // nft gives a constant set the size of its elements.
        when(set.max_size != 0 && set.flags & SET_CONSTANT == 0, format!("size {}", set.max_size)),
        when(!flags.is_empty(), format!("flags {}", flags.join(","))),
        when(set.merges_ranges, "auto-merge"),
        joined(set.statements.iter().map(|statement| writer.statement(statement))),
        when(set.timeout_ms != 0, format!("timeout {}", duration(set.timeout_ms))),
        remark(&set.comment),
    ]);
    let elements = set.elements.iter().flatten();
    let lines = elements.map(|element| writer.element(set, element, &key_types, &value_types));
    Listing { definition, lines: lines.map(Name::from_escaped).collect() }
}

fn object_kind(number: u32) -> String {
    name_of(number.into(), OBJECT_KINDS).map_or(format!("object{number}"), str::to_owned)
}

/// Returns the kind of the object, and its definition.
pub fn object(family: Family, object: &Object, names: Names) -> (Name, Name) {
    let (kind, parts) = match &object.kind {
        ObjectKind::Stateful(kind, statement) => {
            let text = Writer::new(family, names).statement(statement);
            let settings = match statement {
                Statement::Counter => "",
                _ => text.trim_start_matches("limit ").trim_start_matches("quota "),
            };
            (object_kind(*kind), vec![settings.to_owned()])
        }
        ObjectKind::Helper { name, family, protocol: number } => {
            let family = Family::from_number(*family).map(|family| format!("l3proto {family}"));
            let helper = format!("type {} protocol {}", string(name), protocol(*number));
            ("ct helper".into(), vec![helper, family.unwrap_or_default()])
        }
        ObjectKind::Flowtable { priority, devices: links, flags } => {
            let hook = format!("hook ingress priority {priority}");
            let flags = [when(flags & 1 != 0, "flags offload"), when(flags & 2 != 0, "counter")];
            ("flowtable".into(), [hook, devices(links)].into_iter().chain(flags).collect())
        }
    };
    (Name::from_escaped(kind), clauses(parts.into_iter().chain([remark(&object.comment)])))
}

/// Writes an ipset as the arguments of `ipset create` and `ipset add`. The size of the hash table is
/// left out, since it grows by itself.
pub fn ipset(set: &Ipset) -> Listing {
    let options = [(8, "counters"), (16, "comment"), (32, "forceadd"), (64, "skbinfo")];
    let option = |name: &str, value: Option<String>| {
        value.map(|value| format!("{name} {value}")).unwrap_or_default()
    };
    let family = name_of(set.family.into(), &[(2, "inet"), (10, "inet6")])
        .filter(|_| set.kind.starts_with("hash:"));
    let size = if set.kind.starts_with("list:") { "size" } else { "maxelem" };
    let definition = joined([
        word(set.kind.as_bytes()).replace('"', ""),
        option("family", family.map(str::to_owned)),
        option("range", set.addresses.map(|(first, last)| format!("{first}-{last}"))),
        option("range", set.ports.map(|(first, last)| format!("{first}-{last}"))),
        option(size, set.max_size.map(|size| size.to_string())),
        option("netmask", set.netmask.map(|length| length.to_string())),
        option("timeout", set.timeout.map(|seconds| seconds.to_string())),
        bit_names(set.flags.into(), &options)
            .map_or(opaque("options", set.flags.to_be_bytes()), joined),
    ]);
    let mut lines: Vec<Name> =
        set.members.iter().flatten().map(|member| self::member(set, member)).collect();
    // Only a list of sets has an order of its own.
    if !set.kind.starts_with("list:") {
        lines.sort();
    }
    Listing { definition: Name::from_escaped(definition), lines: lines.into() }
}

fn member(set: &Ipset, member: &Member) -> Name {
    const PHYSICAL_DEVICE: u32 = 2;
    let mut addresses = member.addresses.iter();
    let dimensions = set.kind.split_once(':').map_or("", |(_, dimensions)| dimensions).split(',');
    let parts = dimensions.filter_map(|dimension| match dimension {
        "ip" | "net" => match *addresses.next()? {
            (Some(address), Some(length)) if length < if address.is_ipv4() { 32 } else { 128 } => {
                Some(format!("{address}/{length}"))
            }
            (address, _) => address.map(|address| address.to_string()),
        },
        "port" => member.port.map(|port| match member.protocol {
            Some(1) => format!("icmp:{}/{}", port >> 8, port & 0xff),
            Some(58) => format!("icmpv6:{}/{}", port >> 8, port & 0xff),
            Some(number) => format!("{}:{port}", protocol(number)),
            None => port.to_string(),
        }),
        "mac" => member.mac.as_deref().map(mac_text),
        "mark" => member.mark.map(|mark| format!("{mark:#x}")),
        _ => member
            .name
            .as_deref()
            .map(|name| when(member.flags & PHYSICAL_DEVICE != 0, "physdev:") + &word(name)),
    });
    Name::from_escaped(joined([
        parts.collect::<Vec<String>>().join(","),
        when(set.timeout.is_some(), "timeout 0"),
        when(member.flags & 4 != 0, "nomatch"),
        when(member.flags & 128 != 0, "wildcard"),
        member
            .comment
            .as_deref()
            .map(|text| format!("comment {}", quoted(text)))
            .unwrap_or_default(),
    ]))
}
