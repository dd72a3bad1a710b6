//! Brings the baseline's links back: first their names and which ones there are, then how they are set.

mod existence;
mod names;
mod properties;

use super::plan::{Drift, Plan};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::setting::Setting;
use crate::model::network::{Link, Network};
use crate::model::paths::detached_ports::DetachedPort;

impl Plan<'_> {
    pub(super) fn restore_links(&mut self, detached: &[DetachedPort]) {
        let links = covered_links(self.drift);
        self.rename_links(&links);
        let emptied = self.delete_links(&links);
        // Ports are released and MTUs set early: no macvlan can be made on a port, and a port with
        // a low MTU would make its bridge lose IPv6.
        links.iter().for_each(|link| self.release_port(link));
        emptied.into_iter().for_each(|(id, finding)| self.delete_link(id, finding, &links));
        let is_lowest = |link: &&&_| depth(link, self.drift.accepted) == 0 && !can_have_ports(link);
        let lowest: Vec<_> = links.iter().filter(is_lowest).collect();
        lowest.iter().for_each(|link| self.restore_mtu(link));
        links.iter().for_each(|link| self.make_link(link));
        // A port's backup has to be a port already.
        let has_backup = |link: &&Link| {
            link.attributes.as_ref().is_some_and(|known| known.port.has("backup_port"))
        };
        let (late, early): (Vec<&Link>, Vec<&Link>) = links.iter().copied().partition(has_backup);
        early.iter().chain(&late).for_each(|link| self.join_master(link));
        self.attach_guests(detached);
        for link in &links {
            self.restore_settings(link);
            self.restore_mtu(link);
            self.restore_state(link);
        }
        self.note_emptied_bridges();
    }
}

/// The deepest that the kernel stacks links.
const MAX_DEPTH: usize = 8;

/// Lists the baseline's covered links, each after its parent, and a master after its ports.
fn covered_links<'a>(drift: &Drift<'a>) -> Vec<&'a Link> {
    let all = drift.accepted.links.values();
    let mut links: Vec<&Link> = all.filter(|link| drift.is_in_baseline(&link.name)).collect();
    links.sort_by_cached_key(|link| (depth(link, drift.accepted), can_have_ports(link)));
    links
}

fn can_have_ports(link: &Link) -> bool {
    matches!(link.kind, LinkKind::Bridge | LinkKind::Bond | LinkKind::Team | LinkKind::Vrf)
}

/// Counts the links below this one, such as the parent of a VLAN.
fn depth(link: &Link, network: &Network) -> usize {
    let parent = |link: &&Link| network.link_named(&network.setting_of(link, Setting::Parent)?);
    std::iter::successors(Some(link), parent).take(MAX_DEPTH).count() - 1
}
