//! Asks ethtool's netlink family for a link's speed, duplex and offloads, which rtnetlink does not
//! report. Kernels before 5.6 lack this family.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};

use rtnetlink::packet_core::NLA_F_NESTED;
use rtnetlink::sys::protocols::NETLINK_GENERIC;

use super::attributes::{attributes, nested, u16_at, u32_at};
use super::constants::HEADER_BYTES;
use super::socket::{Connection, attribute};
use crate::kernel::waker::Waker;
use crate::model::network::LinkId;
use crate::model::network::setting::{Setting, SettingValue};

const CONTROL_FAMILY: u16 = 16;
const CTRL_CMD_GETFAMILY: u8 = 3;
const CTRL_ATTR_FAMILY_ID: u16 = 1;
const CTRL_ATTR_FAMILY_NAME: u16 = 2;
const CTRL_ATTR_MCAST_GROUPS: u16 = 7;
const CTRL_ATTR_MCAST_GRP_ID: u16 = 2;

const STRSET_GET: u8 = 1;
const LINKMODES_GET: u8 = 4;
const LINKMODES_NTF: u8 = 5;
const FEATURES_GET: u8 = 11;
const A_HEADER: u16 = 1;
const A_HEADER_DEV_INDEX: u16 = 1;
const A_HEADER_FLAGS: u16 = 3;
const FLAG_COMPACT_BITSETS: u32 = 1;
const A_SPEED: u16 = 5;
const A_DUPLEX: u16 = 6;
/// The features that a link's driver can switch, and those that it has been asked for.
const A_FEATURES_HW: u16 = 2;
const A_FEATURES_WANTED: u16 = 3;
const A_BITSET_VALUE: u16 = 4;
const A_STRSET_STRINGSETS: u16 = 2;
const A_STRINGSET_STRINGS: u16 = 3;
/// The id of the set that has the features' names.
const ETH_SS_FEATURES: u32 = 4;

/// The size of the generic netlink header: the command, the version and two spare bytes.
const GENERIC_HEADER_BYTES: usize = 4;
const MAX_ANSWER_BYTES: usize = 8192;

pub struct Ethtool {
    connection: Connection,
    /// The id that this kernel gave to the ethtool family.
    family: u16,
    /// The id of ethtool's only multicast group, `monitor`. It is needed to hear that a speed or
    /// duplex was set. The kernel assigns the id at run time.
    monitor_group: u32,
}

fn request(command: u8, kind: u16, value: &[u8]) -> Vec<u8> {
    [vec![command, 1, 0, 0], attribute(kind, value)].concat()
}

impl Ethtool {
    /// Returns `None` if the kernel has no ethtool family or cannot be asked.
    pub fn open() -> Option<Self> {
        let mut connection = Connection::open_for(NETLINK_GENERIC, MAX_ANSWER_BYTES).ok()?;
        let question = request(CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, b"ethtool\0");
        let answer = connection.ask(CONTROL_FAMILY, &question).ok()?.get(GENERIC_HEADER_BYTES..)?;
        let family = u16_at(nested(answer, CTRL_ATTR_FAMILY_ID).next()?, 0).ok()?;
        let (_, monitor_group) =
            attributes(nested(answer, CTRL_ATTR_MCAST_GROUPS).next()?).next()?.ok()?;
        let monitor_group =
            u32_at(nested(monitor_group, CTRL_ATTR_MCAST_GRP_ID).next()?, 0).ok()?;
        Some(Self { connection, family, monitor_group })
    }

    /// Returns the attributes of the answer, which are empty if the link has none to give.
    fn ask_about(&mut self, link: LinkId, command: u8) -> &[u8] {
        let header = [(A_HEADER_DEV_INDEX, link), (A_HEADER_FLAGS, FLAG_COMPACT_BITSETS)]
            .map(|(kind, value)| attribute(kind, &value.to_ne_bytes()));
        let question = request(command, A_HEADER | NLA_F_NESTED, &header.concat());
        let answer = self.connection.ask(self.family, &question).unwrap_or_default();
        answer.get(GENERIC_HEADER_BYTES..).unwrap_or_default()
    }

