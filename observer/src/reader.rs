//! One read of the node: the kernel's objects, each collector's section, then the paths.

use anyhow::Result;

use crate::collectors;
use crate::collectors::interface::{Collector, Node, collect};
use crate::kernel::dump::{self, Answer, Effort, Reading, Walks};
use crate::kernel::file_watch::FileWatch;
use crate::kernel::machine::host_name;
use crate::kernel::netlink::ethtool::Ethtool;
use crate::kernel::netlink::lookup::KernelLookup;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::{OptionalSection, Scope};
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::path::Paths;
use crate::model::network::route::HeldRoutes;
use crate::model::network::section::{ROUTES, SETTINGS, Section, Sections};
use crate::model::network::{Egress, Exit, Network};
use crate::model::paths::destinations::{FAR_IPV4, FAR_IPV6};
use crate::model::paths::survey::survey;
use crate::model::reads::touched::Reread;

pub struct Reader {
    collectors: Vec<Box<dyn Collector>>,
    /// Stands in for a place that cannot be read.
    last_sections: Sections,
    watch: FileWatch,
}

impl Default for Reader {
    fn default() -> Self {
        Self::new(collectors::all(), Sections::new(), FileWatch::default())
    }
}

impl Reader {
    pub(crate) fn new(
        collectors: Vec<Box<dyn Collector>>,
        last_sections: Sections,
        watch: FileWatch,
    ) -> Self {
        Self { collectors, last_sections, watch }
    }

    pub fn read(&mut self, scope: &Scope) -> Result<Reading> {
        self.read_with(scope, Effort::Thorough, None, Walks::default()).reading
    }

    /// The arguments are those of `dump::read`.
    pub(crate) fn read_with(
        &mut self,
        scope: &Scope,
        effort: Effort,
        reread: Option<&Reread>,
        walks: Walks,
    ) -> Answer {
        let answer = dump::read(scope, effort, reread, walks);
        Answer { reading: answer.reading.and_then(|own| self.complete(own, scope)), ..answer }
    }

    fn complete(&mut self, mut reading: Reading, scope: &Scope) -> Result<Reading> {
        let network = &mut reading.network;
        let coverage = &Coverage::of(network, scope);
        let mut sections =
            self.collect(&Node { network, coverage, scope, watch: &self.watch.clone() });
        if !scope.ignores_section(OptionalSection::Routes) {
            let error = (network.held_routes >= HeldRoutes::Subnets).then(too_many_routes);
            sections.insert(ROUTES.into(), Section { error, ..Section::default() });
        }
        if !scope.ignores_section(OptionalSection::Settings) {
            add_speeds(network, coverage);
            sections.insert(SETTINGS.into(), Section::default());
        }
        network.set_sections(sections);
        network.host_name = host_name();
        look_up(network, coverage, scope)?;
        dump::wait_for_announcements()?;
        Ok(reading)
    }

    fn collect(&mut self, node: &Node) -> Sections {
        let mut last = std::mem::take(&mut self.last_sections);
        for collector in self.collectors.iter_mut().filter(|one| one.is_wanted(node.scope)) {
            let name = collector.section().into();
            let section = collect(&mut **collector, node, &last.remove(&name).unwrap_or_default());
            self.last_sections.insert(name, section);
        }
        self.watch.drop_unwanted();
        self.last_sections.clone()
    }
}

fn too_many_routes() -> String {
    format!(
        "{}, so static routes and route options are left out; put the bulk of them in \
         ignore.routes or ignore.tables",
        LimitExceeded(Limit::StaticRoutes)
    )
}

fn add_speeds(network: &mut Network, coverage: &Coverage) {
    let physical = network.links.values_mut().filter(|link| link.kind.as_str() == "device");
    let mut physical =
        physical.filter(|link| link.carrier && coverage.has_device(&link.name)).peekable();
    if let Some(mut ethtool) = physical.peek().and_then(|_| Ethtool::open()) {
        physical.for_each(|link| link.add_settings(ethtool.settings_of(link.id)));
    }
}

fn look_up(network: &mut Network, coverage: &Coverage, scope: &Scope) -> Result<()> {
    let mut lookup = KernelLookup::open()?;
    let [ipv4, ipv6] = [FAR_IPV4, FAR_IPV6].map(|far| {
        let (link, source) = lookup.exit(far)?;
        Some(Exit { device: network.name_of(link)?.clone(), source })
    });
    network.egress = Egress { ipv4, ipv6 };
    if !scope.ignores_section(OptionalSection::Paths) {
        network.paths = survey(network, coverage, scope, &mut lookup).unwrap_or_else(|error| {
            Paths { error: Some(format!("cannot look routes up: {error}")), ..Paths::default() }
        });
    }
    Ok(())
}
