//! Carries out the controller's effects. Anything slow is handed to another thread.

use std::sync::{Arc, mpsc};

use tokio::sync::watch;

use super::actions::Actions;
use super::decisions::effect::{Effect, ReadRequest};
use super::decisions::finished_read::ReadCounts;
use super::disk::Disk;
use crate::logging;
use crate::model::attribution::actor::ActorId;
use crate::model::pair::Pair;
use crate::serve::counters::Counters;
use crate::store::history::snapshots::Snapshots;
use crate::view::View;

/// The channels, queues and counters that effects go to.
pub(super) struct Outputs {
    pub(super) views: watch::Sender<Arc<View>>,
    pub(super) reads: mpsc::Sender<Box<ReadRequest>>,
    pub(super) reloads: mpsc::Sender<()>,
    pub(super) names: mpsc::SyncSender<ActorId>,
    pub(super) disk: Disk,
    pub(super) snapshots: Snapshots,
    pub(super) actions: Actions,
    pub(super) counters: Counters,
}

impl Outputs {
    pub(super) fn carry_out(&self, effect: Effect) {
        let counters = &self.counters;
        match effect {
            Effect::Read(request) => drop(self.reads.send(request)),
            Effect::LoadConfig => drop(self.reloads.send(())),
            Effect::ConfigureActions(config) => self.actions.configure(&config.actions),
            Effect::CountRead(ReadCounts { large_dumps, retries, undecodable, failed }) => {
                counters.full_dumps.inc_by(large_dumps);
                counters.reads.inc();
                counters.read_failures.inc_by(failed.into());
                counters.dump_retries.inc_by(retries);
                counters.decode_errors.inc_by(undecodable);
            }
            Effect::CountBlips(blips) => {
                for (object, count) in blips {
                    counters.transient_changes.with_label_values(&[object.as_str()]).inc_by(count);
                }
            }
            Effect::Changes { entries, views: Pair { old: before, new: after } } => {
                for entry in entries.iter().filter(|entry| !entry.transient) {
                    counters.changes.with_label_values(&[entry.object.as_str()]).inc();
                    logging::change(entry);
                }
                self.actions.notify(&entries, Pair::new(&before, &after));
                self.disk.pin(after);
                self.disk.record(entries);
            }
            Effect::Record(entry) => self.disk.record([*entry]),
            Effect::RecordAccept(by, entry) => {
                counters.accepts.with_label_values(&[by.as_str()]).inc();
                logging::accept(&entry);
                self.disk.record([*entry]);
            }
            Effect::RecordSnapshot(snapshot) => {
                self.snapshots.queue(snapshot);
                self.disk.wake();
            }
            Effect::LogFindings(Pair { old, new }) => new
                .events_since(&old)
                .into_iter()
                .for_each(|(event, finding)| logging::finding(event, finding)),
            // The queue is full only while a look-up hangs.
            Effect::LookUpName(id) => drop(self.names.try_send(id)),
            Effect::SaveBaseline(baseline) => self.disk.save_baseline(baseline),
            Effect::StoreAccept(write) => self.disk.store_accept(write),
            Effect::KeepForRevert(before) => self.disk.keep_for_revert(before),
            Effect::SaveFindings { saved, changed } => self.disk.save_findings(*saved, changed),
            Effect::Publish(view) => drop(self.views.send_replace(view)),
            Effect::Reply(client, reply) => drop(client.send(reply)),
            Effect::Log(level, text) => log::log!(level, "{text}"),
        }
    }
}
