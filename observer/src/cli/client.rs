//! Asks the daemon over its control socket.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::options::SocketOption;
use crate::serve::protocol::{Reply, Request};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Replies(BufReader<UnixStream>);

impl SocketOption {
    pub fn ask(&self, request: &Request) -> Result<Replies> {
        let path = self.socket.display();
        let mut stream = UnixStream::connect(&self.socket).with_context(|| {
            format!("cannot reach the daemon at {path}; is `netdrift run` running?")
        })?;
        // An accept waits for the network to settle, which `debounce.max` may let take long.
        let waits = matches!(request, Request::Log { follow: true, .. } | Request::Accept { .. });
        stream.set_read_timeout((!waits).then_some(TIMEOUT))?;
        stream
            .write_all((serde_json::to_string(request)? + "\n").as_bytes())
            .context("the daemon has too many clients, or is stopping")?;
        Ok(Replies(BufReader::new(stream)))
    }
}

impl Replies {
    pub fn next(&mut self) -> Result<Reply> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                bail!("the daemon did not answer within {TIMEOUT:?}")
            }
            Ok(_) if line.ends_with('\n') => {}
            _ => bail!("the daemon closed the connection: it has stopped, or has too many clients"),
        }
        match serde_json::from_str(&line).map_err(|_| unexpected())? {
            Reply::Error(why) => bail!(why),
            reply => Ok(reply),
        }
    }
}

pub fn unexpected() -> anyhow::Error {
    anyhow!("the daemon's answer is not understood; restart it if it is another version")
}
