//! The sysctls that decide whether packets flow, and how their names are built.

use super::name::Name;

pub const IP_FORWARD: &str = "net.ipv4.ip_forward";
/// This sysctl stands for the `br_netfilter` module, whose three sysctls come and go together.
pub const BRIDGE_FILTERING: &str = "net.bridge.bridge-nf-call-iptables";

/// The sysctls that exist once for the whole node.
pub const NODE_SYSCTLS: [&str; 6] = [
    IP_FORWARD,
    "net.ipv4.ip_nonlocal_bind",
    "net.ipv6.ip_nonlocal_bind",
    BRIDGE_FILTERING,
    "net.bridge.bridge-nf-call-ip6tables",
    "net.bridge.bridge-nf-call-arptables",
];

/// The family and the last word of each sysctl that exists for `all`, `default` and every link.
pub const LINK_SYSCTLS: [(&str, &str); 11] = [
    ("ipv4", "forwarding"),
    ("ipv4", "rp_filter"),
    ("ipv4", "arp_ignore"),
    ("ipv4", "arp_announce"),
    ("ipv4", "proxy_arp"),
    ("ipv4", "route_localnet"),
    ("ipv4", "src_valid_mark"),
    ("ipv4", "promote_secondaries"),
    ("ipv6", "forwarding"),
    ("ipv6", "accept_ra"),
    ("ipv6", "disable_ipv6"),
];

/// A link's sysctl values. The type is kept small, since each of thousands of veths has one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkSysctls {
    /// The values of `LINK_SYSCTLS`, in that order.
    pub values: [Option<i8>; LINK_SYSCTLS.len()],
    /// The MTU for IPv6, which a router can set below the link's own.
    pub ipv6_mtu: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sysctl {
    /// The name as the `sysctl` program writes it, with a slash for each dot in a link's name.
    pub name: Name,
    pub link: Option<Name>,
}

impl Sysctl {
    pub fn named(name: Name) -> Self {
        let link = parts(&name)
            .map(|[_, _, link, _]| link)
            .filter(|link| !matches!(*link, "all" | "default"))
            .map(|link| Name::from_escaped(link.replace('/', ".")));
        Self { name, link }
    }

    /// Builds the name of a per-link sysctl. `link` is a link's name, `all` or `default`.
    pub fn name_for(family: &str, link: &str, last: &str) -> Name {
        Name::from_escaped(format!("net.{family}.conf.{}.{last}", link.replace('.', "/")))
    }

    /// Splits a per-link sysctl's name into the name with `*` for the link, and the link as it is
    /// written there. Returns `None` for any other sysctl.
    pub fn split_at_link(name: &str) -> Option<(String, &str)> {
        let [family, group, link, last] = parts(name)?;
        Some((format!("net.{family}.{group}.*.{last}"), link))
    }

    fn last_word(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// The sysctls whose value this one can inherit, the most general first.
    pub fn leaders(&self) -> Vec<Name> {
        let Some([family, group, link, last]) = parts(&self.name) else {
            return Vec::new();
        };
        let alias = ((family, last) == ("ipv4", "forwarding")).then(|| IP_FORWARD.into());
        let wider = ["all", "default"].into_iter().take_while(|wider| *wider != link);
        let wider =
            wider.map(|wider| Name::from_escaped(format!("net.{family}.{group}.{wider}.{last}")));
        alias.into_iter().chain(wider).collect()
    }

    /// Whether a write to the `all` entry sets this sysctl on every link.
    pub fn is_overwritten_by_all(&self) -> bool {
        matches!(self.last_word(), "forwarding" | "disable_ipv6")
    }
}

/// Splits a per-link sysctl's name into the family, the group, the link and the last word.
fn parts(name: &str) -> Option<[&str; 4]> {
    let mut words = name.strip_prefix("net.")?.split('.');
    let (family, group, link, last) = (words.next()?, words.next()?, words.next()?, words.next()?);
    matches!(group, "conf" | "neigh").then_some([family, group, link, last])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_back_to_its_link_and_to_the_keys_that_it_follows() {
        let vlan = Sysctl::named(Sysctl::name_for("ipv4", "eth0.7", "forwarding"));
        assert_eq!(vlan.name.as_str(), "net.ipv4.conf.eth0/7.forwarding");
        assert_eq!(vlan.link.as_deref(), Some("eth0.7"));
        let leaders =
            [IP_FORWARD, "net.ipv4.conf.all.forwarding", "net.ipv4.conf.default.forwarding"];
        assert_eq!(vlan.leaders(), leaders.map(Name::from));

        let all = Sysctl::named("net.ipv6.conf.all.forwarding".into());
        assert!(all.link.is_none() && all.leaders().is_empty());
    }
}
