//! Answers a walk's questions from the kernel. Each answer is kept for as long as the `LiveHost` is, which
//! is one read or one `netdrift why`.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs;
use std::hash::Hash;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::file_watch::read_sysctl;
use super::netlink::lookup::KernelLookup;
use super::netlink::neighbour::NeighbourTable;
use super::netlink::objects::Objects;
use super::netlink::{sock_diag, traffic_control};
use crate::model::facts::coverage::Coverage;
use crate::model::harm::sockets::MAX_SOCKETS;
use crate::model::network::control::Control;
use crate::model::network::name::Name;
use crate::model::network::neighbour::Neighbour;
use crate::model::network::section::SETTINGS;
use crate::model::network::traffic_control::{Filter, Loss, Place, Qdisc, filters_value};
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::walk::host::{
    Host, Hurdle, Listener, Questions, Refusal, RouteQuery, Routed, Transport,
};

/// Linux's default, for a machine that hides its sysctls.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

/// Answers that were asked for before.
struct Memo<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    fn get(&self, key: K, ask: impl FnOnce() -> V) -> V {
        let known = self.0.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let answer = ask();
            self.0.borrow_mut().insert(key, answer.clone());
            answer
        })
    }
}

pub struct LiveHost<'a> {
    /// The last read, and its coverage. They tell the node's links from its workloads'.
    network: &'a Network,
    coverage: &'a Coverage,
    /// All listeners, if that read has only just been made. Its addresses then need no asking either.
    fresh: Option<&'a [Listener]>,
    lookup: RefCell<KernelLookup>,
    objects: RefCell<Objects>,
    neighbour_table: RefCell<NeighbourTable>,
    gateways: Memo<(LinkId, IpAddr), Option<Neighbour>>,
    qdiscs: OnceCell<Vec<Qdisc>>,
    hurdles: Memo<LinkId, Arc<[Hurdle]>>,
    ephemeral_ports: RangeInclusive<u16>,
    routes: Memo<RouteQuery, Result<Routed, Refusal>>,
    links: Memo<LinkId, Option<Arc<Link>>>,
    names: Memo<Name, Option<Arc<Link>>>,
    addresses: Memo<Option<LinkId>, Arc<[Address]>>,
    neighbours: Memo<LinkId, Arc<[Neighbour]>>,
    listeners: Memo<(Transport, u16), Option<Arc<[Listener]>>>,
    files: Memo<String, Option<Arc<str>>>,
    questions: RefCell<Questions>,
}

impl<'a> LiveHost<'a> {
    pub fn open(
        network: &'a Network,
        coverage: &'a Coverage,
        fresh: Option<&'a [Listener]>,
    ) -> Result<Self> {
        let range =
            read_sysctl(Path::new("/proc/sys/net/ipv4/ip_local_port_range")).unwrap_or_default();
        let ports = range
            .split_once(' ')
            .and_then(|(low, high)| Some(low.parse().ok()?..=high.parse().ok()?));
        let (routes, links, names, addresses, neighbours, listeners, files) = Default::default();
        Ok(Self {
            network,
            coverage,
            fresh,
            lookup: KernelLookup::open()?.into(),
            objects: Objects::open()?.into(),
            neighbour_table: NeighbourTable::open()?.into(),
            gateways: Memo::default(),
            qdiscs: OnceCell::new(),
            hurdles: Memo::default(),
            ephemeral_ports: ports.unwrap_or(EPHEMERAL_PORTS),
            routes,
            links,
            names,
            addresses,
            neighbours,
            listeners,
            files,
            questions: RefCell::default(),
        })
    }

