//! In which order links are mended.

use crate::model::network::setting::Setting;
use crate::model::network::{Link, Network};
use crate::model::undo::plan::Drift;

/// The kernel stacks links no deeper.
const MOST_DEPTH: usize = 8;

/// The baseline's covered links: each after its parent, and a master after its ports.
pub(super) fn covered_links<'a>(drift: &Drift<'a>) -> Vec<&'a Link> {
    let all = drift.accepted.links.values();
    let mut links: Vec<&Link> = all.filter(|link| drift.is_in_baseline(&link.name)).collect();
    links.sort_by_cached_key(|link| (depth(link, drift.accepted), can_have_ports(link)));
    links
}

pub(super) fn can_have_ports(link: &Link) -> bool {
    matches!(link.kind.as_str(), "bridge" | "bond" | "team" | "vrf")
}

pub(super) fn depth(link: &Link, network: &Network) -> usize {
    let parent = |link: &&Link| network.link_named(&network.setting_of(link, Setting::Parent)?);
    std::iter::successors(Some(link), parent).take(MOST_DEPTH).count() - 1
}
