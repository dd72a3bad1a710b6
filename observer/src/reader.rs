//! One read of the node: the kernel's objects, each collector's section, then the paths.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;

use crate::kernel::dump::{self, Effort, FullDumps, ReadOutcome, Reading};
use crate::kernel::events::Events;
use crate::kernel::file_watch::FileWatch;
use crate::kernel::machine::host_name;
use crate::kernel::netlink::lookup::KernelLookup;
use crate::kernel::waker::Waker;
use crate::model::facts::basis::Basis;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::section::{PATHS, Sections};
use crate::model::network::{Network, router_mtu};
use crate::model::pair::Pair;
use crate::model::paths::destinations::{FAR_IPV4, FAR_IPV6};
use crate::model::paths::egress::{Egress, Exit};
use crate::model::paths::packet::Packet;
use crate::model::paths::survey::{Lookup, Pick, Surveyed};
use crate::model::reads::touched::Reread;
use crate::sections::collector::{Collected, Collector, Node};
use crate::sections::description::Description;
use crate::sections::firewall::access::Access;
use crate::sections::{self, sysctl};

/// Reads the node. It keeps each section's collector from one read to the next.
pub struct Reader {
    sections: Vec<(&'static dyn Description, Box<dyn Collector>, Collected)>,
    /// What the collectors last saw, whether or not that read has settled.
    collected_for: Basis,
    /// Whether the next read has to show changes that have not settled yet.
    pub is_final: bool,
    watch: FileWatch,
}

/// What a read can take from earlier ones. The default has nothing.
#[derive(Default)]
pub struct Earlier {
    /// What events have touched since the last read that settled. `None` reads everything.
    pub reread: Option<Reread>,
    pub full_dumps: FullDumps,
    /// The paths of that read.
    pub surveyed: Arc<Surveyed>,
}

/// A reader for one command, which watches no files.
impl Default for Reader {
    fn default() -> Self {
        Self::open(FileWatch::default())
    }
}

impl Reader {
    /// Opens every section's collector, since a reload can switch any of them on.
    pub fn open(watch: FileWatch) -> Self {
        let sections =
            sections::ALL.iter().map(|section| (*section, section.open(), Collected::default()));
        Self {
            sections: sections.collect(),
            collected_for: Basis::default(),
            is_final: false,
            watch,
        }
    }

    /// Takes the sections of an earlier run. They stand in for a location that cannot be read.
    pub fn restore(&mut self, known: &Sections) {
        for (description, _, collected) in &mut self.sections {
            *collected = Collected::restore(
                known.get(&description.name().into()).cloned().unwrap_or_default(),
            );
        }
    }

    /// Everything besides rtnetlink that can tell the daemon that another read is due.
    pub fn wakers(&mut self, events: &Events) -> Vec<Box<dyn Waker>> {
        let collector_wakers =
            self.sections.iter_mut().filter_map(|(_, collector, _)| collector.waker(events));
        collector_wakers.chain(self.watch.waker()).collect()
    }

    /// The firewall for walks, if this process may read it.
    pub fn firewall(&self) -> Option<Arc<Access>> {
        self.sections.iter().find_map(|(_, collector, _)| collector.lend()?.downcast().ok())
    }

    /// Makes a thorough read, with a full dump of every table.
    pub fn read(&mut self, scope: &Scope) -> Result<Reading> {
        self.read_with(scope, None, Effort::Thorough, Earlier::default()).0.reading
    }

