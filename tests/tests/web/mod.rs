//! The HTTP server.

mod crowds;
mod listening;
mod secured;
mod tls;
