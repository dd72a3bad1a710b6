//! Decides which addresses may read the metrics and the status page without authenticating.
//!
//! Both show the node's addresses, name servers, routes and process names, which the Internet has
//! no business to know.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::network::private::{is_link_local, is_private};

/// The answer to a client that may not connect.
pub(super) const REFUSAL: &str = "Only this node and private addresses may connect. Start netdrift \
    with --web.allow for your address, or with a --web.config.file that authenticates.\n";

/// The networks that `--web.allow` adds to the default ones.
#[derive(Clone, Default)]
pub struct Allowed(pub Vec<IpNet>);

impl Allowed {
    /// Whether the client is on loopback, in a private network or in one of these networks.
    pub(super) fn contains(&self, client: IpAddr) -> bool {
        client.is_loopback()
            || is_private(client)
            || is_link_local(client)
            || self.0.iter().any(|network| network.contains(&client))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_private_range_is_allowed_up_to_its_edges_and_no_further() {
        let allowed = Allowed(vec!["203.0.113.0/25".parse().unwrap()]);
        let contains = |text: &str| allowed.contains(text.parse().unwrap());
        let inside = "127.0.0.2 ::1 10.255.0.1 172.16.0.1 172.31.255.1 192.168.0.1 100.64.0.1 \
                      100.127.255.1 169.254.0.1 fe80::1 fc00::1 fdff::1 203.0.113.127";
        let outside = "11.0.0.1 172.15.255.1 172.32.0.1 192.169.0.1 100.63.255.1 100.128.0.1 \
                       2001:db8::1 fe00::1 64:ff9b::a00:1 203.0.113.128";
        assert_eq!(inside.split(' ').find(|text| !contains(text)), None);
        assert_eq!(outside.split(' ').find(|text| contains(text)), None);
    }
}
