//! Decodes the settings of each kind of link, such as a VLAN's id or a bond's mode. Baselines store
//! the resulting texts, so they must never change.

use std::net::IpAddr;

use self::Encoding::{BigEndian, Endpoint, Ifindex, Mode, Native};
use super::attributes::{array_at, nested, u16_at, u32_at};
use crate::model::network::Link;
use crate::model::network::link::mac_text;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::setting::Setting::{self, Id, Local, Parent, Port, Remote};
use crate::model::network::setting::SettingValue;

/// The parts of a link's message that settings come from.
#[derive(Default)]
pub(super) struct Parts<'a> {
    /// The value of `IFLA_INFO_DATA`, which holds the attributes specific to the link's kind.
    pub(super) data: &'a [u8],
    pub(super) mac: Option<&'a [u8]>,
    pub(super) parent: u32,
    /// Whether `parent` is an ifindex of another network namespace.
    pub(super) is_parent_elsewhere: bool,
}

/// How an attribute holds a setting's value.
#[derive(Clone, Copy)]
enum Encoding {
    Native,
    BigEndian,
    /// An IPv4 or IPv6 address.
    Endpoint,
    Ifindex,
    /// A number, with the name of each known value.
    Mode(&'static [(u32, &'static str)]),
}

/// A setting, the attributes that may hold it, and its encoding in them.
type Field = (Setting, &'static [u16], Encoding);

const BOND_MODES: &[(u32, &str)] = &[
    (0, "balance-rr"),
    (1, "active-backup"),
    (2, "balance-xor"),
    (3, "broadcast"),
    (4, "802.3ad"),
    (5, "balance-tlb"),
    (6, "balance-alb"),
];
const MACVLAN_MODES: &[(u32, &str)] =
    &[(1, "private"), (2, "vepa"), (4, "bridge"), (8, "passthru"), (16, "source")];
const IPVLAN_MODES: &[(u32, &str)] = &[(0, "l2"), (1, "l3"), (2, "l3s")];
const VLAN_PROTOCOLS: &[(u32, &str)] =
    &[(0x8100_u16.to_be() as u32, "802.1Q"), (0x88a8_u16.to_be() as u32, "802.1ad")];

// These are the attributes inside `IFLA_INFO_DATA`, which each kind of link numbers separately.
const IFLA_VLAN_ID: u16 = 1;
const IFLA_VLAN_PROTOCOL: u16 = 5;
const IFLA_VXLAN_ID: u16 = 1;
const IFLA_VXLAN_GROUP: u16 = 2;
const IFLA_VXLAN_LINK: u16 = 3;
const IFLA_VXLAN_LOCAL: u16 = 4;
const IFLA_VXLAN_PORT: u16 = 15;
const IFLA_VXLAN_GROUP6: u16 = 16;
const IFLA_VXLAN_LOCAL6: u16 = 17;
const IFLA_GENEVE_ID: u16 = 1;
const IFLA_GENEVE_REMOTE: u16 = 2;
const IFLA_GENEVE_PORT: u16 = 5;
const IFLA_GENEVE_REMOTE6: u16 = 7;
const IFLA_IPTUN_LOCAL: u16 = 2;
const IFLA_IPTUN_REMOTE: u16 = 3;
const IFLA_GRE_OKEY: u16 = 5;
const IFLA_GRE_LOCAL: u16 = 6;
const IFLA_GRE_REMOTE: u16 = 7;
const IFLA_VTI_OKEY: u16 = 3;
const IFLA_VTI_LOCAL: u16 = 4;
const IFLA_VTI_REMOTE: u16 = 5;
const IFLA_XFRM_IF_ID: u16 = 2;
const IFLA_BOND_MODE: u16 = 1;
const IFLA_BOND_ACTIVE_SLAVE: u16 = 2;
const IFLA_BOND_FAIL_OVER_MAC: u16 = 13;
const IFLA_BOND_AD_INFO: u16 = 23;
const IFLA_VRF_TABLE: u16 = 1;
const IFLA_MACVLAN_MODE: u16 = 1;
const IFLA_IPVLAN_MODE: u16 = 1;

fn fields(kind: &LinkKind) -> &'static [Field] {
    match kind {
        LinkKind::Vlan => &[
            (Id, &[IFLA_VLAN_ID], Native),
            (Setting::Protocol, &[IFLA_VLAN_PROTOCOL], Mode(VLAN_PROTOCOLS)),
        ],
        LinkKind::Vxlan => &[
            (Parent, &[IFLA_VXLAN_LINK], Ifindex),
            (Id, &[IFLA_VXLAN_ID], Native),
            (Port, &[IFLA_VXLAN_PORT], BigEndian),
            (Local, &[IFLA_VXLAN_LOCAL, IFLA_VXLAN_LOCAL6], Endpoint),
            (Remote, &[IFLA_VXLAN_GROUP, IFLA_VXLAN_GROUP6], Endpoint),
        ],
        LinkKind::Geneve => &[
            (Id, &[IFLA_GENEVE_ID], Native),
            (Port, &[IFLA_GENEVE_PORT], BigEndian),
            (Remote, &[IFLA_GENEVE_REMOTE, IFLA_GENEVE_REMOTE6], Endpoint),
        ],
        LinkKind::Ipip | LinkKind::Sit | LinkKind::Ip6tnl => {
            &[(Local, &[IFLA_IPTUN_LOCAL], Endpoint), (Remote, &[IFLA_IPTUN_REMOTE], Endpoint)]
        }
        LinkKind::Gre
        | LinkKind::Gretap
        | LinkKind::Erspan
        | LinkKind::Ip6gre
        | LinkKind::Ip6gretap
        | LinkKind::Ip6erspan => &[
            (Id, &[IFLA_GRE_OKEY], BigEndian),
            (Local, &[IFLA_GRE_LOCAL], Endpoint),
            (Remote, &[IFLA_GRE_REMOTE], Endpoint),
        ],
        LinkKind::Vti | LinkKind::Vti6 => &[
            (Id, &[IFLA_VTI_OKEY], BigEndian),
            (Local, &[IFLA_VTI_LOCAL], Endpoint),
            (Remote, &[IFLA_VTI_REMOTE], Endpoint),
        ],
        LinkKind::Xfrm => &[(Id, &[IFLA_XFRM_IF_ID], Native)],
        LinkKind::Bond => &[
            (Setting::Mode, &[IFLA_BOND_MODE], Mode(BOND_MODES)),
            (Setting::ActiveMember, &[IFLA_BOND_ACTIVE_SLAVE], Ifindex),
        ],
        LinkKind::Vrf => &[(Setting::Table, &[IFLA_VRF_TABLE], Native)],
        LinkKind::Macvlan | LinkKind::Macvtap => {
            &[(Setting::Mode, &[IFLA_MACVLAN_MODE], Mode(MACVLAN_MODES))]
        }
        LinkKind::Ipvlan | LinkKind::Ipvtap => {
            &[(Setting::Mode, &[IFLA_IPVLAN_MODE], Mode(IPVLAN_MODES))]
        }
        _ => &[],
    }
}

