//! The client's side of the control socket: sends a request to the daemon and reads the replies.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::options::SocketOption;
use crate::model::owners::learnt::Learnt;
use crate::serve::control::MAX_REQUEST_BYTES;
use crate::serve::protocol::{NOT_UNDERSTOOD, Reply, Request};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The daemon's replies to one request.
pub struct Replies(BufReader<UnixStream>);

/// The error for a connection that ended early. It has a type of its own, so that `log --follow`
/// can recognise it and reconnect.
#[derive(Debug)]
pub(super) struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the daemon closed the connection: it has stopped, or has too many clients")
    }
}

impl std::error::Error for Closed {}

impl SocketOption {
    pub fn ask(&self, request: &Request) -> Result<Replies> {
        send(
            UnixStream::connect(&self.socket).with_context(|| self.unreachable_message())?,
            request,
        )
    }

    /// Sends the request, or returns `None` if no daemon is listening.
    pub(super) fn ask_if_running(&self, request: &Request) -> Result<Option<Replies>> {
        let is_down = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
        };
        match UnixStream::connect(&self.socket) {
            Err(error) if is_down(&error) => Ok(None),
            stream => send(stream.with_context(|| self.unreachable_message())?, request).map(Some),
        }
    }

    /// What the daemon has learnt about the node's programs. A command that needs no daemon goes
    /// without it if there is none.
    pub(super) fn learnt(&self) -> Arc<Learnt> {
        match self.ask(&Request::Learnt).and_then(|mut replies| replies.next()) {
            Ok(Reply::Learnt(learnt)) => learnt.into(),
            _ => Arc::default(),
        }
    }

    pub(super) fn unreachable_message(&self) -> String {
        format!("cannot reach the daemon at {}; is `netdrift run` running?", self.socket.display())
    }
}

fn send(mut stream: UnixStream, request: &Request) -> Result<Replies> {
    // Two requests have no timeout. `log --follow` waits for new entries, and an accept waits for
    // the network to settle, which can take as long as `debounce.max`.
    let may_take_long =
        matches!(request, Request::Log { follow: true, .. } | Request::AcceptDrift(_));
    stream.set_read_timeout((!may_take_long).then_some(TIMEOUT))?;
    let line = serde_json::to_string(request)? + "\n";
    ensure!(
        line.len() as u64 <= MAX_REQUEST_BYTES,
        "the arguments are longer than the limit of 64 KiB"
    );
    stream.write_all(line.as_bytes()).map_err(|_| Closed)?;
    Ok(Replies(BufReader::new(stream)))
}

impl Replies {
    /// Reads the next reply. A `Reply::Error` is returned as an error.
    pub fn next(&mut self) -> Result<Reply> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                bail!("the daemon did not answer within {TIMEOUT:?}")
            }
            Ok(_) if line.ends_with('\n') => {}
            _ => bail!(Closed),
        }
        match serde_json::from_str(&line).map_err(|_| other_version())? {
            Reply::Error(why) if why.starts_with(NOT_UNDERSTOOD) => Err(other_version()),
            Reply::Error(why) => bail!(why),
            reply => Ok(reply),
        }
    }
}

/// The error for any request or answer that the other side does not understand.
pub fn other_version() -> anyhow::Error {
    anyhow!("the running daemon is another version of netdrift; restart the daemon")
}
