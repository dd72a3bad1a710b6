//! What `netdrift::pem` held in the release.

use std::path::Path;

use netdrift::pem;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

module!(netdrift::pem);
functions! {
    pem::certificates: fn(&Path) -> anyhow::Result<Vec<CertificateDer<'static>>>;
    pem::private_key: fn(&Path) -> anyhow::Result<PrivateKeyDer<'static>>;
}
