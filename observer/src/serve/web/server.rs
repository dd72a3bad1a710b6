//! The state that all HTTP connections share.

use std::net::IpAddr;
use std::sync::Arc;

use super::allow::Allowed;
use super::auth::PasswordChecker;
use super::config::WebConfig;
use super::connections::Connections;
use super::rate_limit::RateLimiter;
use super::refusal_log::RefusalLog;

/// The content that the server serves. The methods run on the thread that all of the daemon's
/// services share, so they only read what has been published.
pub trait Site: Send + Sync + 'static {
    /// Returns the metrics in Prometheus's text format.
    fn metrics(&self) -> Vec<u8>;
    /// Returns the status page's HTML.
    fn page(&self) -> String;
    fn ready(&self) -> bool;
    fn healthy(&self) -> bool;
    /// Whether the address is on one of the node's links.
    fn has_address(&self, address: IpAddr) -> bool;
}

pub struct Server {
    pub config: WebConfig,
    pub allowed: Allowed,
    pub site: Arc<dyn Site>,
    pub connections: Arc<Connections>,
    pub passwords: PasswordChecker,
    pub(super) rate_limiter: RateLimiter,
    pub(super) refusals: RefusalLog,
}