    /// Reads the node as thoroughly as the arguments say. `dump::read` explains them. The destinations of
    /// `baseline` are looked up too.
    pub fn read_with(
        &mut self,
        scope: &Scope,
        baseline: Option<&Network>,
        effort: Effort,
        Earlier { mut reread, full_dumps, surveyed: last }: Earlier,
    ) -> (ReadOutcome, Surveyed) {
        let is_poll = reread.as_ref().is_none_or(|reread| reread.is_poll);
        let written = self.watch.written_folders(is_poll);
        if let Some(Reread { touched, .. }) = reread.as_mut().filter(|_| !written.is_empty()) {
            let links = last.basis.coverage.links(&last.basis.network);
            touched
                .links
                .add(links.filter(|link| sysctl::is_written(link, &written)).map(|link| link.id));
        }
        let known = &last.basis.network;
        let like = baseline.filter(|_| known.links.is_empty()).unwrap_or(known);
        let mut outcome = dump::read(scope, effort, reread.as_ref(), like, full_dumps);
        let mut surveyed = Surveyed::default();
        outcome.reading = outcome.reading.and_then(|mut reading| {
            let network = &mut reading.network;
            router_mtu::complete(network);
            if let Some(baseline) = baseline {
                network.routes.share_if_nearer(&baseline.routes, &like.routes);
                network.addresses.share_if_nearer(&baseline.addresses, &like.addresses);
            }
            let mut basis = Basis::new(network, scope);
            self.collect(network, &basis, (reread.as_ref(), like));
            network.host_name = host_name();
            network.runs_vrrp = crate::kernel::vrrp::is_running();
            let mut lookup = KernelLookup::open()?;
            network.egress = egress(network, &mut lookup);
            basis.network = network.clone();
            surveyed = match scope.ignores_section(PATHS) {
                true => Surveyed::without_paths(basis),
                false => last.follow(basis, baseline, is_poll, &mut lookup),
            };
            network.paths = surveyed.paths.clone();
            dump::wait_for_announcements()?;
            Ok(reading)
        });
        (outcome, surveyed)
    }

    /// Adds the sections to the network. Those of a first read share what they can with `like`.
    fn collect(
        &mut self,
        network: &mut Network,
        basis: &Basis,
        (reread, like): (Option<&Reread>, &Network),
    ) {
        let last = std::mem::replace(&mut self.collected_for, basis.clone());
        let below_routes = reread.and_then(|reread| reread.touched.below_routes.get());
        let changed_links =
            below_routes.filter(|_| last.has_rules_of(basis)).map(|ids| -> HashSet<Name> {
                let touched = ids.iter().filter_map(|id| network.name_of(*id)).cloned();
                Basis::changed_links(Pair::new(&last, basis)).into_iter().chain(touched).collect()
            });
        let node = Node {
            network: &basis.network,
            coverage: &basis.coverage,
            scope: &basis.scope,
            watch: &self.watch,
            is_final: self.is_final,
            is_quiet_below_routes: below_routes.is_some_and(|ids| ids.is_empty()),
            is_poll: reread.is_none_or(|reread| reread.is_poll),
            changed_links: changed_links.as_ref(),
        };
        for (description, collector, collected) in &mut self.sections {
            let name = Name::from(description.name());
            collector.prepare(&node);
            if node.scope.ignores_section(&name) {
                *collected = Collected::default();
                continue;
            }
            collected.collect(&|fact| description.link_of(fact), &mut **collector, &node);
            let section = &mut collected.section;
            if let Some(known) = like.sections.get(&name).filter(|_| last.network.links.is_empty())
            {
                section.facts.share_with(&known.facts);
            }
            if let Err(error) = collector.complete(network, node.coverage) {
                section.error = Some(format!("{error:#}"));
            }
            let unwatched = collector.unwatched();
            if unwatched.is_none() || !section.locations.is_empty() || section.error.is_some() {
                network.sections.insert(name.clone(), section.clone());
            }
            network.unwatched.extend(unwatched.map(|why| (name, why)));
        }
        self.watch.drop_unwanted(node.is_poll);
    }
}

/// Asks the kernel for each family's default exit.
fn egress(network: &Network, lookup: &mut KernelLookup) -> Egress {
    let [ipv4, ipv6] = [FAR_IPV4, FAR_IPV6].map(|far| {
        let Pick { hop, source, .. } = lookup.pick(Packet::to(far))?;
        Some(Exit { device: network.name_of(hop.link)?.clone(), source })
    });
    Egress { ipv4, ipv6 }
}
