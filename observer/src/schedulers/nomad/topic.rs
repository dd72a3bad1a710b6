//! What a repair is about.

use std::fmt;
use std::net::IpAddr;

use crate::model::network::name::Name;

/// The same for a problem and for what it turns into when a repair does half the job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Topic {
    AbsentNetwork(Name),
    FailingStart,
    LinkLocalNetwork(Name),
    MissedBridge,
    MissingNetwork(Name),
    StaleAddress(Name, IpAddr),
    StaleDevice(Name),
    StrandedAllocation(Name),
    UnseenFloating(String),
    UnsupportedMetadata,
    WrongDefault,
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AbsentNetwork(network) => write!(f, "absent network {network}"),
            Self::FailingStart => f.write_str("failing start"),
            Self::LinkLocalNetwork(network) => write!(f, "link-local network {network}"),
            Self::MissedBridge => f.write_str("missed bridge support"),
            Self::MissingNetwork(network) => write!(f, "missing network {network}"),
            Self::StaleAddress(device, ip) => write!(f, "stale address {ip} on {device}"),
            Self::StaleDevice(device) => write!(f, "stale device {device}"),
            Self::StrandedAllocation(id) => write!(f, "stranded allocation {id}"),
            Self::UnseenFloating(name) => write!(f, "unseen floating address {name}"),
            Self::UnsupportedMetadata => f.write_str("unsupported metadata"),
            Self::WrongDefault => f.write_str("wrong default network"),
        }
    }
}
