//! The parts of the `netdrift` binary. They are public for its tests and fuzz targets; the stable
//! interface is the command line, the config, the metrics and the JSON.

pub mod cli;
mod collectors;
pub mod command;
pub mod config;
pub mod daemon;
mod file_stamp;
pub mod kernel;
pub mod logging;
pub mod model;
pub mod pem;
mod reader;
mod released;
mod schedulers;
pub mod serve;
mod small_file;
pub mod store;
mod timed_calls;
pub mod view;

#[doc(hidden)]
pub use released::nomad;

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
