//! The `netdrift` program. This crate has no API: it is a library only so that the fuzz targets can
//! link to it. The stable interface is the command line, the config, the metrics and the JSON.

mod checks;
mod cli;
mod config;
mod daemon;
pub mod fuzz;
mod kernel;
mod logging;
mod model;
mod os;
mod reader;
mod schedulers;
mod sections;
mod serve;
mod store;
mod traffic;
mod view;

pub use cli::main;

/// Property tests take a fixed seed, so that a failure can be run again.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases,
        rng_seed: RngSeed::Fixed(10947),
        failure_persistence: None,
        ..Config::default()
    }
}
