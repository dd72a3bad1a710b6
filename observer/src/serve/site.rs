//! What the HTTP server shows: the latest view.

use std::sync::Arc;

use prometheus::Registry;
use tokio::sync::watch;

use super::{metrics, page, web};
use crate::model::reads::debounce::PERIODIC_READ;
use crate::view::View;

pub struct Site {
    pub views: watch::Receiver<Arc<View>>,
    pub counters: Registry,
}

impl Site {
    /// A clone, so that the loop never waits for a scrape to let go.
    fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }
}

impl web::Site for Site {
    fn metrics(&self) -> Vec<u8> {
        metrics::render(&self.counters, &self.view())
    }

    fn page(&self) -> String {
        page::render(&self.view())
    }

    fn ready(&self) -> bool {
        self.view().has_network()
    }

    fn healthy(&self) -> bool {
        self.view().last_attempt.is_some_and(|ended| ended.elapsed() < 3 * PERIODIC_READ)
    }
}
