//! Tells which addresses the Internet does not route.

use std::net::IpAddr;

/// Whether the address is link-local. This goes by the address, and not by its scope on a link.
pub fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// Whether the address is in a range of RFC 1918, is unique local, or is in 100.64.0.0/10, which
/// mesh VPNs and pod networks use.
pub fn is_private(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
        IpAddr::V6(ip) => ip.is_unique_local(),
    }
}