    fn hurdles_on(&self, link: &Link, all: &[Qdisc]) -> Vec<Hurdle> {
        let hurdle = |control: Control, what: String, drops_all: bool| Hurdle {
            link: link.name.clone(),
            control,
            what,
            drops_all,
        };
        let qdiscs: Vec<Qdisc> =
            all.iter().filter(|qdisc| qdisc.link == link.id).cloned().collect();
        let lossy = qdiscs.iter().filter(|qdisc| qdisc.loss != Loss::None).map(|qdisc| {
            let drops_all = (qdisc.place, qdisc.loss) == (Place::Root, Loss::All);
            hurdle(Control::Qdisc, format!("the queue `{qdisc}`"), drops_all)
        });
        let mut filters = traffic_control::filters(&qdiscs).unwrap_or_default();
        filters.retain(Filter::may_drop);
        let filters = (!filters.is_empty()).then(|| {
            let count = if filters.len() == 1 { "filter" } else { "filters" };
            hurdle(
                Control::Filters,
                format!("the {count} `{}`", filters_value(&filters).text),
                false,
            )
        });
        let xdp = link.xdp.map(|xdp| {
            let known = self.network.section_value(SETTINGS, &Control::Xdp.of(&link.name));
            let name =
                known.and_then(|text| text.strip_prefix(xdp.mode.as_str())?.strip_prefix(' '));
            hurdle(
                Control::Xdp,
                name.map_or("an XDP program".into(), |name| format!("the XDP program `{name}`")),
                false,
            )
        });
        lossy.chain(filters).chain(xdp).collect()
    }

    fn file(&self, path: String) -> Option<Arc<str>> {
        self.files.get(path.clone(), || fs::read_to_string(path).ok().map(Arc::from))
    }
}

fn note<T: PartialEq>(known: &mut Vec<T>, question: T) {
    if !known.contains(&question) {
        known.push(question);
    }
}

