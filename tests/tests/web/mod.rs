//! The HTTP server.

mod allowed;
mod crowds;
mod listening;
mod secured;
mod tls;
