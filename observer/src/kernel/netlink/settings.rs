//! The settings of each kind of link. Baselines store these texts, so they must never change.

use std::net::IpAddr;

use self::Form::{BigEndian, Endpoint, Ifindex, Mode, Native};
use super::attributes::{array_at, mac_text, nested, u16_at, u32_at};
use crate::model::network::Link;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::setting::Setting::{self, Id, Local, Parent, Port, Remote};
use crate::model::network::setting::SettingValue;

/// The parts of a link's message that settings come from.
#[derive(Default)]
pub(super) struct Parts<'a> {
    /// `IFLA_INFO_DATA`.
    pub(super) data: &'a [u8],
    pub(super) mac: Option<&'a [u8]>,
    pub(super) parent: u32,
    /// The parent's ifindex is one of another namespace.
    pub(super) is_linked_elsewhere: bool,
}

#[derive(Clone, Copy)]
enum Form {
    Native,
    BigEndian,
    Endpoint,
    Ifindex,
    Mode(&'static [(u32, &'static str)]),
}

/// A setting, the attributes of which any may hold it, and how it is written there.
type Field = (Setting, &'static [u16], Form);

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
const IFLA_BOND_AD_INFO: u16 = 23;

fn fields(kind: &LinkKind) -> &'static [Field] {
    match kind {
        LinkKind::Vlan => &[(Id, &[1], Native), (Setting::Protocol, &[5], Mode(VLAN_PROTOCOLS))],
        LinkKind::Vxlan => &[
            (Parent, &[3], Ifindex),
            (Id, &[1], Native),
            (Port, &[15], BigEndian),
            (Local, &[4, 17], Endpoint),
            (Remote, &[2, 16], Endpoint),
        ],
        LinkKind::Geneve => {
            &[(Id, &[1], Native), (Port, &[5], BigEndian), (Remote, &[2, 7], Endpoint)]
        }
        LinkKind::Ipip | LinkKind::Sit | LinkKind::Ip6tnl => {
            &[(Local, &[2], Endpoint), (Remote, &[3], Endpoint)]
        }
        LinkKind::Gre
        | LinkKind::Gretap
        | LinkKind::Erspan
        | LinkKind::Ip6gre
        | LinkKind::Ip6gretap
        | LinkKind::Ip6erspan => {
            &[(Id, &[5], BigEndian), (Local, &[6], Endpoint), (Remote, &[7], Endpoint)]
        }
        LinkKind::Vti | LinkKind::Vti6 => {
            &[(Id, &[3], BigEndian), (Local, &[4], Endpoint), (Remote, &[5], Endpoint)]
        }
        LinkKind::Xfrm => &[(Id, &[2], Native)],
        LinkKind::Bond => {
            &[(Setting::Mode, &[1], Mode(BOND_MODES)), (Setting::ActiveMember, &[2], Ifindex)]
        }
        LinkKind::Vrf => &[(Setting::Table, &[1], Native)],
        LinkKind::Macvlan | LinkKind::Macvtap => &[(Setting::Mode, &[1], Mode(MACVLAN_MODES))],
        LinkKind::Ipvlan | LinkKind::Ipvtap => &[(Setting::Mode, &[1], Mode(IPVLAN_MODES))],
        _ => &[],
    }
}

/// A kind has the same settings whatever their values, so that none comes or goes by itself.
pub(super) fn decode(link: &Link, parts: &Parts) -> Vec<(Setting, SettingValue)> {
    let link_value = |id: u32| match id {
        1.. if parts.is_linked_elsewhere => text("in another namespace"),
        1.. if id != link.id => SettingValue::Link(id),
        _ => text("none"),
    };
    let field = |(setting, kinds, form): &Field| {
        let bytes = kinds.iter().find_map(|kind| nested(parts.data, *kind).next());
        let value = match (form, bytes) {
            (Ifindex, _) => link_value(bytes.and_then(native).unwrap_or(0)),
            _ => text(&bytes.and_then(|bytes| words(bytes, *form)).unwrap_or("none".into())),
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
    let is_learnt = link.kind.is_tunnel() && !link.kind.is_plumbing();
    settings
        .extend(parts.mac.filter(|_| is_learnt).map(|mac| (Setting::Mac, text(&mac_text(mac)))));
    settings
}

fn text(text: &str) -> SettingValue {
    SettingValue::Text(text.into())
}

fn native(bytes: &[u8]) -> Option<u32> {
    let short = || u16_at(bytes, 0).ok().map(u32::from);
    u32_at(bytes, 0).ok().or_else(short).or(bytes.first().map(|byte| u32::from(*byte)))
}

fn words(bytes: &[u8], form: Form) -> Option<String> {
    Some(match form {
        Native | Ifindex => native(bytes)?.to_string(),
        BigEndian => bytes.iter().fold(0_u32, |all, byte| all << 8 | u32::from(*byte)).to_string(),
        Endpoint => {
            let long = array_at::<16>(bytes, 0).map(IpAddr::from);
            let address = long.or(array_at::<4>(bytes, 0).map(IpAddr::from)).ok()?;
            Some(address).filter(|address| !address.is_unspecified())?.to_string()
        }
        Mode(modes) => {
            let number = native(bytes)?;
            let known = modes.iter().find(|(known, _)| *known == number);
            known.map_or(number.to_string(), |(_, word)| (*word).to_owned())
        }
    })
}

/// Without a partner each member is an aggregator of its own, and only one of them is used.
fn aggregation(data: &[u8]) -> String {
    const PORTS: u16 = 2;
    const PARTNER_MAC: u16 = 5;
    let active = nested(data, IFLA_BOND_AD_INFO).next().unwrap_or_default();
    let has_partner = nested(active, PARTNER_MAC).flatten().any(|byte| *byte != 0);
    match nested(active, PORTS).find_map(native).filter(|_| has_partner) {
        Some(1) => "1 member".into(),
        Some(count) => format!("{count} members"),
        None => "no partner".into(),
    }
}
