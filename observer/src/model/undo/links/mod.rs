//! Brings the baseline's links back: first which ones there are, then how they are set.

mod existence;
mod order;
mod properties;

use super::plan::Plan;
use crate::model::attribution::detached_ports::DetachedPort;

impl Plan<'_> {
    pub(super) fn restore_links(&mut self, detached: &[DetachedPort]) {
        let links = order::covered_links(self.drift);
        self.rename_links(&links);
        self.delete_links(&links);
        // A port takes no macvlan, and one with a low MTU would cost its bridge IPv6.
        links.iter().for_each(|link| self.release_port(link));
        let is_lowest = |link: &&&_| {
            order::depth(link, self.drift.accepted) == 0 && !order::can_have_ports(link)
        };
        let lowest: Vec<_> = links.iter().filter(is_lowest).collect();
        lowest.iter().for_each(|link| self.restore_mtu(link));
        links.iter().for_each(|link| self.make_link(link));
        links.iter().for_each(|link| self.join_master(link));
        self.attach_guests(detached);
        for link in &links {
            self.restore_settings(link);
            self.restore_mtu(link);
            self.restore_state(link);
        }
        self.note_emptied_bridges();
    }
}
