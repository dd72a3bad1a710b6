//! What the fuzz targets in `tests/fuzz` do with their input.
//!
//! The bodies are here so that the rest of the crate can stay private. Each panics on a fault.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::kernel::ebpf::btf::Btf;
use crate::kernel::netfilter::channel::{Each, Queries};
use crate::kernel::netfilter::message::Attributes;
use crate::kernel::netfilter::{ipset, legacy, nftables};
use crate::kernel::netlink;
use crate::kernel::sys::confined::Query;
use crate::model::attribution::actor::Actor;
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::event::{Content, Event};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::firewall::context::FirewallContext;
use crate::model::firewall::ruleset::{Interest, Table, Wanted};
use crate::model::firewall::subject::{Family, Subject, TableName};
use crate::model::firewall::text::words::Names;
use crate::model::firewall::{adoption, facts, undo};
use crate::model::history::Entry;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::section::{FIREWALL, Section};
use crate::model::pair::Pair;
use crate::store::history::History;

/// Parses a BTF file, and searches it.
pub fn btf(bytes: &[u8]) {
    if let Ok(btf) = Btf::parse(bytes) {
        let (outer, inner) = (btf.offset("net.ns"), btf.offset("net.ns.inum"));
        assert!(inner.is_none() || outer.is_some(), "a member was found inside one that was not");
    }
}

/// Answers each query with those of its messages that the kernel could have sent for it.
struct Recording<'a>(&'a [u8]);

impl Queries for Recording<'_> {
    fn ask(&mut self, query: Query, family: u8, filter: &[(u16, &[u8])], each: Each) -> Result<()> {
        // nftables answers with the type before that of the request, and ipset with the same.
        let types = [query.message_type() - 1, query.message_type()];
        for message in
            netlink::messages(self.0).flatten().filter(|it| types.contains(&it.message_type()))
        {
            let (own_family, attributes) = Attributes::of_message(message.payload())?;
            let is_asked_for = [0, own_family].contains(&family)
                && filter.iter().filter(|(kind, _)| *kind <= 3).all(|(kind, value)| {
                    attributes.name(*kind) == Attributes(vec![(0, value)]).name(0)
                });
            if is_asked_for && !each(own_family, attributes)? {
                break;
            }
        }
        Ok(())
    }
}

/// Reads the bytes as the answers of nftables and ipset, and as a table of iptables-legacy after its
/// summary. Then plans the undo of making those rules, and of losing them.
pub fn firewall(bytes: &[u8]) {
    let (kernel, everything): (_, Wanted) = (&mut Recording(bytes), &|_| Interest::Content);
    let mut tables: Vec<Table> = nftables::tables(kernel).unwrap_or_default();
    let listed = |table: &TableName| {
        let list = nftables::list_chains(&mut Recording(bytes), table.family, everything);
        list.unwrap_or_default().wanted.remove(&table.name).into_iter().flatten().collect()
    };
    let _ = nftables::fill(kernel, &mut tables, &listed, everything);
    for (family, (info, entries)) in
        [Family::Ip, Family::Ip6].into_iter().zip(bytes.split_first_chunk().into_iter().cycle())
    {
        let name = TableName { is_legacy: true, family, name: "filter".into() };
        tables.extend(
            legacy::RawTable::scan(&name, &legacy::Info(*info), entries, Some(everything))
                .and_then(|raw| raw.decode_all()),
        );
    }
    let mut sets = ipset::list(kernel).unwrap_or_default();
    let _ = ipset::fill(kernel, &mut sets);

    let names = Names { link: &|_| Some(b"eth0".to_vec()), ipset: &|_| Some("set".into()) };
    let mut content = facts::Content::of_tables(&tables, names, &[]);
    content.facts.extend(facts::Content::of_ipsets(&sets).facts);
    for (name, value) in &content.facts {
        assert_eq!(Subject::parse(name).map(|subject| subject.to_name()).as_ref(), Some(name));
        let lines = value.listing.iter().flat_map(|listing| listing.all_lines());
        assert!(lines.chain([name]).all(|line| !line.contains(char::is_control)), "{value:?}");
    }
    let changed: Vec<&Name> = content.facts.keys().collect();
    let [empty, full] = [facts::Content::default(), content.clone()].map(|content| {
        let mut section = Section::default();
        section.add_location("nftables", content.facts);
        Network {
            sections: [(FIREWALL.into(), section)].into(),
            firewall: Arc::new(FirewallContext {
                layout: content.layout,
                ..FirewallContext::default()
            }),
            ..Network::default()
        }
    });
    for networks in [Pair::new(&empty, &full), Pair::new(&full, &empty)] {
        adoption::adopt(&mut std::borrow::Cow::Borrowed(networks.old), networks.new);
        undo::steps(&changed, networks);
    }
}

/// Appends an entry to a history file in the empty folder `state`. Whatever the file held, the new
/// entry must be read last.
pub fn history(bytes: &[u8], state: &Path) {
    fs::create_dir(state.join("history")).unwrap();
    fs::write(state.join("history/00000001.jsonl"), bytes).unwrap();

    let history = History::in_folder(state);
    let entry = Entry::gap("appended".into(), Timestamp::default());
    history.writer().append(&mut [entry.clone()].into()).unwrap();
    let mut cursor = history.cursor();
    let batches =
        std::iter::from_fn(|| Some(cursor.next_batch().unwrap()).filter(|batch| !batch.is_empty()));
    assert_eq!(batches.flatten().last(), Some(entry));
}

/// Decodes a netlink datagram, and feeds the decoded messages to a `ChangeTracker`.
pub fn netlink(bytes: &[u8]) {
    let watched_routes =
        ["10.0.0.0/8", "2001:db8::/32"].map(|prefix| prefix.parse().unwrap()).to_vec();
    let scope = Arc::new(Scope { watched_routes, ..Scope::default() });
    // The same bytes also stand for a record that the ring buffer cut short, and for the answer to
    // a route look-up.
    let (head, tail) = bytes.split_at(bytes.len() / 2);
    for length in [bytes.len(), bytes.len() * 2] {
        let _ = netlink::decode(&netlink::join_ends(head, tail, length), &scope.watched_routes);
    }
    netlink::decode_pick(bytes);

    let mut tracker = ChangeTracker::new(scope.clone(), true);
    count_changes_in_a_read(&mut tracker, &scope);
    for message in netlink::messages(bytes).flatten() {
        if let Ok(Some(message)) = netlink::decode(message.into_inner(), &scope.watched_routes) {
            tracker.observe(&Event {
                time: Timestamp::default(),
                task: Actor::kernel(),
                process: 0,
                content: Content::Message(message),
            });
        }
    }
    count_changes_in_a_read(&mut tracker, &scope);
    let changes = count_changes_in_a_read(&mut tracker, &scope);
    assert_eq!(changes, 0, "the same network twice is no change");
}

/// Settles a read that finds exactly what the events so far lead to, and counts its changes.
fn count_changes_in_a_read(tracker: &mut ChangeTracker, scope: &Scope) -> usize {
    let network = Arc::new(tracker.expected().clone());

    let coverage = Coverage::new(&network, scope);
    tracker.begin_read();
    tracker.settle(network, &coverage, Timestamp::default()).entries.len()
}
