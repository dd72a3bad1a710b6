//! The thread that talks to other programs: HTTP, the control socket, actions and schedulers.

use std::os::unix::net;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use tokio::net::UnixListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::actions::Actions;
use crate::model::findings::kind::Source;
use crate::schedulers;
use crate::schedulers::interface::Report;
use crate::schedulers::supervisor::supervise;
use crate::serve::control::Control;
use crate::serve::counters::Counters;
use crate::serve::site::Site;
use crate::serve::web;
use crate::serve::web::{Allowed, Listener, WebConfig};

/// How long the thread waits at its end for the actions that are running or waiting.
const ACTIONS_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the thread waits at its end for blocking calls, which may hang.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Everything that the services thread needs to run.
pub struct Services {
    pub listeners: Vec<Listener>,
    pub web_config: WebConfig,
    pub allowed: Allowed,
    pub control_listener: net::UnixListener,
    pub control: Control,
    pub actions: Actions,
    pub counters: Counters,
    pub state_dir: PathBuf,
    pub reports: mpsc::Sender<(Source, Report)>,
}

impl Services {
    /// Starts the thread. It ends once the event loop has ended and the schedulers have cleaned up.
    pub fn start(self) -> Result<JoinHandle<()>> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(4)
            .build()?;
        let control_listener = {
            let _inside = runtime.enter();
            UnixListener::from_std(self.control_listener)?
        };
        let views = self.control.views.clone();
        let site = Arc::new(Site::new(views.clone(), self.counters.registry.clone()));
        runtime.spawn(web::serve(self.listeners, self.web_config, self.allowed, site));
        runtime.spawn(self.control.serve(control_listener));
        let (running_actions, actions) = (runtime.spawn(self.actions.clone().run()), self.actions);
        let mut supervisors = JoinSet::new();
        for construct in schedulers::ALL {
            let (reports, counters) = (self.reports.clone(), self.counters.clone());
            supervisors.spawn_on(
                supervise(*construct, views.clone(), reports, counters, self.state_dir.clone()),
                runtime.handle(),
            );
        }
        Ok(std::thread::Builder::new().name("services".into()).spawn(move || {
            runtime.block_on(async {
                supervisors.join_all().await;
                actions.finish();
                let _ = tokio::time::timeout(ACTIONS_TIMEOUT, running_actions).await;
            });
            // Dropping the tasks kills an action that is still running.
            runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        })?)
    }
}
