//! Asks the daemon over its control socket.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::options::SocketOption;
use crate::serve::control::LONGEST_REQUEST;
use crate::serve::protocol::{NOT_UNDERSTOOD, Reply, Request};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Replies(BufReader<UnixStream>);

/// The errors that a command can do something about.
#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    Closed,
    OlderDaemon,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => {
                "the daemon closed the connection: it has stopped, or has too many clients"
            }
            Self::OlderDaemon => {
                "the running daemon is an older version, which cannot do that; restart it"
            }
        })
    }
}

impl std::error::Error for Failure {}

impl SocketOption {
    pub fn ask(&self, request: &Request) -> Result<Replies> {
        send(UnixStream::connect(&self.socket).with_context(|| self.unreachable())?, request)
    }

    /// `None` if no daemon is there.
    pub(super) fn ask_if_running(&self, request: &Request) -> Result<Option<Replies>> {
        let is_down = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
        };
        match UnixStream::connect(&self.socket) {
            Err(error) if is_down(&error) => Ok(None),
            stream => send(stream.with_context(|| self.unreachable())?, request).map(Some),
        }
    }

    pub(super) fn unreachable(&self) -> String {
        format!("cannot reach the daemon at {}; is `netdrift run` running?", self.socket.display())
    }
}

fn send(mut stream: UnixStream, request: &Request) -> Result<Replies> {
    // An accept waits for the network to settle, which `debounce.max` may let take long.
    let waits = matches!(
        request,
        Request::Log { follow: true, .. } | Request::Accept { .. } | Request::AcceptWith { .. }
    );
    stream.set_read_timeout((!waits).then_some(TIMEOUT))?;
    let line = serde_json::to_string(request)? + "\n";
    ensure!(
        line.len() as u64 <= LONGEST_REQUEST,
        "the arguments are longer than the limit of 64 KiB"
    );
    stream.write_all(line.as_bytes()).map_err(|_| Failure::Closed)?;
    Ok(Replies(BufReader::new(stream)))
}

impl Replies {
    pub fn next(&mut self) -> Result<Reply> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                bail!("the daemon did not answer within {TIMEOUT:?}")
            }
            Ok(_) if line.ends_with('\n') => {}
            _ => bail!(Failure::Closed),
        }
        match serde_json::from_str(&line).map_err(|_| unexpected())? {
            Reply::Error(why) if why.starts_with(NOT_UNDERSTOOD) => bail!(Failure::OlderDaemon),
            Reply::Error(why) => bail!(why),
            reply => Ok(reply),
        }
    }
}

pub fn unexpected() -> anyhow::Error {
    anyhow!("the daemon's answer is not understood; restart it if it is another version")
}
