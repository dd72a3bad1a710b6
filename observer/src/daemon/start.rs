//! Starts the daemon and its threads, and stops them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use super::actions::Actions;
use super::config_loader::ConfigLoader;
use super::decisions::controller::Controller;
use super::decisions::state::State;
use super::disk::{Disk, DiskThread};
use super::event_loop::{EventLoop, Inboxes};
use super::hints::Hints;
use super::outputs::Outputs;
use super::services::Services;
use super::{config_loader, privileges, workers};
use crate::config::DEFAULT_PATH;
use crate::kernel::event_status::{EventSource, EventStatus};
use crate::kernel::events::{Events, Mode};
use crate::kernel::file_watch::FileWatch;
use crate::kernel::{locked_memory, machine, sys};
use crate::os::file_stamp::FileStamp;
use crate::os::timed_calls::TimedCalls;
use crate::reader::Reader;
use crate::serve::control::Control;
use crate::serve::counters::Counters;
use crate::serve::web::{Allowed, WebConfig};
use crate::serve::{control, web};
use crate::store::Folder;
use crate::store::history::History;
use crate::store::writer::StateWriter;
use crate::traffic::Surveyor;
use crate::{checks, logging};

/// The capacity of each queue into the event loop. A sender waits while its queue is full.
const QUEUE_CAPACITY: usize = 16;
/// How long a stopping daemon waits for the schedulers to clean up. The wait needs a limit because
/// the services also read files, which can hang.
const SERVICES_STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// The daemon's command-line options.
pub struct Options {
    pub config: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub listen_addresses: Vec<String>,
    pub allowed: Allowed,
    pub web_config: Option<PathBuf>,
    pub events: Mode,
    pub auto_reload: bool,
    pub is_supervised: bool,
    pub machine_id_file: PathBuf,
}

/// Runs the daemon until SIGTERM or SIGINT.
pub fn run(options: &Options) -> Result<()> {
    sys::keep_heap_small();
    let outcome = runtime()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let stop = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        };
        run_until(stop, options).await
    });
    log::logger().flush();
    outcome
}

