//! Serves the control socket. Anyone may ask for the status, while the history, `why` and `accept` are
//! only for trusted clients.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::mem::{Discriminant, discriminant};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use super::peer::{Peer, Role};
use super::protocol::{AcceptOptions, NOT_UNDERSTOOD, Names, Reply, Request, When};
use super::snapshots;
use super::status::{self, LastUndo};
use super::turns::{Turns, encode};
use crate::kernel::machine::host_name;
use crate::kernel::sys;
use crate::model::attribution::actor::Actor;
use crate::model::harm::explanation::Question;
use crate::model::history::Entry;
use crate::model::network::name::escape_invisible;
use crate::model::owners::learnt::Learnt;
use crate::sections::firewall::access::Access;
use crate::store::history::History;
use crate::store::history::selection::Wanted;
use crate::traffic;
use crate::view::View;

pub const MAX_REQUEST_BYTES: u64 = 64 << 10;
/// How many clients of one role are served at once. Each role is counted apart, so that nobody can
/// crowd out a more trusted client. A client past its limit is turned away, except that root waits.
const MAX_UNTRUSTED_CLIENTS: usize = 8;
const MAX_TRUSTED_CLIENTS: usize = 64;
const MAX_ROOT_CLIENTS: usize = 128;
/// How many clients of each role may follow the history in addition.
const MAX_FOLLOWERS: usize = 64;
/// How long any client has to send its request, and then to read a reply for which others may be
/// waiting. An untrusted client has this long for the whole exchange.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long after a client has left the free memory is returned to the kernel. That locks the heap,
/// so a crowd of clients should not cause it each.
const RELEASE_AFTER: Duration = Duration::from_millis(250);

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

/// Limits what the clients of one role can take.
struct ClientLimits {
    requests: Arc<Semaphore>,
    followers: Semaphore,
    /// Each kind of request has its own queue, so that a slow `why` holds up no `status`.
    turns: Mutex<HashMap<Discriminant<Request>, Arc<Turns>>>,
}

impl ClientLimits {
    fn for_role(role: Role) -> Arc<Self> {
        let requests = match role {
            Role::Anyone => MAX_UNTRUSTED_CLIENTS,
            Role::Member | Role::Owner => MAX_TRUSTED_CLIENTS,
            Role::Root => MAX_ROOT_CLIENTS,
        };
        Arc::new(Self {
            requests: Semaphore::new(requests).into(),
            followers: Semaphore::new(MAX_FOLLOWERS),
            turns: Mutex::default(),
        })
    }

    fn turns_for(&self, request: &Request) -> Arc<Turns> {
        let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        turns.entry(discriminant(request)).or_default().clone()
    }
}

/// What all clients share.
struct Server {
    control: Control,
    last_undo: LastUndo,
    client_left: Notify,
}

impl Control {
    pub async fn serve(self, listener: UnixListener) {
        let (last_undo, client_left) = Default::default();
        let server = Arc::new(Server { control: self, last_undo, client_left });
        tokio::spawn(server.clone().release_memory());
        let mut limits_by_role: BTreeMap<Role, Arc<ClientLimits>> = BTreeMap::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // The process has most likely run out of file descriptors, so wait for some to
                // close.
                sleep(Duration::from_secs(1)).await;
                continue;
            };
            let Ok(peer) = Peer::identify(&stream) else {
                continue;
            };
            let limits = limits_by_role
                .entry(peer.role)
                .or_insert_with(|| ClientLimits::for_role(peer.role))
                .clone();
            // While root waits here, later clients wait in the kernel's queue, at no cost to the daemon.
            let permit = match peer.role {
                Role::Root => limits.requests.clone().acquire_owned().await.ok(),
                _ => limits.requests.clone().try_acquire_owned().ok(),
            };
            let Some(permit) = permit else { continue };
            let server = server.clone();
            tokio::spawn(async move {
                let time_limit = if peer.role >= Role::Member { Duration::MAX } else { TIMEOUT };
                let _ = timeout(time_limit, server.answer(stream, &peer, permit, &limits)).await;
                server.client_left.notify_one();
            });
        }
    }
}

impl Server {
    /// Returns to the kernel what clients have used, and the last undo once its view is outdated.
    async fn release_memory(self: Arc<Self>) {
        let (mut views, mut holds_undo) = (self.control.views.clone(), false);
        loop {
            tokio::select! {
                () = self.client_left.notified() => {}
                Ok(()) = views.changed(), if holds_undo => {}
            }
            sleep(RELEASE_AFTER).await;
            let (server, latest) = (self.clone(), views.borrow_and_update().clone());
            let release = move || {
                let holds_undo = server.last_undo.forget_outdated(&latest);
                drop(latest);
                sys::release_free_memory();
                holds_undo
            };
            holds_undo = tokio::task::spawn_blocking(release).await.unwrap_or_default();
        }
    }

