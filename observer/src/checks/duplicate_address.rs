//! Finds IPv6 addresses that failed the kernel's duplicate address detection.

use anyhow::Result;

use super::interface::{Check, CheckType, Fault};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::findings::FindingKey;
use crate::model::findings::kind::Severity;
use crate::model::network::{Address, AddressState, Network};

pub const CHECK: CheckType = CheckType {
    kind: "address_duplicate",
    next_step: "Another machine has one of this node's addresses. Remove it from one of them.",
    open: || Box::new(DuplicateAddress),
};

struct DuplicateAddress;

impl Check for DuplicateAddress {
    fn run(&mut self, network: &Network, coverage: &Coverage, scope: &Scope) -> Result<Vec<Fault>> {
        let fault = |address: &Address| {
            let (device, cidr) = (network.name_of(address.id.link)?, address.id.cidr);
            Some(Fault {
                key: FindingKey::Fact(Key::Address(device.clone(), cidr, address.id.peer)),
                severity: Severity::Warning,
                subject: format!("{device} {cidr}"),
                message: format!(
                    "Address {cidr} on {device} is unusable: another host on that link has it. \
                     Remove it from one, then add it here again."
                ),
            })
        };
        let covered = coverage.addresses(network, scope);
        Ok(covered
            .filter(|address| address.state == AddressState::Duplicate)
            .filter_map(fault)
            .collect())
    }
}
