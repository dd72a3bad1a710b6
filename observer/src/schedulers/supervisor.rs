//! Starts a scheduler's task, and restarts it when a reload changes the scheduler's settings.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use super::interface::{Constructor, Report, Scheduler, TaskContext};
use crate::model::findings::kind::Source;
use crate::serve::counters::Counters;
use crate::view::View;

/// Runs the scheduler's task whenever the config has its section, and passes its reports on.
/// Returns when the daemon has stopped publishing views and the task has cleaned up.
pub async fn supervise(
    construct: Constructor,
    mut views: watch::Receiver<Arc<View>>,
    reports: mpsc::Sender<(Source, Report)>,
    counters: Counters,
    state_dir: PathBuf,
) {
    while let Some(scheduler) = wait_until_configured(construct, &mut views).await {
        let (stop, stopped) = oneshot::channel();
        let (task_reports, mut received) = mpsc::channel(1);
        let task = tokio::spawn(scheduler.run(TaskContext {
            views: views.clone(),
            reports: task_reports,
            counters: counters.clone(),
            state_dir: state_dir.clone(),
            stop: stopped,
        }));
        let forward = async {
            while let Some(report) = received.recv().await {
                let _ = reports.send((scheduler.source(), report)).await;
            }
        };
        let stop_when_outdated = async {
            let outdated = views.wait_for(|view| !scheduler.matches_config(&view.config));
            let views_ended = outdated.await.is_err();
            let _ = stop.send(());
            views_ended
        };
        let ((), views_ended, _) = tokio::join!(forward, stop_when_outdated, task);
        if views_ended {
            return;
        }
    }
}

/// Waits for the scheduler's section in the config, and for a network to compare with.
async fn wait_until_configured(
    construct: Constructor,
    views: &mut watch::Receiver<Arc<View>>,
) -> Option<Box<dyn Scheduler>> {
    let is_ready = |view: &Arc<View>| view.has_network() && construct(&view.config).is_some();
    construct(&views.wait_for(is_ready).await.ok()?.config)
}
