//! Gives the HTTP server its content, which is made from the latest view.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use prometheus::Registry;
use tokio::sync::watch;

use super::{metrics, page, web};
use crate::model::reads::debounce::PERIODIC_READ;
use crate::view::View;

/// The daemon is unhealthy once no read has ended for this many periods of the periodic read.
const MAX_MISSED_READS: u32 = 3;

pub struct Site {
    pub views: watch::Receiver<Arc<View>>,
    pub counters: Registry,
    rendered: Mutex<RenderedView>,
}

/// The metrics of the view that was last scraped, which are reused until there is a new view.
#[derive(Default)]
struct RenderedView {
    view: Weak<View>,
    metrics: Vec<u8>,
}

impl Site {
    pub fn new(views: watch::Receiver<Arc<View>>, counters: Registry) -> Self {
        Self { views, counters, rendered: Mutex::default() }
    }

    /// Returns the latest view. The `Arc` is cloned out of the channel, so that the daemon's loop
    /// never has to wait for a scrape before it can publish.
    fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }
}

impl web::Site for Site {
    fn metrics(&self) -> Vec<u8> {
        let view = self.view();
        let mut rendered = self.rendered.lock().unwrap_or_else(PoisonError::into_inner);
        if rendered.view.as_ptr() != Arc::as_ptr(&view) {
            *rendered =
                RenderedView { view: Arc::downgrade(&view), metrics: metrics::render(&view) };
        }
        metrics::with_counters(&self.counters, &rendered.metrics)
    }

    fn page(&self) -> String {
        page::render(&self.view())
    }

    fn ready(&self) -> bool {
        self.view().has_network()
    }

    fn healthy(&self) -> bool {
        self.view()
            .last_attempt
            .is_some_and(|ended| ended.elapsed() < MAX_MISSED_READS * PERIODIC_READ)
    }

    /// A `local` route does not count, since a transparent proxy's can hold every address.
    fn has_address(&self, address: IpAddr) -> bool {
        self.view().network.address(address).is_some()
    }
}
