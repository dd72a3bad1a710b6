//! Where traffic to the Internet leaves.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::model::network::name::Name;

/// Where the kernel would send a packet for the Internet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Egress {
    pub ipv4: Option<Exit>,
    pub ipv6: Option<Exit>,
}

impl Egress {
    pub fn families(&self) -> [(&'static str, Option<&Exit>); 2] {
        [("ipv4", self.ipv4.as_ref()), ("ipv6", self.ipv6.as_ref())]
    }
}

/// The link and the source address with which a packet leaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub device: Name,
    pub source: Option<IpAddr>,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "through {}", self.device)?;
        self.source.map_or(Ok(()), |source| write!(f, " from {source}"))
    }
}
