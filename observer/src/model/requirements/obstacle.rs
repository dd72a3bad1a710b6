//! Why a declared network or a floating address cannot be used.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::facts::coverage::Coverage;
use crate::model::network::name::Name;
use crate::model::network::rule::is_single;
use crate::model::network::{Address, AddressState, Link};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Obstacle {
    NoInterface {
        pattern: String,
    },
    /// No address matches on `device`, or on any device if that is `None`.
    NoAddress {
        device: Option<Name>,
        cidr: Option<IpNet>,
    },
    Down {
        device: Name,
    },
    NoCarrier {
        device: Name,
    },
    Tentative {
        device: Name,
        address: IpAddr,
    },
    Duplicate {
        device: Name,
        address: IpAddr,
    },
}

impl Obstacle {
    /// Says why `link`, or `address` on it, is unusable. The caller must know that one of them is.
    pub fn find(link: &Link, address: Option<&Address>, coverage: &Coverage) -> Self {
        let device = link.name.clone();
        match address.filter(|_| coverage.is_usable(link)) {
            Some(address) if address.state == AddressState::Duplicate => {
                Self::Duplicate { device, address: address.ip() }
            }
            Some(address) => Self::Tentative { device, address: address.ip() },
            None if link.up => Self::NoCarrier { device },
            None => Self::Down { device },
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoInterface { pattern } => write!(f, "there is no interface {pattern}"),
            Self::NoAddress { device, cidr } => {
                let address = match cidr {
                    Some(cidr) if is_single(cidr) => format!("address {}", cidr.addr()),
                    Some(cidr) => format!("address in {cidr}"),
                    None => "address".into(),
                };
                match device {
                    Some(device) => write!(f, "{device} has no {address}"),
                    None => write!(f, "there is no {address} on any interface"),
                }
            }
            Self::Down { device } => write!(f, "{device} is down"),
            Self::NoCarrier { device } => write!(f, "{device} has no carrier"),
            Self::Tentative { device, address } => {
                write!(f, "{address} on {device} is still tentative")
            }
            Self::Duplicate { device, address } => {
                write!(f, "another host on {device} already has {address}")
            }
        }
    }
}
