//! What all connections share.

use std::sync::Arc;

use super::auth::PasswordChecker;
use super::config::WebConfig;
use super::connections::Connections;
use super::rate_limit::Allowance;
use super::refusal_log::RefusalLog;

/// The content. Its methods run on the daemon's thread, so they only read what is published.
pub trait Site: Send + Sync + 'static {
    /// Prometheus's text format.
    fn metrics(&self) -> Vec<u8>;
    /// The status page's HTML.
    fn page(&self) -> String;
    fn ready(&self) -> bool;
    fn healthy(&self) -> bool;
}

pub struct Server {
    pub config: WebConfig,
    pub site: Arc<dyn Site>,
    pub connections: Arc<Connections>,
    pub passwords: PasswordChecker,
    pub(super) allowance: Allowance,
    pub(super) refusals: RefusalLog,
}
