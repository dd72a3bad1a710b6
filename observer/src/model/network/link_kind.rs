//! The kinds of link, and what each is used for.

use crate::model::words::open_words;

open_words! {
    /// A link's kind as `ip -d link` names it. netdrift adds `device`, `loopback` and `tap`, which
    /// the kernel does not name.
    #[derive(Default)]
    LinkKind {
        /// Hardware, or anything else for which the kernel gives no kind.
        #[default]
        Device = "device",
        Loopback = "loopback",
        Bridge = "bridge",
        Bond = "bond",
        Team = "team",
        Vrf = "vrf",
        Vlan = "vlan",
        Macvlan = "macvlan",
        Ipvlan = "ipvlan",
        Dummy = "dummy",
        Veth = "veth",
        Tap = "tap",
        Netkit = "netkit",
        Ifb = "ifb",
        Macvtap = "macvtap",
        Ipvtap = "ipvtap",
        Vxlan = "vxlan",
        Geneve = "geneve",
        Ipip = "ipip",
        Ip6tnl = "ip6tnl",
        Tun = "tun",
        Wireguard = "wireguard",
        Ovpn = "ovpn",
        OvpnDco = "ovpn-dco",
        Ppp = "ppp",
        Gre = "gre",
        Gretap = "gretap",
        Ip6gre = "ip6gre",
        Ip6gretap = "ip6gretap",
        Erspan = "erspan",
        Ip6erspan = "ip6erspan",
        Sit = "sit",
        Vti = "vti",
        Vti6 = "vti6",
        Xfrm = "xfrm",
    } else Other
}

impl LinkKind {
    /// Whether runtimes make one link of this kind for each container or VM.
    pub fn is_plumbing(&self) -> bool {
        use LinkKind::{Ifb, Ipvtap, Macvtap, Netkit, Tap, Veth};
        matches!(self, Veth | Tap | Netkit | Ifb | Macvtap | Ipvtap)
    }

    /// Whether clusters run this kind between their nodes, with a route for each node.
    pub fn is_overlay(&self) -> bool {
        matches!(self, Self::Vxlan | Self::Geneve | Self::Ipip | Self::Ip6tnl)
    }

    pub fn is_tunnel(&self) -> bool {
        use LinkKind::{
            Erspan, Gre, Gretap, Ip6erspan, Ip6gre, Ip6gretap, Ovpn, OvpnDco, Ppp, Sit, Tap, Tun,
            Vti, Vti6, Wireguard, Xfrm,
        };
        self.is_overlay()
            || matches!(self, Tun | Tap | Wireguard | Ovpn | OvpnDco | Ppp)
            || matches!(self, Gre | Gretap | Erspan | Ip6gre | Ip6gretap | Ip6erspan)
            || matches!(self, Sit | Vti | Vti6 | Xfrm)
    }

    /// Whether the undo can make a link of this kind from its settings and attributes.
    pub fn can_be_made(&self) -> bool {
        use LinkKind::{Bridge, Dummy, Ipvlan, Macvlan, Vlan, Vrf, Vxlan};
        matches!(self, Bridge | Dummy | Vlan | Macvlan | Ipvlan | Vrf | Vxlan)
    }

    /// Whether a link of this kind may be made only to hold a floating address.
    pub fn may_carry_floating(&self) -> bool {
        matches!(self, Self::Macvlan | Self::Ipvlan | Self::Dummy)
    }
}

#[cfg(test)]
mod tests {
    use super::LinkKind;

    #[test]
    fn every_kind_of_gre_is_a_tunnel() {
        for kind in ["gre", "gretap", "erspan", "ip6gre", "ip6gretap", "ip6erspan"] {
            assert!(LinkKind::from(kind).is_tunnel(), "{kind}");
        }
        assert!(!LinkKind::Vlan.is_tunnel());
    }
}
