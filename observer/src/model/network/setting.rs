//! The settings that only some kinds of link have, such as a VLAN's id or a bond's mode.

use super::name::Name;
use crate::model::words::words;

words! {
    Setting {
        Parent = "parent",
        /// The id of a VLAN or a tunnel.
        Id = "id",
        Protocol = "protocol",
        Port = "port",
        Local = "local",
        Remote = "remote",
        Mode = "mode",
        Aggregation = "aggregation",
        Table = "table",
        Speed = "speed",
        Duplex = "duplex",
        ActiveMember = "active_member",
        /// The MAC of a tunnel, which the tunnel's peers learn.
        Mac = "mac",
    }
}

impl Setting {
    /// Whether the setting changes in normal operation. Such a setting is recorded in the history,
    /// but is in no fingerprint and no baseline.
    pub fn is_history_only(self) -> bool {
        matches!(self, Self::ActiveMember | Self::Mac)
    }

    /// Whether the setting is agreed with the other end of the cable. No message announces a change
    /// to such a setting.
    pub fn is_negotiated(self) -> bool {
        matches!(self, Self::Aggregation | Self::Speed | Self::Duplex)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum SettingValue {
    Text(Name),
    /// Another link, given by its ifindex.
    Link(u32),
}
