//! What was under `kernel::netlink`.

pub mod sieve {
    pub use crate::kernel::netlink::classic_filter::{EVERYTHING, FEW_ROUTES};
}