/// Decodes a link's settings. A kind of link always has the same settings, with the text "none" for
/// one that is unset, so that no setting comes or goes by itself.
pub(super) fn decode(link: &Link, parts: &Parts) -> Vec<(Setting, SettingValue)> {
    let link_value = |id: u32| match id {
        1.. if parts.is_parent_elsewhere => text("in another namespace"),
        1.. if id != link.id => SettingValue::Link(id),
        _ => text("none"),
    };
    let field = |(setting, kinds, encoding): &Field| {
        let bytes = kinds.iter().find_map(|kind| nested(parts.data, *kind).next());
        let value = match (encoding, bytes) {
            (Ifindex, _) => link_value(bytes.and_then(native_number).unwrap_or(0)),
            _ => {
                text(&bytes.and_then(|bytes| value_text(bytes, *encoding)).unwrap_or("none".into()))
            }
        };
        (*setting, value)
    };
    let mut settings: Vec<(Setting, SettingValue)> = fields(&link.kind).iter().map(field).collect();
    let is_stacked = !settings.is_empty()
        && !matches!(link.kind, LinkKind::Bond | LinkKind::Vrf | LinkKind::Geneve);
    let has_parent = settings.iter().any(|(setting, _)| *setting == Parent);
    if !has_parent && (is_stacked || (parts.parent != 0 && !link.kind.is_plumbing())) {
        settings.push((Parent, link_value(parts.parent)));
    }
    if settings.contains(&(Setting::Mode, text("802.3ad"))) {
        settings.push((Setting::Aggregation, text(&aggregation(parts.data))));
    }
    let is_mac_learnt = link.kind.is_tunnel() && !link.kind.is_plumbing();
    settings.extend(
        parts.mac.filter(|_| is_mac_learnt).map(|mac| (Setting::Mac, text(&mac_text(mac)))),
    );
    settings
}

/// Whether a bond has `fail_over_mac active`.
pub(super) fn follows_member(data: &[u8]) -> bool {
    nested(data, IFLA_BOND_FAIL_OVER_MAC).find_map(native_number) == Some(1)
}

fn text(text: &str) -> SettingValue {
    SettingValue::Text(text.into())
}

/// Reads a number of 32, 16 or 8 bits in native byte order.
fn native_number(bytes: &[u8]) -> Option<u32> {
    let short = || u16_at(bytes, 0).ok().map(u32::from);
    u32_at(bytes, 0).ok().or_else(short).or(bytes.first().map(|byte| u32::from(*byte)))
}

fn value_text(bytes: &[u8], encoding: Encoding) -> Option<String> {
    Some(match encoding {
        Native | Ifindex => native_number(bytes)?.to_string(),
        BigEndian => bytes.iter().fold(0_u32, |all, byte| all << 8 | u32::from(*byte)).to_string(),
        Endpoint => {
            let long = array_at::<16>(bytes, 0).map(IpAddr::from);
            let address = long.or(array_at::<4>(bytes, 0).map(IpAddr::from)).ok()?;
            Some(address).filter(|address| !address.is_unspecified())?.to_string()
        }
        Mode(modes) => {
            let number = native_number(bytes)?;
            let known = modes.iter().find(|(known, _)| *known == number);
            known.map_or(number.to_string(), |(_, word)| (*word).to_owned())
        }
    })
}

/// Describes how many members of an 802.3ad bond are aggregated. Without an LACP partner each
/// member is an aggregator of its own, and only one of them is used.
fn aggregation(data: &[u8]) -> String {
    const IFLA_BOND_AD_INFO_NUM_PORTS: u16 = 2;
    const IFLA_BOND_AD_INFO_PARTNER_MAC: u16 = 5;
    let active = nested(data, IFLA_BOND_AD_INFO).next().unwrap_or_default();
    let has_partner =
        nested(active, IFLA_BOND_AD_INFO_PARTNER_MAC).flatten().any(|byte| *byte != 0);
    match nested(active, IFLA_BOND_AD_INFO_NUM_PORTS)
        .find_map(native_number)
        .filter(|_| has_partner)
    {
        Some(1) => "1 member".into(),
        Some(count) => format!("{count} members"),
        None => "no partner".into(),
    }
}
