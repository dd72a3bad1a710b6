//! What `netdrift::logging` held in the release.

use std::io;

use log::LevelFilter;
use netdrift::logging;
use netdrift::model::entry::Entry;

module!(netdrift::logging);
functions! {
    logging::init: fn(LevelFilter);
    logging::write_in_background: fn() -> io::Result<()>;
    logging::change: fn(&Entry);
}
