//! Reads the controls of the covered links, and the speed of the physical ones.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use crate::kernel::ebpf::ProgramList;
use crate::kernel::events::Events;
use crate::kernel::netlink::ethtool::Ethtool;
use crate::kernel::netlink::traffic_control;
use crate::kernel::waker::Waker;
use crate::kernel::{machine, sys};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::control::{Control, SEPARATOR};
use crate::model::network::link::{Xdp, mac_text};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::section::SectionValue;
use crate::model::network::setting::Setting;
use crate::model::network::traffic_control::{Hook, Place, Qdisc, filters_value, qdisc_value};
use crate::model::network::{Link, LinkId, Network};
use crate::model::owners;
use crate::sections::collector::{Collector, Extent, Node, WholeTable};

// Baselines store the names of these locations.
const LINKS: &str = "links";
const QUEUES: &str = "queues";
const OFFLOADS: &str = "offloads";
/// The limit on each location. It leaves room for one link of every VLAN id, several times over.
const MAX_CONTROLS: usize = 60_000;

/// The checksum and segmentation offloads, which drivers switch on where they have them. `rx-lro` is left out, since the kernel
/// switches it off for forwarding.
const FEATURES: [&str; 9] = [
    "rx-checksum",
    "tx-checksum-ipv4",
    "tx-checksum-ipv6",
    "tx-checksum-ip-generic",
    "tx-scatter-gather",
    "tx-tcp-segmentation",
    "tx-tcp6-segmentation",
    "tx-generic-segmentation",
    "rx-gro",
];
const TUNNEL_FEATURES: [&str; 3] =
    ["tx-gre-segmentation", "tx-udp_tnl-segmentation", "tx-udp_tnl-csum-segmentation"];

type Found = Vec<(Name, SectionValue)>;

#[derive(Default)]
pub(super) struct SettingsCollector {
    programs: ProgramList,
    queues: WholeTable,
    offloads: WholeTable,
}

impl Collector for SettingsCollector {
    fn waker(&mut self, events: &Events) -> Option<Box<dyn Waker>> {
        self.programs = events.program_list();
        Some(Box::new(Ethtool::subscribe()?))
    }

    fn locations(&self, _: &Scope) -> Vec<String> {
        [LINKS, QUEUES, OFFLOADS].map(str::to_owned).into()
    }

    fn max_facts(&self) -> usize {
        MAX_CONTROLS
    }

    fn extent(&mut self, location: &str, node: &Node) -> Extent {
        match location {
            QUEUES => self.queues.extent(node),
            OFFLOADS => self.offloads.extent(node),
            // Other links can have a bond's MAC.
            _ if node.is_poll || node.links().any(|link| link.kind == LinkKind::Bond) => {
                Extent::Everything
            }
            _ => Extent::ChangedLinks,
        }
    }

    fn read(&mut self, location: &str, node: &Node) -> Result<Found> {
        match location {
            QUEUES => self.queues.read(node, || read_queues(node)),
            OFFLOADS => Ok(self.offloads.read(node, || read_offloads(node))),
            _ => Ok(from_links(node, &self.programs)),
        }
    }

    fn complete(&mut self, network: &mut Network, coverage: &Coverage) -> Result<()> {
        let (links, mut ethtool) = (network.links.clone(), LazyCell::new(Ethtool::open));
        for link in links.values().filter(|link| link.kind == LinkKind::Device) {
            let mut link = link.clone();
            // A link that was not read again still has the last read's values.
            let is_stated =
                |(setting, _): &(Setting, _)| !matches!(setting, Setting::Speed | Setting::Duplex);
            link.settings = link.settings.into_iter().filter(is_stated).collect();
            if link.carrier
                && coverage.has_device(&link.name)
                && let Some(ethtool) = &mut *ethtool
            {
                link.add_settings(ethtool.settings_of(link.id));
            }
            network.links.set(link.id, Some(link));
        }
        Ok(())
    }
}

