//! Parses the list of the node's allocations, each of which comes with its job.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::schedulers::nomad::repair::meta;
use crate::schedulers::nomad::state::{Allocation, DEFAULT, JobType, Port};

/// The id of the shipped job that runs netdrift. `doctor` runs outside the allocation, and
/// recognises it by this id.
const OWN_JOB: &str = "netdrift";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ListedAllocation {
    #[serde(rename = "ID")]
    id: String,
    name: String,
    namespace: String,
    desired_status: String,
    client_status: String,
    task_group: String,
    job: Option<Job>,
    allocated_resources: Option<AllocatedResources>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AllocatedResources {
    shared: SharedResources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct SharedResources {
    ports: Option<Vec<AssignedPort>>,
    /// The networks as the job asks for them, with the job's variables filled in.
    networks: Option<Vec<GroupNetwork>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AssignedPort {
    label: String,
    #[serde(rename = "HostIP")]
    host_ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Job {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "Type")]
    kind: String,
    constraints: Option<Vec<Constraint>>,
    task_groups: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Group {
    name: String,
    constraints: Option<Vec<Constraint>>,
    services: Option<Vec<Service>>,
    tasks: Option<Vec<Task>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Task {
    constraints: Option<Vec<Constraint>>,
    services: Option<Vec<Service>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct GroupNetwork {
    reserved_ports: Option<Vec<AskedPort>>,
    dynamic_ports: Option<Vec<AskedPort>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct AskedPort {
    label: String,
    host_network: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Service {
    address: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Constraint {
    l_target: String,
    r_target: String,
    operand: String,
}

impl ListedAllocation {
    /// Returns `None` unless the allocation is running or about to run. `own_allocation` is the id
    /// of the allocation that this process runs in.
    pub(super) fn into_live(self, own_allocation: Option<&str>) -> Option<Allocation> {
        if self.desired_status != "run" || !matches!(&*self.client_status, "pending" | "running") {
            return None;
        }
        let job = self.job.unwrap_or_default();
        let mut groups = job.task_groups.into_iter().flatten();
        let group = groups.find(|group| group.name == self.task_group).unwrap_or_default();
        let tasks = group.tasks.iter().flatten();
        let constraints = [&job.constraints, &group.constraints].into_iter();
        let constraints = constraints.chain(tasks.clone().map(|task| &task.constraints));
        let services = tasks.map(|task| &task.services).chain([&group.services]);
        let shared = self.allocated_resources.map(|resources| resources.shared).unwrap_or_default();
        Some(Allocation {
            runs_netdrift: job.id == OWN_JOB || own_allocation == Some(&self.id),
            id: self.id.as_str().into(),
            name: self.name.as_str().into(),
            namespace: self.namespace.as_str().into(),
            job_type: match job.kind.as_str() {
                "service" => JobType::Service,
                "system" => JobType::System,
                _ => JobType::Batch,
            },
            ports: shared.ports(),
            needs_floating: constraints.flatten().flatten().flat_map(Constraint::needs).collect(),
            registers_port_address: services
                .flatten()
                .flatten()
                .any(|service| service.address.is_empty()),
        })
    }
}

impl SharedResources {
    fn ports(&self) -> Vec<Port> {
        let networks = self.networks.iter().flatten();
        let lists = networks.flat_map(|network| [&network.reserved_ports, &network.dynamic_ports]);
        let port = |port: &AssignedPort| {
            let asked = lists.clone().flatten().flatten().find(|asked| asked.label == port.label);
            let name =
                asked.map(|asked| asked.host_network.as_str()).filter(|name| !name.is_empty());
            Some(Port { ip: port.host_ip.parse().ok()?, network: name.unwrap_or(DEFAULT).into() })
        };
        self.ports.iter().flatten().filter_map(port).collect()
    }
}

impl Constraint {
    /// The floating addresses that the constraint asks for, by name. The node must hold at least
    /// one address of each set.
    fn needs(&self) -> Vec<BTreeSet<String>> {
        let key = self.l_target.strip_prefix("${meta.").and_then(|rest| rest.strip_suffix('}'));
        let (key, operand) = (key.unwrap_or_default(), self.operand.as_str());
        let is_equality = matches!(operand, "=" | "==" | "is");
        if let Some(name) = key.strip_prefix(meta::ADDRESS_PREFIX) {
            let needs_key = is_equality || operand == "is_set";
            return needs_key.then(|| BTreeSet::from([name.to_owned()])).into_iter().collect();
        }
        let names = self.r_target.split(',').map(|name| name.trim().to_owned());
        match operand {
            _ if key != meta::FLOATING => Vec::new(),
            "set_contains_any" => vec![names.collect()],
            _ if is_equality || matches!(operand, "set_contains" | "set_contains_all") => {
                names.map(|name| BTreeSet::from([name])).collect()
            }
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_constraints_that_ask_for_a_floating_address_count() {
        let (list, address) = ("${meta.netdrift.floating}", "${meta.netdrift.address.lb}");
        for (l_target, operand, r_target, needs) in [
            (address, "is_set", "", r#"[{"lb"}]"#),
            (address, "=", "203.0.113.80", r#"[{"lb"}]"#),
            (address, "is_not_set", "", "[]"),
            (list, "set_contains", "a, b", r#"[{"a"}, {"b"}]"#),
            (list, "set_contains_any", "a,b", r#"[{"a", "b"}]"#),
            (list, "=", "a", r#"[{"a"}]"#),
            (list, "!=", "a", "[]"),
            (list, "regexp", "a.*", "[]"),
            ("${meta.netdrift.networks}", "set_contains", "a", "[]"),
        ] {
            let [l_target, operand, r_target] = [l_target, operand, r_target].map(String::from);
            assert_eq!(format!("{:?}", Constraint { l_target, r_target, operand }.needs()), needs);
        }
    }
}
