//! Finds out whether a VRRP daemon, such as keepalived, runs in this network namespace.

/// Whether a raw socket is open for VRRP, which is IP protocol 112. The kernel lists a raw socket's
/// protocol in place of its local port.
pub fn is_running() -> bool {
    let is_vrrp =
        |line: &str| line.split_whitespace().nth(1).is_some_and(|at| at.ends_with(":0070"));
    ["/proc/self/net/raw", "/proc/self/net/raw6"]
        .iter()
        .any(|path| std::fs::read_to_string(path).is_ok_and(|table| table.lines().any(is_vrrp)))
}