impl Host for LiveHost<'_> {
    fn route(&self, query: RouteQuery) -> Result<Routed, Refusal> {
        for address in query.from.into_iter().chain([query.to]) {
            note(&mut self.questions.borrow_mut().addresses, address);
        }
        self.routes.get(query, || self.lookup.borrow_mut().routed(query))
    }

    fn link(&self, id: LinkId) -> Option<Arc<Link>> {
        let link = self.links.get(id, || self.objects.borrow_mut().link(id).map(Arc::new));
        link.inspect(|link| note(&mut self.questions.borrow_mut().links, link.name.clone()))
    }

    fn link_named(&self, name: &Name) -> Option<Arc<Link>> {
        note(&mut self.questions.borrow_mut().links, name.clone());
        self.names.get(name.clone(), || self.objects.borrow_mut().link_named(name).map(Arc::new))
    }

    fn addresses(&self, link: Option<LinkId>) -> Arc<[Address]> {
        self.addresses.get(link, || {
            let mut addresses: Vec<Address> = match (self.fresh, link) {
                (None, _) => return Objects::addresses(link).unwrap_or_default().into(),
                (Some(_), Some(link)) => self.network.addresses_on(link).copied().collect(),
                // Each of thousands of veths has a link-local address, which no walk looks for.
                (Some(_), None) => self
                    .network
                    .addresses
                    .values()
                    .filter(|address| !address.is_link_local())
                    .copied()
                    .collect(),
            };
            for on_link in addresses.chunk_by_mut(|a, b| a.id.link == b.id.link) {
                on_link.sort_by_key(|address| address.position);
            }
            addresses.into()
        })
    }

    fn is_for_workloads(&self, link: &Link) -> bool {
        let hops = self.network.default_hops_on(link.id);
        match (self.coverage.has_device(&link.name), link.kind.is_plumbing()) {
            _ if hops.iter().any(|hop| hop.gateway.is_some()) => false,
            (_, true) if !hops.is_empty() => self.network.is_mistaken_uplink(link),
            (true, _) => !self.coverage.needs_carrier(link),
            (false, _) if link.is_bridge() => {
                !self.coverage.needs_carrier(link) || !self.network.links.contains_key(&link.id)
            }
            (false, is_plumbing) => is_plumbing,
        }
    }

    fn is_on(&self, sysctl: &str) -> bool {
        // A dot in a link's name is written as a slash, and the other way round.
        let path: String = sysctl
            .chars()
            .map(|letter| match letter {
                '.' => '/',
                '/' => '.',
                other => other,
            })
            .collect();
        self.file(format!("/proc/sys/{path}")).is_some_and(|value| value.trim() != "0")
    }

    fn neighbours(&self, link: LinkId) -> Arc<[Neighbour]> {
        self.neighbours.get(link, || {
            NeighbourTable::open()
                .and_then(|table| table.entries_on(link))
                .unwrap_or_default()
                .into()
        })
    }

    fn neighbour(&self, link: LinkId, address: IpAddr) -> Option<Neighbour> {
        self.neighbour_table.borrow_mut().entry(link, address).ok()?
    }

    fn answered_neighbour(&self, link: LinkId, address: IpAddr) -> Option<Neighbour> {
        self.gateways.get((link, address), || {
            self.neighbour_table.borrow_mut().answered_entry(link, address).ok()?
        })
    }

    fn hurdles(&self, link: &Link) -> Arc<[Hurdle]> {
        self.hurdles.get(link.id, || {
            let qdiscs =
                self.qdiscs.get_or_init(|| traffic_control::qdiscs(|_| true).unwrap_or_default());
            let under = self.coverage.links_under(link, self.network).into_iter();
            under
                .filter_map(|known| self.link(known.id))
                .flat_map(|link| self.hurdles_on(&link, qdiscs))
                .collect()
        })
    }

    fn port_of(&self, bridge: LinkId, mac: [u8; 6]) -> Option<LinkId> {
        self.neighbour_table.borrow_mut().port_of(bridge, mac)
    }

    fn listeners_on(&self, transport: Transport, port: u16) -> Option<Arc<[Listener]>> {
        let all = self.fresh.filter(|all| all.len() < MAX_SOCKETS);
        let is_on_port =
            |socket: &&Listener| (socket.transport, socket.address.port()) == (transport, port);
        let found = self.listeners.get((transport, port), || match all {
            Some(all) => Some(all.iter().filter(is_on_port).cloned().collect()),
            None => sock_diag::listeners(transport, Some(port)).ok().map(Arc::from),
        });
        note(&mut self.questions.borrow_mut().listeners, ((transport, port), found.clone()));
        found
    }

    fn take_questions(&self) -> Questions {
        self.questions.take()
    }

    fn ephemeral_ports(&self) -> RangeInclusive<u16> {
        self.ephemeral_ports.clone()
    }

    /// A line is `src=ADDRESS ttl: N last_seen: N oldest_pkt: N`, and then the time of each packet.
    fn recent_packets(&self, list: &Name, address: IpAddr) -> Option<usize> {
        let text =
            self.file(format!("/proc/net/xt_recent/{list}")).filter(|_| !list.contains('/'))?;
        let count = |line: &str| {
            let mut words = line.strip_prefix("src=")?.split(' ');
            (words.next()?.parse() == Ok(address)).then(|| words.skip(6).count())
        };
        Some(text.lines().find_map(count).unwrap_or(0))
    }

    /// A service's line starts like `TCP  0A600001:01BB`, and in IPv6 like `TCP  [fd00:…:0001]:01BB`.
    fn is_balanced(&self, transport: Transport, address: SocketAddr) -> bool {
        let ip = match address.ip() {
            IpAddr::V4(ip) => format!("{:08X}", ip.to_bits()),
            IpAddr::V6(ip) => {
                format!("[{}]", ip.segments().map(|part| format!("{part:04x}")).join(":"))
            }
        };
        let line = format!("\n{}  {ip}:{:04X} ", transport.as_str().to_uppercase(), address.port());
        self.file("/proc/net/ip_vs".into()).is_some_and(|services| services.contains(&line))
    }
}
