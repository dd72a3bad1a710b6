//! Decides which changes an `[[action]]` runs for.

use std::collections::HashMap;

use ipnet::IpNet;

use crate::config::ActionConfig;
use crate::model::facts::key::Key;
use crate::model::facts::pattern::NamePattern;
use crate::model::history::Entry;
use crate::model::network::Link;
use crate::model::pair::Pair;
use crate::view::View;

/// Whether the action runs for this entry. An action with no filter runs for every change.
/// Otherwise the entry must match one of the action's `devices` or `networks`.
pub(super) fn matches_change(
    action: &ActionConfig,
    entry: &Entry,
    links: &HashMap<&str, &Link>,
    views: Pair<&View>,
) -> bool {
    let is_on_device = |pattern: &NamePattern| {
        entry
            .devices()
            .any(|device| links.get(device).is_some_and(|link| pattern.matches_link(link)))
    };
    let mut networks = views
        .new
        .config
        .scope
        .declared
        .networks
        .iter()
        .filter(|network| action.networks.contains(&network.name));
    let in_network = networks.any(|network| {
        if let Some(Key::Address(_, address, _)) = &entry.key {
            let inside = |cidr: IpNet| cidr.contains(&address.addr());
            return network.interface.as_ref().is_none_or(is_on_device)
                && network.cidr.is_none_or(inside);
        }
        let states = views
            .into_iter()
            .flat_map(|view| &view.resolved.networks)
            .filter(|state| state.name == network.name);
        let mut holdings = states.flat_map(|state| &state.matches);
        network.interface.as_ref().is_some_and(is_on_device)
            || holdings
                .any(|holding| entry.devices().any(|device| device == holding.device.as_str()))
    });
    (action.devices.is_empty() && action.networks.is_empty())
        || action.devices.iter().any(is_on_device)
        || in_network
}
