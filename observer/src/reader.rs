//! One read of the node: the kernel's objects, each collector's section, then the paths.

use std::sync::Arc;

use anyhow::Result;

use crate::kernel::dump::{self, Effort, FullDumps, ReadOutcome, Reading};
use crate::kernel::events::Events;
use crate::kernel::file_watch::FileWatch;
use crate::kernel::machine::host_name;
use crate::kernel::netlink::lookup::KernelLookup;
use crate::kernel::waker::Waker;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::section::{PATHS, Sections};
use crate::model::network::{Network, router_mtu};
use crate::model::paths::destinations::{FAR_IPV4, FAR_IPV6};
use crate::model::paths::egress::{Egress, Exit};
use crate::model::paths::packet::Packet;
use crate::model::paths::survey::{Lookup, Pick, survey};
use crate::model::reads::touched::Reread;
use crate::sections;
use crate::sections::collector::{Collector, Node, collect};
use crate::sections::firewall::access::Access;

/// Reads the node. It keeps each section's collector from one read to the next.
pub struct Reader {
    /// Each section's name and collector.
    collectors: Vec<(Name, Box<dyn Collector>)>,
    /// The sections of the last read. They stand in for a location that is not read this time.
    pub last_sections: Sections,
    /// Whether the next read has to show changes that have not settled yet.
    pub is_final: bool,
    is_quiet_below_routes: bool,
    watch: FileWatch,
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
        let collectors =
            sections::ALL.iter().map(|section| (section.name().into(), section.open()));
        Self {
            collectors: collectors.collect(),
            last_sections: Sections::new(),
            is_final: false,
            is_quiet_below_routes: false,
            watch,
        }
    }

    /// Everything besides rtnetlink that can tell the daemon that another read is due.
    pub fn wakers(&mut self, events: &Events) -> Vec<Box<dyn Waker>> {
        let collector_wakers =
            self.collectors.iter_mut().filter_map(|(_, collector)| collector.waker(events));
        collector_wakers.chain(self.watch.waker()).collect()
    }

    /// The firewall for walks, if this process may read it.
    pub fn firewall(&self) -> Option<Arc<Access>> {
        self.collectors.iter().find_map(|(_, collector)| collector.lend()?.downcast().ok())
    }

    /// Makes a thorough read, with a full dump of every table.
    pub fn read(&mut self, scope: &Scope) -> Result<Reading> {
        self.read_with(scope, None, Effort::Thorough, None, FullDumps::default()).reading
    }

    /// Reads the node as thoroughly as the arguments say. `dump::read` explains them. The
    /// destinations of `baseline` are looked up too.
    pub fn read_with(
        &mut self,
        scope: &Scope,
        baseline: Option<&Network>,
        effort: Effort,
        reread: Option<&Reread>,
        full_dumps: FullDumps,
    ) -> ReadOutcome {
        self.is_quiet_below_routes = reread.is_some_and(|reread| !reread.below_routes);
        let answer = dump::read(scope, effort, reread, full_dumps);
        ReadOutcome {
            reading: answer.reading.and_then(|reading| self.complete(reading, baseline, scope)),
            ..answer
        }
    }

    /// Adds the sections, the host name and the paths to what the dumps found.
    fn complete(
        &mut self,
        mut reading: Reading,
        baseline: Option<&Network>,
        scope: &Scope,
    ) -> Result<Reading> {
        let network = &mut reading.network;
        router_mtu::complete(network);
        let coverage = &Coverage::new(network, scope);
        network.sections = self.collect(network, coverage, scope);
        network.host_name = host_name();
        network.runs_vrrp = crate::kernel::vrrp::is_running();
        look_up_paths(network, baseline, coverage, scope)?;
        dump::wait_for_announcements()?;
        Ok(reading)
    }

    fn collect(&mut self, network: &mut Network, coverage: &Coverage, scope: &Scope) -> Sections {
        let mut last = std::mem::take(&mut self.last_sections);
        network.unwatched.clear();
        for (name, collector) in &mut self.collectors {
            let node = Node {
                network,
                coverage,
                scope,
                watch: &self.watch,
                is_final: self.is_final,
                is_quiet_below_routes: self.is_quiet_below_routes,
            };
            collector.prepare(&node);
            if scope.ignores_section(name) {
                continue;
            }
            let mut section =
                collect(&mut **collector, &node, &last.remove(name).unwrap_or_default());
            if let Err(error) = collector.complete(network, coverage) {
                section.error = Some(format!("{error:#}"));
            }
            let unwatched = collector.unwatched();
            if unwatched.is_none() || !section.locations.is_empty() || section.error.is_some() {
                self.last_sections.insert(name.clone(), section);
            }
            network.unwatched.extend(unwatched.map(|why| (name.clone(), why)));
        }
        self.watch.drop_unwanted();
        self.last_sections.clone()
    }
}

/// Asks the kernel for each family's default exit, and for the path to each destination.
fn look_up_paths(
    network: &mut Network,
    baseline: Option<&Network>,
    coverage: &Coverage,
    scope: &Scope,
) -> Result<()> {
    let mut lookup = KernelLookup::open()?;
    let [ipv4, ipv6] = [FAR_IPV4, FAR_IPV6].map(|far| {
        let Pick { hop, source, .. } = lookup.pick(Packet::to(far))?;
        Some(Exit { device: network.name_of(hop.link)?.clone(), source })
    });
    network.egress = Egress { ipv4, ipv6 };
    if !scope.ignores_section(PATHS) {
        network.paths = survey(network, baseline, coverage, scope, &mut lookup);
    }
    Ok(())
}
