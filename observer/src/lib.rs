//! The parts of the `netdrift` binary. They are public for its tests and fuzz targets; the stable
//! interface is the command line, the config, the metrics and the JSON.

pub mod command;
pub mod config;
pub mod model;
pub mod nomad;
pub mod pem;
pub mod serve;
pub mod view;
