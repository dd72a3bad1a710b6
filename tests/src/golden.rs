//! Files in the checkout that tests can write anew.

/// Whether the developer asked for that, with `NETDRIFT_BLESS=1`.
pub fn blessing() -> bool {
    std::env::var_os("NETDRIFT_BLESS").is_some()
}
