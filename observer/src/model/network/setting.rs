//! What is particular to a kind of link.

use super::name::Name;
use crate::model::words::words;

words! {
    Setting {
        Parent = "parent",
        /// Of a VLAN or a tunnel.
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
        /// Of a tunnel, whose peers learn it.
        Mac = "mac",
    }
}

impl Setting {
    /// It changes in normal life, so it is in no fingerprint and no baseline.
    pub fn is_history_only(self) -> bool {
        matches!(self, Self::ActiveMember | Self::Mac)
    }

    /// It is agreed with the other end of the cable, and no message announces it.
    pub fn is_negotiated(self) -> bool {
        matches!(self, Self::Aggregation | Self::Speed | Self::Duplex)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum SettingValue {
    Text(Name),
    /// An ifindex.
    Link(u32),
}
