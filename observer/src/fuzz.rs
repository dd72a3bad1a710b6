//! What the fuzz targets in `tests/fuzz` do with their input.
//!
//! The bodies are here so that the rest of the crate can stay private. Each panics on a fault.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use crate::kernel::ebpf::btf::Btf;
use crate::kernel::netlink;
use crate::model::attribution::actor::Actor;
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::event::{Content, Event};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::history::Entry;
use crate::store::history::History;

/// Parses a BTF file, and searches it.
pub fn btf(bytes: &[u8]) {
    if let Ok(btf) = Btf::parse(bytes) {
        let (outer, inner) = (btf.offset("net.ns"), btf.offset("net.ns.inum"));
        assert!(inner.is_none() || outer.is_some(), "a member was found inside one that was not");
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
