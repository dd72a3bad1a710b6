//! TLS towards the agent. Files are read for each connection, so renewed ones apply at once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::settings::Settings;
use crate::pem;

const SYSTEM_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

pub async fn handshake(
    settings: &Settings,
    host: &str,
    stream: TcpStream,
) -> Result<TlsStream<TcpStream>> {
    let name = settings.server_name.as_deref().unwrap_or(host);
    let name = ServerName::try_from(name.to_owned())
        .with_context(|| format!("`{name}` is not a TLS server name"))?;
    let connector = TlsConnector::from(Arc::new(client_config(settings)?));
    connector.connect(name, stream).await.context("the TLS handshake failed")
}

fn client_config(settings: &Settings) -> Result<ClientConfig> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and simple to build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if settings.skip_verify {
        builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms)))
    } else {
        builder.with_root_certificates(roots(settings)?)
    };
    let Some((certificate, key)) = &settings.identity else {
        return Ok(builder.with_no_client_auth());
    };
    builder
        .with_client_auth_cert(pem::certificates(certificate)?, pem::private_key(key)?)
        .with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))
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
        (None, None) => {
            certificates_in(SYSTEM_BUNDLES.iter().map(|path| Path::new(path).to_owned()))
        }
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

/// What `NOMAD_SKIP_VERIFY` asks for.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
