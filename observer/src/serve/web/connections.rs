//! Bounds the number of connections, and the memory in responses that they have yet to read.
//!
//! A new client is never turned away: room is made by closing the connection that has been
//! idle longest, among those of the address that holds the most.

use std::{
    cmp::Reverse,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use bytes::Bytes;
use tokio::sync::Notify;

use super::auth::Queue;

pub const MAX_CONNECTIONS: usize = 64;
/// The budget for the bodies that all clients together have yet to read. The newest response is
/// exempt, so that a response of any size can be sent.
const MAX_UNSENT_BYTES: usize = 2 << 20;

/// What the connections from one address share.
pub struct Peer {
    pub address: IpAddr,
    pub password_checks: Queue,
}

/// The open connections, ordered so that the one that has been idle longest comes first.
#[derive(Default)]
pub struct Connections(Mutex<Vec<Entry>>);

struct Entry {
    peer: Arc<Peer>,
    evict: Arc<Notify>,
    /// The bodies of this connection's responses. hyper drops each once it has been sent.
    bodies: Vec<Weak<Vec<u8>>>,
}

/// The handle of one open connection. Dropping it removes the connection from `Connections`.
pub struct Connection {
    all: Arc<Connections>,
    peer: Arc<Peer>,
    evict: Arc<Notify>,
    requested: Notify,
}

struct Body(Arc<Vec<u8>>);

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Entry {
    fn is(&self, connection: &Connection) -> bool {
        Arc::ptr_eq(&self.evict, &connection.evict)
    }

    fn unsent_bytes(&self) -> usize {
        let bodies = self.bodies.iter().filter_map(Weak::upgrade);
        bodies.map(|body| body.capacity()).sum()
    }
}

impl Connections {
    /// Registers a new connection, and evicts another if the limit has been reached.
    pub fn admit(self: &Arc<Self>, address: IpAddr) -> Connection {
        let mut entries = self.lock();
        if entries.len() >= MAX_CONNECTIONS {
            evict_one(&mut entries, |_| true);
        }
        let peer = match entries.iter().find(|entry| entry.peer.address == address) {
            Some(entry) => entry.peer.clone(),
            None => Arc::new(Peer { address, password_checks: Queue::default() }),
        };
        let evict = Arc::new(Notify::new());
        entries.push(Entry { peer: peer.clone(), evict: evict.clone(), bodies: Vec::new() });
        Connection { all: self.clone(), peer, evict, requested: Notify::new() }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Evicts the longest idle candidate of the address that has the most connections. Returns false if
/// there is no candidate.
fn evict_one(entries: &mut Vec<Entry>, is_candidate: impl Fn(&Entry) -> bool) -> bool {
    let peer_connections = |entry: &Entry| {
        let same_peer = |other: &&Entry| Arc::ptr_eq(&other.peer, &entry.peer);
        entries.iter().filter(same_peer).count()
    };
    let victim = (0..entries.len())
        .filter(|&index| is_candidate(&entries[index]))
        .min_by_key(|&index| Reverse(peer_connections(&entries[index])));
    victim.map(|index| entries.remove(index).evict.notify_one()).is_some()
}

impl Connection {
    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    pub async fn evicted(&self) {
        self.evict.notified().await;
    }

    pub async fn first_request(&self) {
        self.requested.notified().await;
    }

    /// Notes that a request has arrived, which makes this connection the most recently used.
    pub fn begin_request(&self) {
        self.requested.notify_one();
        let mut entries = self.all.lock();
        if let Some(index) = entries.iter().position(|entry| entry.is(self)) {
            entries[index..].rotate_left(1);
        }
    }

    /// Counts `body` against the budget until it is sent, closing slower readers to make room.
    pub fn charge(&self, mut body: Vec<u8>) -> Bytes {
        body.shrink_to_fit();
        let body = Arc::new(body);
        let mut entries = self.all.lock();
        while entries.iter().map(Entry::unsent_bytes).sum::<usize>() > MAX_UNSENT_BYTES
            && evict_one(&mut entries, |entry| entry.unsent_bytes() > 0 && !entry.is(self))
        {
        }
        if let Some(entry) = entries.iter_mut().find(|entry| entry.is(self)) {
            entry.bodies.retain(|earlier| earlier.strong_count() > 0);
            entry.bodies.push(Arc::downgrade(&body));
        }
        Bytes::from_owner(Body(body))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.all.lock().retain(|entry| !entry.is(self));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCRAPER: [u8; 4] = [192, 0, 2, 1];
    const CROWD: [u8; 4] = [192, 0, 2, 2];

    fn is_open(connection: &Connection) -> bool {
        let entries = connection.all.lock();
        entries.iter().any(|entry| entry.is(connection))
    }

    #[test]
    fn a_crowd_from_one_address_displaces_only_itself() {
        let all = Arc::new(Connections::default());
        let scraper = all.admit(SCRAPER.into());
        let crowd: Vec<_> = (0..1000).map(|_| all.admit(CROWD.into())).collect();
        assert!(is_open(&scraper));
        let (older, newer) = crowd.split_at(1000 - (MAX_CONNECTIONS - 1));
        assert!(!older.iter().any(is_open));
        assert!(newer.iter().all(is_open));
    }

    #[test]
    fn a_request_makes_a_connection_the_last_to_go() {
        let all = Arc::new(Connections::default());
        let crowd: Vec<_> = (0..MAX_CONNECTIONS).map(|_| all.admit(CROWD.into())).collect();
        crowd[0].begin_request();
        let _newcomer = all.admit(CROWD.into());
        assert!(is_open(&crowd[0]));
        assert!(!is_open(&crowd[1]));
    }

    #[test]
    fn only_unread_responses_count_against_the_budget() {
        let all = Arc::new(Connections::default());
        let [quick, slow, next] = [(); 3].map(|()| all.admit(CROWD.into()));
        drop(quick.charge(vec![0; MAX_UNSENT_BYTES + 1]));
        let _unread = slow.charge(vec![0; MAX_UNSENT_BYTES + 1]);
        assert!(is_open(&slow));
        let _body = next.charge(vec![0; 1]);
        assert!(!is_open(&slow));
        assert!(is_open(&quick) && is_open(&next));
    }
}
