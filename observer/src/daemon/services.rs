//! The thread that talks to others: HTTP, the control socket, actions and Nomad.

use std::os::unix::net;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use tokio::net::UnixListener;
use tokio::sync::{mpsc, oneshot, watch};

use super::actions::Actions;
use crate::nomad;
use crate::serve::control::Control;
use crate::serve::counters::Counters;
use crate::serve::site::Site;
use crate::serve::web::{self, Listeners, WebConfig};
use crate::view::{NomadReport, View};

pub struct Services {
    pub listeners: Listeners,
    pub web_config: WebConfig,
    pub control_listener: net::UnixListener,
    pub control: Control,
    pub actions: Actions,
    pub counters: Counters,
    pub nomad_reports: mpsc::Sender<NomadReport>,
}

impl Services {
    /// The thread ends when the loop does, which it learns from the end of its views.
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
        let site =
            Arc::new(Site { views: views.clone(), counters: self.counters.registry.clone() });
        runtime.spawn(web::serve(self.listeners, self.web_config, site));
        runtime.spawn(self.control.serve(control_listener));
        runtime.spawn(self.actions.run());
        Ok(std::thread::Builder::new().name("services".into()).spawn(move || {
            runtime.block_on(follow_nomad_config(views, self.nomad_reports, self.counters));
            // Dropping the tasks kills an action that is still running.
            runtime.shutdown_timeout(std::time::Duration::from_secs(1));
        })?)
    }
}

/// Keeps a Nomad task running with the present `[nomad]` section, until the views end.
async fn follow_nomad_config(
    mut views: watch::Receiver<Arc<View>>,
    reports: mpsc::Sender<NomadReport>,
    counters: Counters,
) {
    loop {
        let configured =
            views.wait_for(|view| view.has_network() && view.config.nomad.is_some()).await;
        let Some(config) = configured.ok().and_then(|view| view.config.nomad.clone()) else {
            return;
        };
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(nomad::run(
            config.clone(),
            views.clone(),
            reports.clone(),
            counters.nomad_repairs.clone(),
            stopped,
        ));
        let is_last =
            views.wait_for(|view| view.config.nomad.as_ref() != Some(&config)).await.is_err();
        let _ = stop.send(());
        let _ = task.await;
        if is_last {
            return;
        }
    }
}
