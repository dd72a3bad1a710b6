//! One whole read of the node: the kernel's objects, then each collector's section.

use anyhow::Result;

use crate::collectors;
use crate::collectors::interface::{Collector, collect};
use crate::kernel::dump::{self, Effort, Reading};
use crate::kernel::machine::host_name;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::section::Sections;

pub struct Reader {
    collectors: Vec<Box<dyn Collector>>,
    /// Stands in for a place that cannot be read.
    last_sections: Sections,
}

impl Default for Reader {
    fn default() -> Self {
        Self::new(collectors::all(), Sections::new())
    }
}

impl Reader {
    pub(crate) fn new(collectors: Vec<Box<dyn Collector>>, last_sections: Sections) -> Self {
        Self { collectors, last_sections }
    }

    pub fn read(&mut self, scope: &Scope) -> Result<Reading> {
        self.read_with(scope, Effort::Thorough)
    }

    pub(crate) fn read_with(&mut self, scope: &Scope, effort: Effort) -> Result<Reading> {
        let mut reading = dump::read(scope, effort)?;
        let network = &mut reading.network;
        for collector in &mut self.collectors {
            let section = self.last_sections.entry(collector.section().into()).or_default();
            *section = collect(&mut **collector, scope, network, section);
        }
        let is_collected = |name: &Name| {
            self.collectors.iter().any(|collector| collector.section() == name.as_str())
        };
        self.last_sections.retain(|name, _| is_collected(name));
        network.set_sections(self.last_sections.clone());
        network.host_name = host_name();
        Ok(reading)
    }
}
