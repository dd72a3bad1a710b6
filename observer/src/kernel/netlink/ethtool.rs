//! Asks ethtool's netlink family for a physical link's speed and duplex, which rtnetlink does not
//! report. Kernels before 5.6 lack this family.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};

use rtnetlink::packet_core::{DefaultNla, NLA_F_NESTED};
use rtnetlink::sys::protocols::NETLINK_GENERIC;

use super::attributes::{attributes, nested, u16_at, u32_at};
use super::constants::HEADER_BYTES;
use super::socket::{Connection, emit};
use crate::kernel::waker::Waker;
use crate::model::network::LinkId;
use crate::model::network::setting::{Setting, SettingValue};

const CONTROL_FAMILY: u16 = 16;
const CTRL_CMD_GETFAMILY: u8 = 3;
const CTRL_ATTR_FAMILY_ID: u16 = 1;
const CTRL_ATTR_FAMILY_NAME: u16 = 2;
const CTRL_ATTR_MCAST_GROUPS: u16 = 7;
const CTRL_ATTR_MCAST_GRP_ID: u16 = 2;

const LINKMODES_GET: u8 = 4;
const LINKMODES_NTF: u8 = 5;
const A_HEADER: u16 = 1;
const A_HEADER_DEV_INDEX: u16 = 1;
const A_HEADER_FLAGS: u16 = 3;
const FLAG_COMPACT_BITSETS: u32 = 1;
const A_SPEED: u16 = 5;
const A_DUPLEX: u16 = 6;

/// The size of the generic netlink header: the command, the version and two spare bytes.
const GENERIC_HEADER_BYTES: usize = 4;
const MAX_ANSWER_BYTES: usize = 4096;

pub struct Ethtool {
    connection: Connection,
    /// The id that this kernel gave to the ethtool family.
    family: u16,
    /// The id of ethtool's only multicast group, `monitor`. It is needed to hear that a speed or
    /// duplex was set. The kernel assigns the id at run time.
    monitor_group: u32,
}

fn request(command: u8, kind: u16, value: Vec<u8>) -> Vec<u8> {
    [vec![command, 1, 0, 0], emit(&DefaultNla::new(kind, value))].concat()
}

impl Ethtool {
    /// Returns `None` if the kernel has no ethtool family or cannot be asked.
    pub fn open() -> Option<Self> {
        let mut connection = Connection::open_for(NETLINK_GENERIC, MAX_ANSWER_BYTES).ok()?;
        let question = request(CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, b"ethtool\0".into());
        let answer = connection.ask(CONTROL_FAMILY, &question).ok()?.get(GENERIC_HEADER_BYTES..)?;
        let family = u16_at(nested(answer, CTRL_ATTR_FAMILY_ID).next()?, 0).ok()?;
        let (_, monitor_group) =
            attributes(nested(answer, CTRL_ATTR_MCAST_GROUPS).next()?).next()?.ok()?;
        let monitor_group =
            u32_at(nested(monitor_group, CTRL_ATTR_MCAST_GRP_ID).next()?, 0).ok()?;
        Some(Self { connection, family, monitor_group })
    }

    /// The link's speed and duplex. Virtual and wireless drivers report neither.
    pub fn settings_of(&mut self, link: LinkId) -> Vec<(Setting, SettingValue)> {
        let header = [(A_HEADER_DEV_INDEX, link), (A_HEADER_FLAGS, FLAG_COMPACT_BITSETS)]
            .map(|(kind, value)| emit(&DefaultNla::new(kind, value.to_ne_bytes().into())));
        let question = request(LINKMODES_GET, A_HEADER | NLA_F_NESTED, header.concat());
        let answer = self.connection.ask(self.family, &question).unwrap_or_default();
        let answer = answer.get(GENERIC_HEADER_BYTES..).unwrap_or_default();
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
