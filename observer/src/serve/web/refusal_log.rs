//! Logs why a client was refused, without letting clients fill the log.

use std::io;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio_rustls::rustls::{CertificateError, Error};

use crate::model::network::name::escape_invisible;

/// What was refused, in words that the client's address follows.
pub(super) const CERTIFICATE: &str = "the client certificate of";
pub(super) const REQUEST: &str = "a request from";

/// The same client and cause are logged only once in this time. A scraper that fails every 15 s
/// then does not use up `MAX_IN_WINDOW` and hide another client.
const WINDOW: Duration = Duration::from_secs(60);
const MAX_IN_WINDOW: usize = 10;
const MAX_CAUSE_CHARS: usize = 300;

#[derive(Default)]
pub(super) struct RefusalLog(Mutex<Logged>);

#[derive(Default)]
struct Logged {
    /// The time, client and cause of each refusal that was logged within the last `WINDOW`.
    lines: Vec<(Instant, IpAddr, String)>,
    left_out: u64,
}

impl RefusalLog {
    pub(super) fn note(&self, what: &str, client: IpAddr, cause: &str) {
        let cause = escape_invisible(&cause.chars().take(MAX_CAUSE_CHARS).collect::<String>());
        let mut logged = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(left_out) = logged.admit(client, &cause, Instant::now()) {
            let more = (left_out > 0).then(|| format!(" ({left_out} refusals were not logged)"));
            log::warn!("refused {what} {client}: {cause}{}", more.unwrap_or_default());
        }
    }
}

impl Logged {
    /// Decides whether to log a refusal. If so, returns how many were left out since the last line.
    fn admit(&mut self, client: IpAddr, cause: &str, now: Instant) -> Option<u64> {
        self.lines.retain(|(time, ..)| now < *time + WINDOW);
        let is_repeat = self.lines.iter().any(|(_, who, why)| (*who, &**why) == (client, cause));
        if is_repeat || self.lines.len() >= MAX_IN_WINDOW {
            self.left_out += 1;
            return None;
        }
        self.lines.push((now, client, cause.to_owned()));
        Some(std::mem::take(&mut self.left_out))
    }
}

/// Explains what was wrong with the client's certificate. Returns `None` if the handshake failed
/// for another reason.
pub(super) fn certificate_problem(handshake: &io::Error) -> Option<String> {
    let known = match handshake.get_ref()?.downcast_ref::<Error>()? {
        Error::NoCertificatesPresented => {
            "it sent none; a client also does that if its key is P-521, or its CA is not asked for"
        }
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "no CA in client_ca_file signed it"
        }
        // These errors are matched by their text, since their type comes from a crate that rustls
        // does not export.
        Error::InvalidCertificate(other) => match other.to_string() {
            text if text.contains("UnsupportedCertVersion") => {
                "it is X.509 v1; issue it with an extension, such as a subjectAltName"
            }
            text if text.contains("CaUsedAsEndEntity") => {
                "it is self-signed or a CA's own; issue one from a CA, with CA:FALSE"
            }
            text => return Some(text),
        },
        _ => return None,
    };
    Some(known.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_and_floods_are_counted_and_not_logged() {
        let (mut logged, start) = (Logged::default(), Instant::now());
        let client = |n: u8| IpAddr::from([192, 0, 2, n]);
        assert_eq!(logged.admit(client(0), "expired", start), Some(0));
        assert_eq!(logged.admit(client(0), "expired", start), None);
        assert_eq!(logged.admit(client(0), "unknown", start), Some(1));
        let admitted = (1..=100).filter_map(|n| logged.admit(client(n), "expired", start));
        assert_eq!(admitted.count(), MAX_IN_WINDOW - 2);
        assert_eq!(logged.admit(client(0), "expired", start + WINDOW), Some(92));
    }
}