fn read_queues(node @ Node { network, coverage, .. }: &Node) -> Result<Found> {
    let mut by_link: HashMap<LinkId, Vec<Qdisc>> = HashMap::new();
    let ids: HashSet<LinkId> = node.links().map(|link| link.id).collect();
    for qdisc in traffic_control::qdiscs(|id| ids.contains(&id))? {
        by_link.entry(qdisc.link).or_default().push(qdisc);
    }
    let mut facts = Found::new();
    for link in node.links() {
        let mut qdiscs = by_link.remove(&link.id).unwrap_or_default();
        let mut filters = traffic_control::filters(&qdiscs)?;
        // A workloads' bridge gets a class and a filter for each workload that has a bandwidth limit.
        if !qdiscs.is_empty() && coverage.is_workloads_bridge(link, network) {
            qdiscs.retain(|qdisc| qdisc.place == Place::Root);
            filters.retain(|filter| filter.hook != Hook::Root);
        }
        facts.push((Control::Qdisc.of(&link.name), qdisc_value(&qdiscs)));
        facts.push((Control::Filters.of(&link.name), filters_value(&filters)));
    }
    Ok(facts)
}

fn read_offloads(node @ Node { network, coverage, .. }: &Node) -> Found {
    let Some(mut ethtool) = Ethtool::open() else {
        return Found::new();
    };
    let features = ethtool.feature_numbers(&[&FEATURES[..], &TUNNEL_FEATURES].concat());
    // The program behind a tun or a tap chooses its offloads.
    let has_own = |link: &&Link| {
        !matches!(link.kind, LinkKind::Tun | LinkKind::Tap)
            && !coverage.is_workloads_bridge(link, network)
    };
    let fact = |link: &Link| {
        let is_usual =
            |name: &str, is_on: bool| is_on != (link.kind == LinkKind::Veth && name == "rx-gro");
        let wanted: BTreeMap<&str, bool> =
            ethtool.wanted_features(link.id, &features)?.into_iter().collect();
        // A tunnel can segment tunnels inside itself only on newer kernels, which leave that off.
        let is_nested = |name: &str| link.kind.is_tunnel() && TUNNEL_FEATURES.contains(&name);
        let unusual =
            wanted.into_iter().filter(|(name, is_on)| !is_usual(name, *is_on) && !is_nested(name));
        let words: Vec<String> =
            unusual.map(|(name, is_on)| format!("{name} {}", on_or_off(is_on))).collect();
        let text = Some(words.join(SEPARATOR)).filter(|text| !text.is_empty());
        Some((
            Control::Offloads.of(&link.name),
            SectionValue::new(text.as_deref().or(Control::Offloads.default_text())?),
        ))
    };
    node.links().filter(has_own).filter_map(fact).collect()
}

fn on_or_off(is_on: bool) -> &'static str {
    if is_on { "on" } else { "off" }
}

/// The controls that the links' own messages give.
fn from_links(node @ Node { network, coverage, .. }: &Node, programs: &ProgramList) -> Found {
    let names = LazyCell::new(|| programs.names().unwrap_or_default());
    let bonds: Vec<&Link> = network
        .links
        .values()
        .filter(|link| link.mac_follows_member && coverage.has_device(&link.name))
        .collect();
    let boot = format!("{} {:?}", machine::boot_id(), sys::namespace_cookie().unwrap_or_default());
    let mut facts = Found::new();
    for link in node.links() {
        let xdp = link.xdp.map(|Xdp { mode, program }| match names.get(&program) {
            Some(name) => format!("{mode} {}", owners::loader_of(name).unwrap_or(name)),
            None => mode.to_string(),
        });
        let xdp = xdp.as_deref().or(Control::Xdp.default_text()).unwrap_or_default();
        facts.push((Control::Xdp.of(&link.name), SectionValue::new(xdp)));
        let Some(mac) = link.mac().filter(|_| is_uplink_with_address(link, network, coverage))
        else {
            continue;
        };
        facts.push((Control::Arp.of(&link.name), SectionValue::new(on_or_off(!link.is_arp_off))));
        let bond = bonds.iter().find(|bond| bond.mac() == Some(mac));
        let text =
            bond.map_or(mac_text(&mac), |bond| format!("that of {}'s active member", bond.name));
        // This changes whenever the link goes down, is made anew, or the machine starts.
        let time_up = Name::from_escaped(format!("{boot} {} {}", link.id, link.carrier_changes));
        facts.push((
            Control::MacInUse.of(&link.name),
            SectionValue { detail: Some(time_up), ..SectionValue::new(&text) },
        ));
    }
    facts
}

/// Whether other machines have learnt the link's MAC.
fn is_uplink_with_address(link: &Link, network: &Network, coverage: &Coverage) -> bool {
    link.up
        && !link.kind.is_tunnel()
        && !matches!(link.kind, LinkKind::Dummy | LinkKind::Vrf | LinkKind::Ipvlan)
        && network.addresses_on(link.id).any(|address| address.is_lasting())
        && !coverage.is_workloads_bridge(link, network)
}
