//! Serves the control socket. Anyone may ask for the status, while the history, `why` and `accept` are
//! only for trusted clients.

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
use super::protocol::{AcceptOptions, NOT_UNDERSTOOD, Names, Reply, Request, Status, When};
use super::snapshots;
use crate::kernel::machine::host_name;
use crate::model::attribution::actor::Actor;
use crate::model::history::Entry;
use crate::model::network::name::escape_invisible;
use crate::model::owners::learnt::Learnt;
use crate::sections::firewall::access::Access;
use crate::store::history::History;
use crate::store::history::selection::Wanted;
use crate::traffic;
use crate::view::View;

pub const MAX_REQUEST_BYTES: u64 = 64 << 10;
/// How many clients of one trusted role are served at once; root has no such limit. Each role is
/// counted apart, so that nobody can crowd out a more trusted client. The same number of clients of
/// each role may follow the history in addition.
const MAX_TRUSTED_CLIENTS: usize = 64;
const MAX_UNTRUSTED_CLIENTS: usize = 8;
/// How long any client has to send its request, and an untrusted client has for the whole exchange.
const TIMEOUT: Duration = Duration::from_secs(10);

/// An accept that is handed to the daemon's loop, with the channel for the loop's reply.
pub struct AcceptRequest {
    pub options: Box<AcceptOptions>,
    pub actor: Actor,
    pub reply: oneshot::Sender<Reply>,
}

/// The server of the control socket, with its links to the rest of the daemon.
pub struct Control {
    pub views: watch::Receiver<Arc<View>>,
    pub accepts: mpsc::Sender<AcceptRequest>,
    pub history: History,
    /// Signals that entries have been written to the history.
    pub history_grew: watch::Receiver<()>,
    pub firewall: Option<Arc<Access>>,
}

/// Listens on `path`. A socket that a stopped daemon left there is replaced.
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
        // Anyone may connect, since each request is checked against the client's role.
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    bind().with_context(|| format!("cannot listen on the control socket {}", path.display()))
}

/// Limits how many clients of one role are served at once.
struct ClientLimits {
    requests: Arc<Semaphore>,
    followers: Semaphore,
}

impl ClientLimits {
    fn for_role(role: Role) -> Arc<Self> {
        let requests = match role {
            Role::Anyone => MAX_UNTRUSTED_CLIENTS,
            Role::Member | Role::Owner => MAX_TRUSTED_CLIENTS,
            Role::Root => Semaphore::MAX_PERMITS,
        };
        Arc::new(Self {
            requests: Semaphore::new(requests).into(),
            followers: Semaphore::new(MAX_TRUSTED_CLIENTS),
        })
    }
}

