//! The control socket: status for anyone, history and `accept` for those who are trusted.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rustix::process::{getegid, geteuid};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::UCred;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::protocol::{Reply, Request, Status};
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::facts::key::Object;
use crate::model::history::Entry;
use crate::model::network::name::Name;
use crate::store::history::History;
use crate::view::View;

const LONGEST_REQUEST: u64 = 4096;
/// Apart, so that other users cannot crowd the operator out.
const TRUSTED_CLIENTS: usize = 64;
const OTHER_CLIENTS: usize = 8;
/// For a request to arrive, and for an untrusted client to take its answer.
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct AcceptRequest {
    pub fingerprint: Option<String>,
    pub actor: Actor,
    pub reply: oneshot::Sender<Reply>,
}

pub struct Control {
    pub views: watch::Receiver<Arc<View>>,
    pub accepts: mpsc::Sender<AcceptRequest>,
    pub history: History,
    /// Ticks when entries have been written.
    pub history_grew: watch::Receiver<()>,
}

pub fn bind(path: &Path) -> Result<net::UnixListener> {
    let bind = || -> Result<net::UnixListener> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        match fs::symlink_metadata(path) {
            Ok(found) if !found.file_type().is_socket() => {
                bail!("something other than a socket is there")
            }
            Ok(_) if net::UnixStream::connect(path).is_ok() => {
                bail!("another netdrift is listening there")
            }
            Ok(_) => fs::remove_file(path)?,
            Err(_) => {}
        }
        let listener = net::UnixListener::bind(path)?;
        // Each request is checked against its peer.
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    bind().with_context(|| format!("cannot listen on the control socket {}", path.display()))
}

fn may_accept(peer: &UCred) -> bool {
    peer.uid() == 0 || peer.uid() == geteuid().as_raw()
}

fn may_read_history(peer: &UCred) -> bool {
    may_accept(peer) || peer.gid() == getegid().as_raw()
}

impl Control {
    pub async fn serve(self, listener: UnixListener) {
        let control = Arc::new(self);
        let [trusted, others] =
            [TRUSTED_CLIENTS, OTHER_CLIENTS].map(|places| Arc::new(Semaphore::new(places)));
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            };
            let Ok(peer) = stream.peer_cred() else {
                continue;
            };
            let places = if may_read_history(&peer) { &trusted } else { &others };
            let Ok(place) = places.clone().try_acquire_owned() else {
                continue;
            };
            let control = control.clone();
            tokio::spawn(async move {
                let limit = if may_read_history(&peer) { Duration::MAX } else { TIMEOUT };
                let _ = timeout(limit, control.answer(stream, peer)).await;
                drop(place);
            });
        }
    }

    async fn answer(&self, mut stream: UnixStream, peer: UCred) -> io::Result<()> {
        let mut line: Vec<u8> = Vec::new();
        timeout(
            TIMEOUT,
            BufReader::new((&mut stream).take(LONGEST_REQUEST)).read_until(b'\n', &mut line),
        )
        .await??;
        let denied = |what: &str, who: &str| {
            Reply::Error(format!("permission denied: only root and {who} may {what}"))
        };
        let reply = match serde_json::from_slice(&line) {
            Err(error) => {
                Reply::Error(format!("the daemon does not understand the request: {error}"))
            }
            Ok(Request::Status) => self.status(&peer),
            Ok(Request::Accept { .. }) if !may_accept(&peer) => {
                denied("accept a baseline", "the daemon's user")
            }
            Ok(Request::Accept { fingerprint }) => self.accept(fingerprint, &peer).await,
            Ok(Request::Log { .. }) if !may_read_history(&peer) => {
                denied("read the history", "the daemon's user or group")
            }
            Ok(Request::Log { since, device, follow }) => {
                self.log(&mut stream, since, device, follow).await?
            }
        };
        send(&mut stream, [reply]).await
    }

    fn status(&self, peer: &UCred) -> Reply {
        let view = self.views.borrow().clone();
        let mut status = Status::of(&view);
        if !may_read_history(peer) {
            status.findings.iter_mut().for_each(|finding| finding.actor = finding.actor.reduced());
        }
        Reply::Status(Box::new(status))
    }

    async fn accept(&self, fingerprint: Option<String>, peer: &UCred) -> Reply {
        let pid = peer.pid().and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid != 0);
        let comm = pid
            .and_then(|pid| fs::read(format!("/proc/{pid}/comm")).ok())
            .map(|comm| Name::from_bytes(comm.trim_ascii_end()));
        let actor = Actor {
            kind: ActorKind::Process,
            pid,
            comm,
            uid: Some(peer.uid()),
            ..Actor::default()
        };
        let (reply, answer) = oneshot::channel();
        let _ = self.accepts.send(AcceptRequest { fingerprint, actor, reply }).await;
        answer.await.unwrap_or(Reply::Error("the daemon is stopping".into()))
    }

    async fn log(
        &self,
        stream: &mut UnixStream,
        since: Option<Timestamp>,
        device: Option<String>,
        follow: bool,
    ) -> io::Result<Reply> {
        let view = self.views.borrow().clone();
        // The history has a link's name, and the reader may know it by another.
        let name = device
            .as_ref()
            .and_then(|device| view.network.link_named(device))
            .map(|link| link.name.to_string());
        drop(view);
        let is_wanted = |entry: &Entry| {
            // A gap concerns every device.
            let on_device = device.is_none()
                || entry.object == Object::Gap
                || entry.devices().any(|own| {
                    [&device, &name].iter().any(|wanted| wanted.as_deref() == Some(own))
                });
            on_device && since.is_none_or(|since| entry.time >= since)
        };
        let (mut cursor, mut grew) = (self.history.cursor(), self.history_grew.clone());
        loop {
            grew.mark_unchanged();
            let batch;
            (batch, cursor) =
                tokio::task::spawn_blocking(move || (cursor.next_batch(), cursor)).await?;
            match batch {
                Err(error) => return Ok(Reply::Error(format!("cannot read the history: {error}"))),
                Ok(batch) if !batch.is_empty() => {
                    send(
                        stream,
                        batch.into_iter().filter(is_wanted).map(Box::new).map(Reply::Entry),
                    )
                    .await?
                }
                Ok(_) if !follow => return Ok(Reply::End),
                Ok(_) => tokio::select! {
                    grown = grew.changed() => grown.map_err(io::Error::other)?,
                    _ = stream.read_u8() => return Err(ErrorKind::BrokenPipe.into()),
                },
            }
        }
    }
}

async fn send(stream: &mut UnixStream, replies: impl IntoIterator<Item = Reply>) -> io::Result<()> {
    let mut lines: Vec<u8> = Vec::new();
    for reply in replies {
        serde_json::to_writer(&mut lines, &reply)?;
        lines.push(b'\n');
    }
    stream.write_all(&lines).await
}
