//! Which certificates Nomad's settings trust and present.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::pki_types::CertificateDer;

use super::settings::Settings;
use crate::pem;
use crate::schedulers::tls::{Trust, connect};

pub async fn handshake(
    settings: &Settings,
    host: &str,
    stream: TcpStream,
) -> Result<TlsStream<TcpStream>> {
    let trust = if settings.skip_verify { Trust::Any } else { Trust::Roots(roots(settings)?) };
    let server_name = settings.server_name.as_deref().unwrap_or(host);
    connect(stream, server_name, trust, settings.identity.as_ref()).await
}

fn roots(settings: &Settings) -> Result<RootCertStore> {
    let certificates = match (&settings.ca_file, &settings.ca_folder) {
        (Some(file), _) => pem::certificates(file)?,
        (None, Some(folder)) => {
            let entries = folder
                .read_dir()
                .with_context(|| format!("cannot read NOMAD_CAPATH {}", folder.display()))?;
            certificates_in(entries.flatten().map(|entry| entry.path()))
        }
        (None, None) => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    ensure!(!roots.is_empty(), "there is no usable CA certificate; set nomad.ca_file");
    Ok(roots)
}

fn certificates_in(paths: impl Iterator<Item = PathBuf>) -> Vec<CertificateDer<'static>> {
    let files = paths.filter(|path| path.is_file());
    files.flat_map(|path| pem::certificates(&path).unwrap_or_default()).collect()
}
