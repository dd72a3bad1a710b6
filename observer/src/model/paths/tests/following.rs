//! Holds what is carried from read to read against what is made from nothing, over random changes.

use proptest::prelude::*;

use super::*;
use crate::model::facts::delta::Delta;
use crate::model::facts::diff::diff;
use crate::model::facts::snapshot::Snapshot;
use crate::model::facts::summary::Summary;
use crate::model::network::name::Name;
use crate::model::network::section::NEIGHBOURS;

const PREFIXES: [&str; 12] = [
    "0.0.0.0/0",
    "10.0.0.0/8",
    "10.0.0.0/24",
    "10.0.0.0/25",
    "10.0.0.1/32",
    "10.1.0.0/16",
    "10.1.0.0/24",
    "10.1.0.1/32",
    "172.18.0.0/16",
    "172.18.0.0/17",
    "192.0.2.0/24",
    "2001:db8:1::/48",
];
const ADDRESSES: [&str; 7] = [
    "10.0.0.10/24",
    "10.0.0.9/24",
    "10.1.0.1/32",
    "10.1.0.2/16",
    "192.0.2.9/24",
    "172.18.0.1/32",
    "2001:db8:1::1/64",
];
const NAMES: [&str; 5] = ["lan0", "lan1", "br0", "veth1", "tun\u{ad}"];
const KINDS: [&str; 4] = ["device", "bridge", "veth", "tun"];

/// Adds an object to the kernel's network, or removes it if it is there. The numbers pick the object.
fn toggle(kernel: &mut Network, [kind, a, b, c]: [usize; 4]) {
    let (id, prefix) = (WAN + (b % 4) as LinkId, PREFIXES[a % PREFIXES.len()]);
    match kind % 9 {
        0..=2 => {
            let gateway =
                ["", "10.0.0.1", "192.0.2.1"][if prefix.contains(':') { 0 } else { c % 3 }];
            let mut route =
                in_table([MAIN_TABLE, MAIN_TABLE, 100][kind % 3], route(prefix, gateway, id));
            route.protocol = if c % 7 == 0 { Protocol::Kernel } else { Protocol::Configured };
            route.options.extend((c % 5 == 0).then(|| ("mtu".into(), "1400".into())));
            if kernel.routes.remove(&route.slot).is_none() || c % 4 == 0 {
                kernel.add_route(route);
            }
        }
        3 | 4 => {
            let address = address(id, ADDRESSES[a % ADDRESSES.len()]);
            let is_new = !kernel.addresses.contains_key(&address.id);
            kernel.addresses.set(address.id, is_new.then_some(address));
        }
        5 => {
            let from = [None, Some("10.0.0.10/32"), Some("10.1.0.1/32")][b % 3]
                .map(|from| from.parse().unwrap());
            let to = prefix.parse().ok().filter(|_| c % 3 > 0 && !prefix.contains(':'));
            let rule = Rule { from, to, ..rule("10.0.0.10/32", 100) };
            let _ = kernel.rules.remove(&rule) || kernel.rules.insert(rule);
        }
        6 => {
            let name = NAMES[a % NAMES.len()];
            let is_free = kernel.link_named(&Name::from(name)).is_none();
            kernel.links.set(id, is_free.then(|| link(id, name, KINDS[c % KINDS.len()])));
        }
        7 => kernel.links.get_mut(&id).into_iter().for_each(|link| match c % 4 {
            0 => link.up ^= true,
            1 => link.carrier ^= true,
            2 => link.mtu ^= 1,
            _ => link.master = link.master.xor(Some(BRIDGE)),
        }),
        _ => {
            let fact = format!("{} 10.0.0.1", NAMES[a % NAMES.len()]).as_str().into();
            let section = kernel.sections.entry(NEIGHBOURS.into()).or_default();
            section.add_location("table", [(fact, SectionValue::new(&(c % 2).to_string()))]);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn what_follows_the_last_read_equals_what_is_made_afresh(
        reads in prop::collection::vec(prop::collection::vec(prop::array::uniform4(0..420_usize), 1..4), 1..30),
        is_watching in any::<bool>(),
    ) {
        let watched_routes = Vec::from_iter(is_watching.then(|| "10.1.0.0/16".parse().unwrap()));
        let scope = Scope { watched_routes, ..Scope::default() };
        let mut kernel = network(&[office_route()]);
        let baseline = read(&kernel, &scope);
        let (mut surveyed, mut summary) = (Surveyed::default(), Summary::default());
        for changes in reads {
            changes.into_iter().for_each(|change| toggle(&mut kernel, change));
            surveyed = surveyed.follow(Basis::new(&kernel, &scope), Some(&baseline), false, &mut FakeKernel(&kernel));
            let present = read_beside(Some(&baseline), &kernel, &scope);
            prop_assert_eq!(&surveyed.paths, &present.paths);

            let networks = Pair::new(&summary.basis.network, &present);
            let coverage = Coverage::for_both(networks, &scope);
            let [of_some, of_all] = [Delta::between(networks), Delta::of_all(networks)].map(|delta| {
                let facts = coverage.facts_in(&delta, networks, &scope);
                diff(&facts.old, &facts.new)
            });
            prop_assert_eq!(of_some, of_all);

            summary = summary.follow(Basis::new(&Network { paths: surveyed.paths.clone(), ..kernel.clone() }, &scope));
            prop_assert_eq!(&*summary.snapshot, &Snapshot::new(Basis::new(&present, &scope)));
        }
    }
}

/// Counts the look-ups.
struct Counting<'a>(FakeKernel<'a>, usize);

impl Lookup for Counting<'_> {
    type Error = &'static str;

    fn route(&mut self, packet: Packet) -> Result<Option<Route>, &'static str> {
        self.1 += 1;
        self.0.route(packet)
    }

    fn pick(&mut self, packet: Packet) -> Option<Pick> {
        self.0.pick(packet)
    }
}

#[test]
fn a_change_looks_up_only_the_paths_that_it_can_reach() {
    let routes: Vec<Route> =
        (0..200).map(|n| route(&format!("172.20.{n}.0/24"), "192.0.2.1", WAN)).collect();
    let (mut kernel, scope, mut surveyed) =
        (network(&routes), Scope::default(), Surveyed::default());
    let mut look_ups_after = |change: [usize; 4], is_poll: bool| {
        toggle(&mut kernel, change);
        let mut lookup = Counting(FakeKernel(&kernel), 0);
        surveyed = surveyed.follow(Basis::new(&kernel, &scope), None, is_poll, &mut lookup);
        lookup.1
    };
    let (mtu, default_route, address, rule) =
        ([7, 0, 0, 2], [0, 0, 1, 4], [3, 1, 1, 0], [5, 8, 0, 1]);
    assert!(look_ups_after(mtu, false) > 200);
    for change in [mtu, default_route, address, rule] {
        assert!(look_ups_after(change, false) < 15, "{change:?}");
    }
    assert!(look_ups_after(mtu, true) > 200);
}
