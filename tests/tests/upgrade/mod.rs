//! An upgrade from any earlier release loses nothing. These tests stay for good.
//!
//! They build no old release. `releases/` has a folder for each, named after its commit, with what
//! its real binary stored, printed and accepted. Today's binary may add to that, and lose nothing.
//!
//! | In a release's folder | Holds |
//! |---|---|
//! | `interface/` | Lists of its flags, config keys, series, JSON fields, finding kinds and alerts |
//! | `scenarios/NAME/*.sh`, `config.toml` | How to build a node, change it, and undo the changes |
//! | `scenarios/NAME/state/` | The state folder that the release left on that node |
//! | `scenarios/NAME/saved/` | Its `snapshot --json` from before and after the changes |
//! | `scenarios/NAME/json.txt`, `text.txt` | Commands, and what the release printed for them |
//!
//! The scripts, `config.toml` and `interface/every-key.toml` are written by hand. `record` made all
//! the rest, and none of it changes afterwards. The exception is `text.txt`, because wording is no
//! promise: only the newest release has one, and `NETDRIFT_BLESS=1` writes today's text into it.
//!
//! To add a release, copy the hand-written files of the last one into a new folder, extend them
//! with what is new, and delete the last one's `text.txt` files. Then build the release in a
//! checkout of its own, fetch Nomad with `cargo xtask tools nomad`, and run this as root:
//!
//! ```sh
//! NETDRIFT_RELEASE=COMMIT NETDRIFT_SOURCE=CHECKOUT NETDRIFT_BINARY=CHECKOUT/target/debug/netdrift \
//!     cargo test --package netdrift-tests -- --ignored upgrade::record
//! ```
//!
//! `snapshot --at` refuses a time in the future, so the tests fail on a machine whose clock is
//! behind the recording. The first two releases were therefore recorded with libfaketime, which
//! set the clock back by two years.

mod compare;
mod config_keys;
mod flags;
mod names;
mod new_sections;
mod outputs;
mod record;
mod release;
mod rule_inputs;
mod scenario;
mod stored_state;
mod transcript;
