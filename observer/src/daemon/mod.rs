//! The daemon: its start and its stop.

mod actions;
mod disk;
mod event_loop;
mod keeper;
mod privileges;
mod services;
mod state;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, watch};

use self::actions::Actions;
use self::disk::{Disk, Writer};
use self::event_loop::{EventLoop, Inboxes};
use self::keeper::Keeper;
use self::services::Services;
use self::state::State;
pub use self::worker::load_config;
use crate::config::Config;
use crate::kernel::event_status::{EventSource, EventStatus};
use crate::kernel::events::{Events, Mode};
use crate::kernel::reader::Reading;
use crate::kernel::{host, sys};
use crate::logging;
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::checks::results::Checks;
use crate::serve::control::{self, Control};
use crate::serve::counters::Counters;
use crate::serve::web::{self, WebConfig};
use crate::store::history::History;
use crate::store::memory::Memory;
use crate::store::{self, Folder, Loaded};
use crate::view::View;

/// For each queue into the loop. Their senders wait when it is full.
const QUEUE: usize = 16;

pub struct Options {
    pub config: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub listen_address: String,
    pub web_config: Option<PathBuf>,
    pub events: Mode,
}

/// What the daemon's own threads tell the loop.
enum Input {
    Read(Box<Result<Reading>>),
    Config(Box<Result<Config>>),
    BaselineSaved(io::Result<()>),
}

struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

pub fn run(options: &Options) -> Result<()> {
    sys::keep_heap_small();
    // This kind of runtime starts no threads, which have to wait for the capabilities to go.
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(start(options));
    log::logger().flush();
    outcome
}

async fn start(options: &Options) -> Result<()> {
    // First of all, so that an early reload does not kill the daemon.
    let mut signals = Signals {
        hangup: signal(SignalKind::hangup())?,
        terminate: signal(SignalKind::terminate())?,
        interrupt: signal(SignalKind::interrupt())?,
    };
    let config = Arc::new(load_config(options.config.as_deref())?);
    let folder = Folder::open(&options.state_dir)?;
    let listeners = web::bind(&options.listen_address)?;
    let events = Events::open(options.events, &config.scope.watched_routes)?;
    privileges::drop_all(&events)?;

    // What is read or written again later has to work without capabilities.
    folder.check_writable()?;
    let web_config = WebConfig::load(options.web_config.as_deref())?;
    let control_listener = control::bind(&options.socket)?;
    logging::write_in_background()?;
    announce(events.status(), options);

    let (counters, disk, machine) = (Counters::new()?, Disk::default(), host::machine());
    let (memory, keep_old_memory) = recall(&folder, machine.clone());
    let view = View {
        checks: Checks::restore(memory.findings.clone()),
        last_change: memory.last_change,
        events: events.status().clone(),
        config: config.clone(),
        ..View::default()
    };
    let state = State {
        views: watch::Sender::new(Arc::new(view.clone())),
        view,
        tracker: ChangeTracker::new(
            Arc::new(config.scope.clone()),
            events.status().source == EventSource::Ebpf,
        ),
        keeper: Keeper::new(store::baseline::load(folder.path()), machine.as_ref(), disk.clone()),
        memory,
        disk: disk.clone(),
        actions: Actions::new(counters.clone()),
        counters: counters.clone(),
    };
    state.actions.configure(&config.actions);

    let (inbox, inputs) = mpsc::channel(QUEUE);
    let (accept_requests, accepts) = mpsc::channel(QUEUE);
    let (scheduler_reports, reports) = mpsc::channel(QUEUE);
    let (history_written, history_grew) = watch::channel(());
    let (jobs, waiting_jobs) = std::sync::mpsc::channel();
    let control = Control {
        views: state.views.subscribe(),
        accepts: accept_requests,
        history: History::in_folder(folder.path()),
        history_grew,
    };
    let success = counters.store_success.clone();
    let writer = Writer {
        folder,
        machine,
        keep_old_memory,
        success,
        history_grew: history_written,
        inbox: inbox.clone(),
    };
    let services = Services {
        listeners,
        web_config,
        control_listener,
        control,
        actions: state.actions.clone(),
        counters,
        reports: scheduler_reports,
    };
    let queue = disk.clone();
    thread::Builder::new().name("disk".into()).spawn(move || writer.run(&queue))?;
    thread::Builder::new()
        .name("reader".into())
        .spawn(move || worker::run(waiting_jobs, &inbox))?;

    let mut serving: Option<thread::JoinHandle<()>> = None;
    let serve = || {
        serving = Some(services.start()?);
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        Ok(())
    };
    let outcome = EventLoop::new(state, events, jobs, options.config.clone())
        .run(Inboxes { inputs, accepts, reports }, &mut signals, serve)
        .await;

    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    let _ = serving.map(thread::JoinHandle::join);
    let _ = std::fs::remove_file(&options.socket);
    disk.finish();
    outcome.inspect(|()| log::info!("stopped"))
}

fn announce(events: &EventStatus, options: &Options) {
    log::info!(
        "netdrift {} listens on {}, with events from {}",
        env!("CARGO_PKG_VERSION"),
        options.listen_address,
        events.source
    );
    let mut missing = events.hooks.iter().filter(|(_, status)| !status.attached);
    if events.source != EventSource::Netlink {
        missing.for_each(|(hook, status)| {
            log::warn!("the {hook} hook is not attached: {}", status.detail)
        });
    } else if let Some((_, status)) = missing.next() {
        log::warn!("eBPF is off, so changes are seen but not who made them: {}", status.detail);
    }
}

/// What the last run on this machine knew, and whether its file could not be read.
fn recall(folder: &Folder, machine: Option<String>) -> (Memory, bool) {
    let (memory, unreadable) = match store::memory::load(folder.path()) {
        Loaded::Found(memory)
            if host::may_be_same_machine(memory.machine.as_ref(), machine.as_ref()) =>
        {
            (memory, false)
        }
        Loaded::Found(_) | Loaded::Absent => (Memory::default(), false),
        Loaded::Unreadable(why) => {
            log::warn!("open findings lose their start and actor: {why}");
            (Memory::default(), true)
        }
    };
    (Memory { machine, ..memory }, unreadable)
}
