//! What the HTTP server shows: the latest view.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use prometheus::Registry;
use tokio::sync::watch;

use super::{metrics, page, web};
use crate::model::reads::debounce::PERIODIC_READ;
use crate::view::View;

pub struct Site {
    pub views: watch::Receiver<Arc<View>>,
    pub counters: Registry,
    /// The metrics of the view that was last scraped.
    rendered: Mutex<(Weak<View>, Vec<u8>)>,
}

impl Site {
    pub fn new(views: watch::Receiver<Arc<View>>, counters: Registry) -> Self {
        Self { views, counters, rendered: Mutex::default() }
    }

    /// A clone, so that the loop never waits for a scrape to let go.
    fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }
}

impl web::Site for Site {
    fn metrics(&self) -> Vec<u8> {
        let view = self.view();
        let mut rendered = self.rendered.lock().unwrap_or_else(PoisonError::into_inner);
        if rendered.0.as_ptr() != Arc::as_ptr(&view) {
            *rendered = (Arc::downgrade(&view), metrics::of_view(&view));
        }
        metrics::with_counters(&self.counters, &rendered.1)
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
