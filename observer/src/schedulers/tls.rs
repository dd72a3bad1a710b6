//! Opens TLS connections to a scheduler. Callers read the certificate files for each connection, so
//! a renewed certificate applies at once.

use std::sync::Arc;

use anyhow::{Context, Result};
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

use crate::os::pem::Pem;

/// Which server certificates are accepted.
pub enum Trust {
    Roots(RootCertStore),
    /// Every certificate is accepted, because the operator switched verification off.
    Any,
}

impl Trust {
    /// Trusts the given CA certificates. Returns `None` if none of them is usable.
    pub fn from_roots(certificates: Vec<CertificateDer<'static>>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        (!roots.is_empty()).then_some(Self::Roots(roots))
    }
}

/// The client certificate and private key with which netdrift authenticates itself.
pub struct Identity {
    pub certificate: Pem,
    pub key: Pem,
}

/// What a TLS handshake with a scheduler needs.
pub struct Tls {
    /// The name to expect in the server's certificate.
    pub server_name: String,
    pub trust: Trust,
    pub identity: Option<Identity>,
}

impl Tls {
    pub async fn connect(self, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(self.server_name.clone())
            .with_context(|| format!("`{}` is not a TLS server name", self.server_name))?;
        let connector = TlsConnector::from(Arc::new(client_config(self.trust, self.identity)?));
        connector.connect(name, stream).await.context("the TLS handshake failed")
    }
}

fn client_config(trust: Trust, identity: Option<Identity>) -> Result<ClientConfig> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and simple to build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match trust {
        Trust::Roots(roots) => builder.with_root_certificates(roots),
        Trust::Any => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms))),
    };
    let Some(Identity { certificate, key }) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    builder
        .with_client_auth_cert(certificate.certificates()?, key.private_key()?)
        .with_context(|| format!("cannot use {} with {}", certificate.origin, key.origin))
}

/// A verifier that accepts any certificate, but still checks the handshake's signatures.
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
