//! Which certificates Nomad's settings trust and present.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::CertificateDer;

use super::settings::Settings;
use crate::pem::{self, Pem};
use crate::schedulers::tls::{Identity, Trust, connect};

pub async fn handshake(
    settings: &Settings,
    host: &str,
    stream: TcpStream,
) -> Result<TlsStream<TcpStream>> {
    let trust = if settings.skip_verify { Trust::Any } else { roots(settings)? };
    let server_name = settings.server_name.as_deref().unwrap_or(host);
    let identity = match &settings.identity {
        Some((certificate, key)) => {
            Some(Identity { certificate: Pem::read(certificate)?, key: Pem::read(key)? })
        }
        None => None,
    };
    connect(stream, server_name, trust, identity).await
}

fn roots(settings: &Settings) -> Result<Trust> {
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
    Trust::in_roots(certificates).context("there is no usable CA certificate; set nomad.ca_file")
}

fn certificates_in(paths: impl Iterator<Item = PathBuf>) -> Vec<CertificateDer<'static>> {
    let files = paths.filter(|path| path.is_file());
    files.flat_map(|path| pem::certificates(&path).unwrap_or_default()).collect()
}
