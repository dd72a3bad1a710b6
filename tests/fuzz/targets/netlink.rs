//! A datagram is decoded, and the model follows whatever came of it.

#![no_main]

use std::sync::Arc;

use netdrift::kernel::netlink;
use netdrift::model::actor::Actor;
use netdrift::model::coverage::Coverage;
use netdrift::model::event::{Content, Event};
use netdrift::model::scope::Scope;
use netdrift::model::witness::Witness;

fn read(witness: &mut Witness, scope: &Scope) -> usize {
    let network = Arc::new(witness.expected().clone());
    witness.begin_read();
    witness
        .settle(network.clone(), &Coverage::of(&network, scope), Default::default())
        .entries
        .len()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let watched_routes =
        ["10.0.0.0/8", "2001:db8::/32"].map(|prefix| prefix.parse().unwrap()).to_vec();
    let scope = Arc::new(Scope { watched_routes, ..Scope::default() });
    // As a record that the ring buffer cut short, and as the answer to a route look-up.
    let (head, tail) = bytes.split_at(bytes.len() / 2);
    for length in [bytes.len(), bytes.len() * 2] {
        let _ = netlink::decode(&netlink::join_ends(head, tail, length), &scope.watched_routes);
    }
    netlink::decode_exit(bytes);

    let mut witness = Witness::new(scope.clone(), true);
    read(&mut witness, &scope);
    for message in netlink::messages(bytes).flatten() {
        if let Ok(Some(message)) = netlink::decode(message.into_inner(), &scope.watched_routes) {
            witness.observe(&Event {
                time: Default::default(),
                task: Actor::kernel(),
                process: 0,
                content: Content::Message(message),
            });
        }
    }
    read(&mut witness, &scope);
    assert_eq!(read(&mut witness, &scope), 0, "the same network twice is no change");
});