/// Builds a runtime that starts no threads. No thread may start until the capabilities are dropped.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Runs the daemon until `stop` completes.
pub async fn run_until(stop: impl Future<Output = ()>, options: &Options) -> Result<()> {
    // SIGHUP is caught first, so that an early reload does not kill the daemon.
    let hangup = signal(SignalKind::hangup())?;
    // This forks the firewall's child, which should share as little of the daemon's memory as it can.
    let mut reader = Reader::open(FileWatch::open());
    let config_file = options.config.clone().unwrap_or(DEFAULT_PATH.into());
    let config_stamp = options.auto_reload.then(|| FileStamp::new(config_file));
    let mut loader = ConfigLoader::new(options.config.clone());
    let config = Arc::new(loader.load()?);
    let folder = Folder::open(&options.state_dir)?;
    let listeners: Vec<web::Listener> =
        options.listen_addresses.iter().map(|address| web::bind(address)).collect::<Result<_>>()?;
    let events = locked_memory::with_max_limit(|| {
        Events::open(options.events, &config.scope.watched_routes)
    })?;
    let mut checks: Vec<_> = checks::ALL.iter().map(|check| (check, (check.open)())).collect();
    let mut wakers = reader.wakers(&events);
    wakers.extend(checks.iter_mut().filter_map(|(_, check)| check.waker(&events)));
    privileges::drop_all(&events)?;

    // Files that are read or written again later are tried only after the drop, to prove that they
    // work without capabilities.
    folder.check_writable()?;
    let web_config = WebConfig::load(options.web_config.as_deref())?;
    let control_listener = control::bind(&options.socket)?;
    logging::write_in_background()?;
    announce(events.status(), options);

    let (counters, disk) = (Counters::new()?, Disk::default());
    let actions = Actions::new(counters.clone());
    actions.configure(&config.actions);
    let history = History::in_folder(folder.path());
    let machine = machine::id_digest(&options.machine_id_file);
    let (writer, restored) = StateWriter::open(folder, machine, &history);
    if let Some(seen) = &restored.findings.last_seen {
        reader.restore(&seen.network.sections);
    }
    let state = State::new(config, events.status().clone(), restored.baseline, restored.findings);
    let controller = Controller::new(state, Instant::now());
    let views = watch::Sender::new(Arc::new(controller.view().clone()));

    let (send_input, inputs) = mpsc::channel(QUEUE_CAPACITY);
    let (send_config, configs) = mpsc::channel(QUEUE_CAPACITY);
    let (send_accept, accepts) = mpsc::channel(QUEUE_CAPACITY);
    let (send_report, reports) = mpsc::channel(QUEUE_CAPACITY);
    let (history_written, history_grew) = watch::channel(());
    let (reads, waiting_reads) = std::sync::mpsc::channel();
    let (reloads, waiting_reloads) = std::sync::mpsc::channel();
    let (names, waiting_names) = std::sync::mpsc::sync_channel(QUEUE_CAPACITY);
    let snapshots = history.snapshots().clone();
    let firewall = reader.firewall();
    let surveyor =
        Surveyor::new(firewall.clone(), listeners.iter().flat_map(web::Listener::inodes).collect());
    let services = Services {
        listeners,
        web_config,
        allowed: options.allowed.clone(),
        control_listener,
        control: Control {
            views: views.subscribe(),
            accepts: send_accept,
            history,
            history_grew,
            firewall,
        },
        actions: actions.clone(),
        counters: counters.clone(),
        state_dir: options.state_dir.clone(),
        reports: send_report,
    };
    let disk_thread = DiskThread {
        writer,
        success: counters.store_success.clone(),
        history_grew: history_written,
        inbox: send_input.clone(),
    };
    let (hints, disk_queue) = (Hints::new(wakers)?, disk.clone());
    let named = |name: &str| thread::Builder::new().name(name.into());
    named("disk").spawn(move || disk_thread.run(&disk_queue))?;
    if let Some(stamp) = config_stamp {
        let inputs = send_input.clone();
        named("config-watch").spawn(move || config_loader::watch(stamp, &inputs))?;
    }
    let send_name = send_input.clone();
    named("names").spawn(move || workers::look_up_names(waiting_names, &send_name))?;
    named("reader").spawn(move || {
        workers::read_on_request((reader, surveyor), checks, waiting_reads, &send_input)
    })?;
    named("config").spawn(move || loader.serve(waiting_reloads, &send_config))?;

    let mut serving: Option<thread::JoinHandle<()>> = None;
    let serve = || {
        serving = Some(services.start()?);
        sys::release_unused_code();
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        Ok(())
    };
    let outputs =
        Outputs { views, reads, reloads, names, disk: disk.clone(), snapshots, actions, counters };
    let inboxes = Inboxes { inputs, configs, accepts, reports, hangup };
    let is_supervised = options.is_supervised;
    let outcome = EventLoop { controller, events, hints, outputs, is_supervised }
        .run(inboxes, stop, serve)
        .await;

    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    let _ = TimedCalls::new(SERVICES_STOP_TIMEOUT, 1).run(|| serving.map(thread::JoinHandle::join));
    let _ = std::fs::remove_file(&options.socket);
    disk.finish();
    outcome.inspect(|()| log::info!("stopped"))
}

/// Logs the start, and warns of each hook that is not attached.
fn announce(events: &EventStatus, options: &Options) {
    log::info!(
        "netdrift {} listens on {}, with events from {}",
        env!("CARGO_PKG_VERSION"),
        options.listen_addresses.join(" and "),
        events.source
    );
    let mut missing = events.hooks.iter().filter(|(_, status)| !status.attached);
    if events.source != EventSource::Netlink {
        missing.for_each(|(hook, status)| {
            log::warn!("the {hook} hook is not attached: {}", status.detail)
        });
    } else if let Some((_, status)) = missing.next().filter(|_| options.events != Mode::Netlink) {
        log::warn!("eBPF is off, so changes are seen but not who made them: {}", status.detail);
    }
}
