//! Keeps netdrift's copy of Nomad's state up to date.
//!
//! A *fetch* gets the state from the agent. A blocking query then waits for a change, and its end
//! makes the next fetch due. After a failure, the fetch is retried with a growing pause.
//!
//! Any server may answer, so that a fleet does not wear its leader out. Only a fetch that an action
//! waits for goes to the leader.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::connection::{AgentConnection, Consistency};
use super::settings::Settings;
use crate::model::network::Network;
use crate::schedulers::back_off::BackOff;
use crate::schedulers::nomad::api;
use crate::schedulers::nomad::repair::meta;
use crate::schedulers::nomad::repair::meta::Changes;
use crate::schedulers::nomad::state::NomadState;

/// The limits of the pause after a failure.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(15);
/// The minimum times between fetches, in case blocking queries keep returning at once.
const RECORD_PACE: Duration = Duration::from_millis(500);
const ALLOCATIONS_PACE: Duration = Duration::from_secs(5);

/// A blocking query. It ends when Nomad has a change or the wait is over, and with an error when
/// the connection breaks.
type Query = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

pub struct Watcher {
    settings: Arc<Settings>,
    /// The state from the last fetch that succeeded.
    pub nomad: Option<NomadState>,
    /// Why the last fetch or write failed.
    pub failure: Option<String>,
    /// Since when the agent has been registered and answering without a break. A query is always
    /// open, so a restart of the agent always resets this time.
    pub agent_up_since: Option<Instant>,
    /// When the next fetch is due. It is `None` while the watcher only waits for a change.
    pub fetch_at: Option<Instant>,
    back_off: BackOff,
    /// Who must answer the next fetch.
    consistency: Consistency,
    record_query: Option<Query>,
    allocations_query: Option<Query>,
    /// The next fetch lists the allocations, even if the record is unchanged.
    allocations_due: bool,
}