    async fn answer(
        self: &Arc<Self>,
        mut stream: UnixStream,
        peer: &Peer,
        permit: OwnedSemaphorePermit,
        limits: &ClientLimits,
    ) -> io::Result<()> {
        let request = match read_request(&mut stream, peer).await? {
            Ok(request) => request,
            Err(why) => return send(&mut stream, [Reply::Error(why)]).await,
        };
        let (Control { views, history, .. }, server) = (&self.control, self.clone());
        let (turns, may_read_history) = (limits.turns_for(&request), peer.role >= Role::Member);
        let line = match request {
            Request::Status => {
                let reply =
                    move |view: &_| status::reply(view, &server.last_undo, may_read_history);
                turns.share(views, reply).await?
            }
            Request::Learnt => {
                let learnt = |view: &View| Box::new(Learnt::clone(&view.config.scope.learnt));
                turns.share(views, move |view| encode(&Reply::Learnt(learnt(view)))).await?
            }
            Request::Names => {
                let names = move |view: &View| Box::new(Names::new(view, may_read_history));
                turns.share(views, move |view| encode(&Reply::Names(names(view)))).await?
            }
            Request::AcceptDrift(options) => {
                let turn = turns.wait().await?;
                let reply = self.control.accept(options, peer).await;
                turn.make(move || encode(&reply)).await?
            }
            Request::Why(question) => {
                let user = peer.uid;
                turns
                    .wait()
                    .await?
                    .make(move || encode(&server.control.why(&question, user)))
                    .await?
            }
            Request::Snapshot(when) => {
                snapshots::wait_until_settled(when, history).await;
                let reply = move || {
                    let (view, history) = (server.control.view(), &server.control.history);
                    encode(&snapshots::reply(when, &view, history, may_read_history))
                };
                turns.wait().await?.make(reply).await?
            }
            // The history is sent in small batches, at the pace of a client that may be a pager.
            Request::Log { since, device, follow, after } => {
                let wanted = Wanted { since, device: self.control.device_names(device), after };
                let end = match follow.then(|| limits.followers.try_acquire()).transpose() {
                    Ok(following) => {
                        // A follower counts as a follower only, so it gives its request permit
                        // back.
                        let _permit = following.is_none().then_some(permit);
                        self.control.log(&mut stream, wanted, follow).await?
                    }
                    Err(_) => Reply::Error(format!("past the limit of {MAX_FOLLOWERS} followers")),
                };
                return send(&mut stream, [end]).await;
            }
        };
        timeout(TIMEOUT, stream.write_all(&line.bytes)).await?
    }
}

/// Returns the client's request, or the reason why it is refused.
async fn read_request(stream: &mut UnixStream, peer: &Peer) -> io::Result<Result<Request, String>> {
    let (mut reader, mut line) = (BufReader::new(stream.take(MAX_REQUEST_BYTES)), Vec::new());
    timeout(TIMEOUT, reader.read_until(b'\n', &mut line)).await??;
    let denied =
        |what: &str, who: &str| Err(format!("permission denied: only root and {who} may {what}"));
    Ok(match serde_json::from_slice(&line) {
        Err(error) => Err(format!("{NOT_UNDERSTOOD}: {error}")),
        Ok(Request::AcceptDrift(_)) if peer.role < Role::Owner => {
            denied("accept a baseline", "the daemon's user")
        }
        Ok(Request::Log { .. } | Request::Snapshot(When::At(_))) if peer.role < Role::Member => {
            denied("read the history", "the daemon's user or group")
        }
        Ok(Request::Why(_)) if peer.role < Role::Member => {
            denied("ask why, since the answer quotes firewall rules", "the daemon's user or group")
        }
        Ok(request) => Ok(request),
    })
}

impl Control {
    fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    fn why(&self, question: &Question, user: u32) -> Reply {
        match traffic::answer(question, user, self.firewall.as_deref(), &self.view()) {
            Ok(answer) => Reply::Answer(Box::new(answer)),
            Err(error) => Reply::Error(format!("{error:#}")),
        }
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
        lines.extend(encode(&reply)?);
    }
    stream.write_all(&lines).await
}
