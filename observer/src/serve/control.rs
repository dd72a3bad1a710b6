//! The control socket: status for anyone, history and `accept` for those who are trusted.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::peer::{Peer, Role};
use super::protocol::{Reply, Request, Status};
use crate::model::attribution::actor::Actor;
use crate::model::facts::key::Object;
use crate::model::history::Entry;
use crate::model::network::name::escape_invisible;
use crate::store::history::History;
use crate::view::View;

const LONGEST_REQUEST: u64 = 4096;
/// Of one role, so that nobody crowds out anyone more trusted. As many again may follow the history.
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

/// The places of one role's clients.
struct Places {
    requests: Arc<Semaphore>,
    followers: Semaphore,
}

impl Places {
    fn of(role: Role) -> Arc<Self> {
        let requests = match role {
            Role::Anyone => OTHER_CLIENTS,
            Role::Member | Role::Owner => TRUSTED_CLIENTS,
            Role::Root => Semaphore::MAX_PERMITS,
        };
        Arc::new(Self {
            requests: Semaphore::new(requests).into(),
            followers: Semaphore::new(TRUSTED_CLIENTS),
        })
    }
}

impl Control {
    pub async fn serve(self, listener: UnixListener) {
        let control = Arc::new(self);
        let mut places: BTreeMap<Role, Arc<Places>> = BTreeMap::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            };
            let Ok(peer) = Peer::of(&stream) else {
                continue;
            };
            let places = places.entry(peer.role).or_insert_with(|| Places::of(peer.role)).clone();
            let Ok(place) = places.requests.clone().try_acquire_owned() else {
                continue;
            };
            let control = control.clone();
            tokio::spawn(async move {
                let limit = if peer.role >= Role::Member { Duration::MAX } else { TIMEOUT };
                let _ =
                    timeout(limit, control.answer(stream, &peer, place, &places.followers)).await;
            });
        }
    }

    async fn answer(
        &self,
        mut stream: UnixStream,
        peer: &Peer,
        place: OwnedSemaphorePermit,
        followers: &Semaphore,
    ) -> io::Result<()> {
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
            Ok(Request::Status) => self.status(peer),
            Ok(Request::Accept { .. }) if peer.role < Role::Owner => {
                denied("accept a baseline", "the daemon's user")
            }
            Ok(Request::Accept { fingerprint }) => self.accept(fingerprint, peer.actor()).await,
            Ok(Request::Log { .. }) if peer.role < Role::Member => {
                denied("read the history", "the daemon's user or group")
            }
            Ok(Request::Log { since, device, follow: false }) => {
                self.log(&mut stream, since, device, false).await?
            }
            Ok(Request::Log { since, device, follow: true }) => match followers.try_acquire() {
                Ok(_following) => {
                    drop(place);
                    self.log(&mut stream, since, device, true).await?
                }
                Err(_) => Reply::Error(format!("past the limit of {TRUSTED_CLIENTS} followers")),
            },
        };
        send(&mut stream, [reply]).await
    }

    fn status(&self, peer: &Peer) -> Reply {
        let view = self.views.borrow().clone();
        let mut status = Status::of(&view);
        if peer.role < Role::Member {
            status.findings.iter_mut().for_each(|finding| finding.actor = finding.actor.reduced());
        }
        Reply::Status(Box::new(status))
    }

    async fn accept(&self, fingerprint: Option<String>, actor: Actor) -> Reply {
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
        let (view, device) = (self.views.borrow().clone(), device.as_deref().map(escape_invisible));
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
            on_device && since.is_none_or(|since| entry.last_time() >= since)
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
