//! `netdrift accept`.

use anyhow::Result;

use super::client;
use super::options::{JsonOption, SocketOption};
use super::outcome::{Outcome, complain};
use crate::serve::protocol::{Reply, Request};

#[derive(clap::Args)]
pub struct Options {
    /// Accept only if the network still has this fingerprint or digest
    #[arg(long, value_name = "FINGERPRINT")]
    fingerprint: Option<String>,
    #[command(flatten)]
    socket: SocketOption,
    #[command(flatten)]
    output: JsonOption,
}

pub fn run(options: Options) -> Result<Outcome> {
    let fingerprint = options.fingerprint.map(|typed| typed.trim().to_lowercase());
    match options.socket.ask(&Request::Accept { fingerprint: fingerprint.clone() })?.next()? {
        Reply::Accepted(baseline) => {
            options.output.print(&baseline, |baseline| {
                format!("The baseline is now {}.\n", baseline.fingerprint)
            })?;
            Ok(Outcome::Fine)
        }
        Reply::Moved(present) => {
            complain(&format!(
                "nothing was accepted: the fingerprint is {present}, not {}",
                fingerprint.unwrap_or_default()
            ));
            Ok(Outcome::NotFine)
        }
        _ => Err(client::unexpected()),
    }
}
