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
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::peer::{Peer, Role};
use super::protocol::{AcceptOptions, NOT_UNDERSTOOD, Reply, Request, Status, When};
use super::snapshots;
use crate::kernel::machine::host_name;
use crate::model::attribution::actor::Actor;
use crate::model::history::Entry;
use crate::model::network::name::escape_invisible;
use crate::store::history::History;
use crate::store::history::selection::Wanted;
use crate::view::View;

pub const MAX_REQUEST: u64 = 64 << 10;
/// Of one role, so that nobody crowds out anyone more trusted. As many again may follow the history.
const TRUSTED_CLIENTS: usize = 64;
const OTHER_CLIENTS: usize = 8;
/// For a request to arrive, and for an untrusted client to take its answer.
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct AcceptRequest {
    pub options: Box<AcceptOptions>,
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
    fn for_role(role: Role) -> Arc<Self> {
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
            let Ok(peer) = Peer::identify(&stream) else {
                continue;
            };
            let places =
                places.entry(peer.role).or_insert_with(|| Places::for_role(peer.role)).clone();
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
            BufReader::new((&mut stream).take(MAX_REQUEST)).read_until(b'\n', &mut line),
        )
        .await??;
        let denied = |what: &str, who: &str| {
            Reply::Error(format!("permission denied: only root and {who} may {what}"))
        };
        let reply = match serde_json::from_slice(&line) {
            Err(error) => Reply::Error(format!("{NOT_UNDERSTOOD}: {error}")),
            Ok(Request::Status) => self.status(peer).await?,
            Ok(Request::AcceptDrift(_)) if peer.role < Role::Owner => {
                denied("accept a baseline", "the daemon's user")
            }
            Ok(Request::AcceptDrift(options)) => self.accept(options, peer).await,
            Ok(Request::Log { .. } | Request::Snapshot(When::At(_)))
                if peer.role < Role::Member =>
            {
                denied("read the history", "the daemon's user or group")
            }
            Ok(Request::Snapshot(when)) => {
                snapshots::answer(when, &self.views, &self.history).await?
            }
            Ok(Request::Log { since, device, follow, after }) => {
                let wanted = Wanted { since, device: self.names_of(device), after };
                match follow.then(|| followers.try_acquire()).transpose() {
                    Ok(following) => {
                        let _place = following.is_none().then_some(place);
                        self.log(&mut stream, wanted, follow).await?
                    }
                    Err(_) => {
                        Reply::Error(format!("past the limit of {TRUSTED_CLIENTS} followers"))
                    }
                }
            }
        };
        send(&mut stream, [reply]).await
    }

    async fn status(&self, peer: &Peer) -> io::Result<Reply> {
        let view = self.views.borrow().clone();
        // The undo of much drift takes long enough to hold a scrape up.
        let mut status = tokio::task::spawn_blocking(move || Status::new(&view)).await?;
        if peer.role < Role::Member {
            status.findings.iter_mut().for_each(|finding| finding.actor = finding.actor.reduced());
        }
        Ok(Reply::Status(Box::new(status)))
    }

    async fn accept(&self, options: Box<AcceptOptions>, peer: &Peer) -> Reply {
        let (reply, answer) = oneshot::channel();
        let actor = peer.actor(options.client.clone());
        let _ = self.accepts.send(AcceptRequest { options, actor, reply }).await;
        answer.await.unwrap_or(Reply::Error("the daemon is stopping".into()))
    }

    /// The history has a link's name, and the reader may know it by another.
    fn names_of(&self, device: Option<String>) -> Vec<String> {
        let (view, device) = (self.views.borrow(), device.as_deref().map(escape_invisible));
        let link = device.as_ref().and_then(|device| view.network.link_named(device));
        link.map(|link| link.name.to_string()).into_iter().chain(device).collect()
    }

    async fn log(
        &self,
        stream: &mut UnixStream,
        wanted: Wanted,
        follow: bool,
    ) -> io::Result<Reply> {
        let (mut entries, mut grew) = (self.history.select(wanted), self.history_grew.clone());
        let host = host_name();
        // Release 0.1.0 stored no host name, and a reader makes some gaps up.
        let with_host = |entry: Entry| Entry { host: entry.host.or(Some(host.clone())), ..entry };
        loop {
            grew.mark_unchanged();
            let batch;
            (batch, entries) =
                tokio::task::spawn_blocking(move || (entries.next_batch(), entries)).await?;
            match batch {
                Err(error) => return Ok(Reply::Error(format!("cannot read the history: {error}"))),
                Ok(Some(batch)) => {
                    send(stream, batch.into_iter().map(with_host).map(Box::new).map(Reply::Entry))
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