impl Control {
    pub async fn serve(self, listener: UnixListener) {
        let control = Arc::new(self);
        let mut limits_by_role: BTreeMap<Role, Arc<ClientLimits>> = BTreeMap::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // The process has most likely run out of file descriptors, so wait for some to
                // close.
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            };
            let Ok(peer) = Peer::identify(&stream) else {
                continue;
            };
            let limits = limits_by_role
                .entry(peer.role)
                .or_insert_with(|| ClientLimits::for_role(peer.role))
                .clone();
            let Ok(permit) = limits.requests.clone().try_acquire_owned() else {
                continue;
            };
            let control = control.clone();
            tokio::spawn(async move {
                let time_limit = if peer.role >= Role::Member { Duration::MAX } else { TIMEOUT };
                let _ =
                    timeout(time_limit, control.answer(stream, &peer, permit, &limits.followers))
                        .await;
            });
        }
    }

    async fn answer(
        &self,
        mut stream: UnixStream,
        peer: &Peer,
        permit: OwnedSemaphorePermit,
        followers: &Semaphore,
    ) -> io::Result<()> {
        let mut line: Vec<u8> = Vec::new();
        timeout(
            TIMEOUT,
            BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_until(b'\n', &mut line),
        )
        .await??;
        let denied = |what: &str, who: &str| {
            Reply::Error(format!("permission denied: only root and {who} may {what}"))
        };
        let reply = match serde_json::from_slice(&line) {
            Err(error) => Reply::Error(format!("{NOT_UNDERSTOOD}: {error}")),
            Ok(Request::Status) => self.status(peer).await?,
            Ok(Request::Learnt) => {
                Reply::Learnt(Box::new(Learnt::clone(&self.views.borrow().config.scope.learnt)))
            }
            Ok(Request::Names) => {
                let view = self.views.borrow().clone();
                Reply::Names(Box::new(Names::new(&view, peer.role >= Role::Member)))
            }
            Ok(Request::AcceptDrift(_)) if peer.role < Role::Owner => {
                denied("accept a baseline", "the daemon's user")
            }
            Ok(Request::AcceptDrift(options)) => self.accept(options, peer).await,
            Ok(Request::Log { .. } | Request::Snapshot(When::At(_)))
                if peer.role < Role::Member =>
            {
                denied("read the history", "the daemon's user or group")
            }
            Ok(Request::Why(_)) if peer.role < Role::Member => denied(
                "ask why, since the answer quotes firewall rules",
                "the daemon's user or group",
            ),
            Ok(Request::Why(question)) => {
                let (view, firewall, user) =
                    (self.views.borrow().clone(), self.firewall.clone(), peer.uid);
                let answer = tokio::task::spawn_blocking(move || {
                    traffic::answer(&question, user, firewall.as_deref(), &view)
                });
                let answer = answer.await?;
                // A walk can have decoded tens of megabytes of rules.
                tokio::task::spawn_blocking(crate::kernel::sys::release_free_memory);
                answer.map_or_else(
                    |error| Reply::Error(format!("{error:#}")),
                    |answer| Reply::Answer(Box::new(answer)),
                )
            }
            Ok(Request::Snapshot(when)) => {
                match snapshots::answer(when, &self.views, &self.history).await? {
                    Reply::Snapshot(snapshot) if peer.role < Role::Member => {
                        Reply::Snapshot(Box::new(snapshot.without_listings()))
                    }
                    reply => reply,
                }
            }
            Ok(Request::Log { since, device, follow, after }) => {
                let wanted = Wanted { since, device: self.device_names(device), after };
                match follow.then(|| followers.try_acquire()).transpose() {
                    Ok(following) => {
                        // A follower counts as a follower only, so it gives its request permit
                        // back.
                        let _permit = following.is_none().then_some(permit);
                        self.log(&mut stream, wanted, follow).await?
                    }
                    Err(_) => {
                        Reply::Error(format!("past the limit of {MAX_TRUSTED_CLIENTS} followers"))
                    }
                }
            }
        };
        send(&mut stream, [reply]).await
    }

    async fn status(&self, peer: &Peer) -> io::Result<Reply> {
        let view = self.views.borrow().clone();
        // With much drift, the undo script takes long enough to delay a scrape, so it is made on
        // another thread.
        let status = tokio::task::spawn_blocking(move || Status::new(&view)).await?;
        Ok(Reply::Status(Box::new(if peer.role < Role::Member {
            status.reduced()
        } else {
            status
        })))
    }

    async fn accept(&self, options: Box<AcceptOptions>, peer: &Peer) -> Reply {
        let (reply, answer) = oneshot::channel();
        let actor = peer.actor(options.client.clone());
        let _ = self.accepts.send(AcceptRequest { options, actor, reply }).await;
        answer.await.unwrap_or(Reply::Error("the daemon is stopping".into()))
    }

    /// Returns the names to look for in the history. The history has a link's primary name, while
    /// the user may have given an altname, so both are returned.
    fn device_names(&self, device: Option<String>) -> Vec<String> {
        let (view, device) = (self.views.borrow(), device.as_deref().map(escape_invisible));
        let link = device.as_ref().and_then(|device| view.network.link_named(device));
        link.map(|link| link.name.to_string()).into_iter().chain(device).collect()
    }

    /// Sends the wanted entries of the history, and returns the reply that ends them. With
    /// `follow`, it goes on sending new entries until the client hangs up.
    async fn log(
        &self,
        stream: &mut UnixStream,
        wanted: Wanted,
        follow: bool,
    ) -> io::Result<Reply> {
        let (mut entries, mut grew) = (self.history.select(wanted), self.history_grew.clone());
        let host = host_name();
        // A stored entry may lack the host name, as do the gaps that are found while reading.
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
