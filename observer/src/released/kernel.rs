//! What was under `kernel`.

pub mod sieve {
    pub use crate::kernel::netlink::classic_filter::{EVERYTHING, FEW_ROUTES};
}
