//! The harness of the system tests: nodes made of namespaces, the real daemon, and real peers.
//!
//! Everything here panics on failure, with the cause, and cleans up when dropped.

mod daemon;
pub mod developer;
pub mod ebpf;
pub mod golden;
pub mod helm;
pub mod http;
mod metrics;
mod node;
mod objects;
pub mod paths;
pub mod peers;
pub mod pki;
mod process;
mod report;
pub mod schema;
mod switch;
pub mod tools;
pub mod traffic;
pub mod vm;
mod wait;

pub use daemon::{Daemon, Launch, Privilege};
pub use metrics::{Metrics, Sample};
pub use node::Node;
pub use objects::Objects;
pub use process::{Outcome, Process, Run};
pub use report::{View, assert_actor, text};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use switch::Switch;
pub use wait::{AT_ONCE, eventually, eventually_eq, eventually_within, extend_timeout, timeout};

/// `cargo xtask test` sets this for a test that declares `FullLength` in the running tier.
pub const FULL_LENGTH_VARIABLE: &str = "NETDRIFT_FULL_LENGTH";

/// Chooses how much work a long test does: `short` in its lowest tier, and `full` in a higher one.
pub fn length(short: usize, full: usize) -> usize {
    if std::env::var_os(FULL_LENGTH_VARIABLE).is_some() { full } else { short }
}

/// Returns a random generator whose choices repeat from run to run, unless `NETDRIFT_SEED` picks
/// others.
pub fn seeded() -> fastrand::Rng {
    let seed = std::env::var("NETDRIFT_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("seed: {seed}");
    fastrand::Rng::with_seed(seed)
}

/// Joins one line for each number into a text, such as the input of `Node::batch`.
pub fn lines(numbers: std::ops::Range<usize>, line: impl Fn(usize) -> String) -> String {
    numbers.map(|number| line(number) + "\n").collect()
}

/// Commands for `Node::batch` that add `count` routes which the daemon has to keep.
pub fn local_routes(count: usize, device: &str) -> String {
    lines(0..count, |n| {
        let [_, a, b, c] = (n as u32).to_be_bytes();
        format!("route add local 172.{}.{b}.{c}/32 dev {device}", 20 + a)
    })
}

/// Commands for `Node::batch` that add distinct /24s from 11.0.0.0 on, which the daemon ignores.
pub fn bgp_routes(numbers: std::ops::Range<usize>, gateway: &str) -> String {
    lines(numbers, |n| {
        let [_, a, b, c] = (n as u32).to_be_bytes();
        format!("route add {}.{b}.{c}.0/24 via {gateway} proto bgp", 11 + a)
    })
}

/// The nth of over sixteen million addresses in 10.0.0.0/8.
pub fn host(n: usize) -> String {
    format!("10.{}.{}.{}", n >> 16, n >> 8 & 255, n & 255)
}

/// Returns commands for `Node::batch` that cause more events than the kernel queues for a paused
/// daemon. If `device` is a veth, they change nothing that the daemon watches.
pub fn overflow(device: &str) -> String {
    format!("addr add 172.31.9.9/32 dev {device}\naddr del 172.31.9.9/32 dev {device}\n")
        .repeat(7500)
}