    /// The number of each of these features that the kernel has. Kernels number them differently.
    pub fn feature_numbers(&mut self, names: &[&'static str]) -> Vec<(&'static str, usize)> {
        let set = attribute(1 | NLA_F_NESTED, &attribute(1, &ETH_SS_FEATURES.to_ne_bytes()));
        let question = [
            request(STRSET_GET, A_HEADER | NLA_F_NESTED, &[]),
            attribute(A_STRSET_STRINGSETS | NLA_F_NESTED, &set),
        ];
        let answer = self.connection.ask(self.family, &question.concat()).unwrap_or_default();
        let sets =
            nested(answer.get(GENERIC_HEADER_BYTES..).unwrap_or_default(), A_STRSET_STRINGSETS);
        let lists =
            sets.flat_map(|sets| nested(sets, 1)).flat_map(|set| nested(set, A_STRINGSET_STRINGS));
        // Each string is an index and a text.
        let numbered = lists.flat_map(|strings| nested(strings, 1)).filter_map(|string| {
            let text = nested(string, 2).next()?.strip_suffix(&[0])?;
            let name = names.iter().find(|name| name.as_bytes() == text)?;
            Some((*name, u32_at(nested(string, 1).next()?, 0).ok()? as usize))
        });
        numbered.collect()
    }

    /// Whether each of these features is asked for, if the link can switch it. What is in effect also
    /// follows the link's ports and its MTU, and so changes by itself.
    pub fn wanted_features(
        &mut self,
        link: LinkId,
        features: &[(&'static str, usize)],
    ) -> Option<Vec<(&'static str, bool)>> {
        let answer = self.ask_about(link, FEATURES_GET);
        let bits = |kind: u16| nested(nested(answer, kind).next()?, A_BITSET_VALUE).next();
        let (switchable, wanted) = (bits(A_FEATURES_HW)?, bits(A_FEATURES_WANTED)?);
        let has = |bits: &[u8], bit: usize| {
            u32_at(bits, bit / 32 * 4).is_ok_and(|word| word >> (bit % 32) & 1 != 0)
        };
        let features = features.iter().filter(|(_, bit)| has(switchable, *bit));
        Some(features.map(|(name, bit)| (*name, has(wanted, *bit))).collect())
    }

    /// The link's speed and duplex. Virtual and wireless drivers report neither.
    pub fn settings_of(&mut self, link: LinkId) -> Vec<(Setting, SettingValue)> {
        let answer = self.ask_about(link, LINKMODES_GET);
        let speed = nested(answer, A_SPEED).find_map(|value| match u32_at(value, 0).ok()? {
            // Drivers use each of these values for "unknown".
            0 | 0xffff | u32::MAX => None,
            speed => Some((Setting::Speed, format!("{speed}Mb/s"))),
        });
        let duplex = nested(answer, A_DUPLEX).find_map(|value| {
            let word = ["half", "full"].get(usize::from(*value.first()?))?;
            Some((Setting::Duplex, (*word).to_owned()))
        });
        let both = speed.into_iter().chain(duplex);
        both.map(|(setting, text)| (setting, SettingValue::Text(text.as_str().into()))).collect()
    }

    /// Opens a connection that receives ethtool's notifications, for use as a `Waker`.
    pub fn subscribe() -> Option<Self> {
        Self::open().filter(|ethtool| ethtool.connection.listen_to(ethtool.monitor_group).is_ok())
    }
}

impl Waker for Ethtool {
    fn fd(&self) -> BorrowedFd<'_> {
        self.connection.as_fd()
    }

    /// Returns whether a speed may have been set.
    fn take_events(&mut self) -> bool {
        let mut any_changed = false;
        loop {
            match self.connection.receive() {
                Ok((message, _)) => {
                    any_changed |= message.get(HEADER_BYTES) == Some(&LINKMODES_NTF)
                }
                // Any error but `WouldBlock` means that notifications were lost.
                Err(error) => return any_changed || error.kind() != ErrorKind::WouldBlock,
            }
        }
    }
}