impl Watcher {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings: Arc::new(settings),
            nomad: None,
            failure: None,
            agent_up_since: None,
            fetch_at: Some(Instant::now()),
            back_off: BackOff::new(FIRST_RETRY, LAST_RETRY),
            consistency: Consistency::Stale,
            record_query: None,
            allocations_query: None,
            allocations_due: false,
        }
    }

    /// Makes a fetch due at once, unless a retry is already scheduled.
    pub fn fetch_soon(&mut self) {
        self.fetch_at.get_or_insert_with(Instant::now);
    }

    pub fn list_allocations_soon(&mut self) {
        self.allocations_due = true;
        self.fetch_soon();
    }

    /// Has the leader answer the next fetch, with the allocations too.
    pub fn ask_the_leader_soon(&mut self) {
        self.consistency = Consistency::Consistent;
        self.list_allocations_soon();
    }

    pub fn fetch_is_due(&self) -> bool {
        self.fetch_at.is_some_and(|time| time <= Instant::now())
    }

    /// Fetches the state, starts a query for the record's next change, and returns who answered. A
    /// failure is kept in `failure`.
    pub async fn fetch(&mut self, network: &Network) -> Option<(&NomadState, Consistency)> {
        let (settings, known) = (&self.settings, self.nomad.as_ref());
        let earlier = known.filter(|_| !self.allocations_due && self.agent_up_since.is_some());
        let consistency = std::mem::replace(&mut self.consistency, Consistency::Stale);
        let answer = async {
            let mut connection = AgentConnection::open(settings, network).await?;
            connection.consistency = consistency;
            let mut nomad = api::state(&mut connection, settings, earlier).await?;
            // A server that lags could bring back what a repair has just mended.
            if consistency == Consistency::Stale && known.is_some_and(|known| nomad.predates(known))
            {
                connection.consistency = Consistency::Consistent;
                nomad = api::state(&mut connection, settings, None).await?;
            }
            anyhow::Ok((nomad, connection))
        };
        let (nomad, connection) = match answer.await {
            Ok(answer) => answer,
            Err(error) => {
                (self.record_query, self.allocations_query, self.agent_up_since) =
                    (None, None, None);
                self.fail(&error);
                return None;
            }
        };
        let (node_id, index) = (nomad.agent.node_id.clone(), nomad.record.index);
        self.record_query = Some(Box::pin(async move {
            tokio::join!(api::record_change(connection, &node_id, index), sleep(RECORD_PACE)).0
        }));
        self.agent_up_since.get_or_insert_with(Instant::now);
        (self.failure, self.fetch_at, self.allocations_due) = (None, None, false);
        Some((self.nomad.insert(nomad), consistency))
    }

    /// Waits until a query ends, and makes a fetch due. It is safe to cancel at any time.
    pub async fn wait_for_change(&mut self) {
        tokio::select! {
            biased;
            ended = end_of(&mut self.record_query) => {
                if ended.is_err() {
                    self.agent_up_since = None;
                }
            }
            _ = end_of(&mut self.allocations_query) => self.allocations_due = true,
        }
        self.fetch_soon();
    }

    /// Starts or ends the query on allocations. They change far more often than the record, so they
    /// are followed only while they matter.
    pub fn follow_allocations(&mut self, they_matter: bool, network: &Arc<Network>) {
        let Some(nomad) = self.nomad.as_ref().filter(|_| they_matter) else {
            self.allocations_query = None;
            return;
        };
        let (settings, network) = (self.settings.clone(), network.clone());
        let (node_id, index) = (nomad.agent.node_id.clone(), nomad.allocations.index);
        self.allocations_query.get_or_insert_with(|| {
            Box::pin(async move {
                sleep(ALLOCATIONS_PACE).await;
                api::allocations_change(
                    AgentConnection::open(&settings, &network).await?,
                    &node_id,
                    index,
                )
                .await
            })
        });
    }

    /// Writes the changes, if there are any. This is the last step of a check, so its success
    /// resets the retry pause.
    pub async fn write_meta(&mut self, changes: Changes, network: &Network) -> Result<(), String> {
        if !changes.is_empty() {
            let settings = &self.settings;
            let write = async {
                api::write_meta(&mut AgentConnection::open(settings, network).await?, &changes)
                    .await
            };
            write.await.map_err(|error| self.fail(&error))?;
            log::info!("wrote Nomad metadata: {}", serde_json::json!(changes));
        }
        if let Some(nomad) = &mut self.nomad {
            meta::apply(changes, &mut nomad.agent.dynamic_meta);
        }
        self.back_off.reset();
        Ok(())
    }

    pub async fn stop_allocation(&mut self, id: &str, network: &Network) -> Result<()> {
        api::stop_allocation(&mut AgentConnection::open(&self.settings, network).await?, id).await
    }

    /// Asks the servers to evaluate the node. A failure fails the check.
    pub async fn evaluate_node(&mut self, network: &Network) -> Result<(), String> {
        let node_id = self.nomad.as_ref().map_or("", |nomad| &nomad.agent.node_id);
        let ask = async {
            api::evaluate_node(&mut AgentConnection::open(&self.settings, network).await?, node_id)
                .await
        };
        ask.await.map_err(|error| self.fail(&error))
    }

    /// Removes netdrift's metadata. It needs only the agent, so it works while the servers are
    /// down.
    pub async fn clear_meta(&mut self, network: &Network) -> Result<()> {
        if self.nomad.as_ref().is_some_and(|nomad| !nomad.agent.has_dynamic_meta()) {
            return Ok(());
        }
        let mut connection = AgentConnection::open(&self.settings, network).await?;
        let removals = meta::removals(&api::dynamic_meta(&mut connection).await?);
        if removals.is_empty() {
            return Ok(());
        }
        api::write_meta(&mut connection, &removals).await
    }

    /// Records the failure, schedules a retry, and returns the failure's text.
    fn fail(&mut self, error: &anyhow::Error) -> String {
        self.fetch_at = Some(Instant::now() + self.back_off.pause(Some(error)));
        self.failure.insert(format!("{error:#}")).clone()
    }
}

/// Waits for the query to end, and clears it. Without a query, it waits for ever.
async fn end_of(query: &mut Option<Query>) -> Result<()> {
    let Some(future) = query else {
        return pending().await;
    };
    let ended = future.await;
    *query = None;
    ended
}
